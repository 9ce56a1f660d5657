"""The path under which released manuals import `rescale`."""

from qdsp.planner.requantize import combine_and_rescale, rescale

__all__ = ["combine_and_rescale", "rescale"]
