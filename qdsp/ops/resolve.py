"""Asks which vendor function a call stands for."""

from collections.abc import Callable
from typing import Any

from qdsp.ops.binding import bind_function
from qdsp.registry import BackendLike, Resolution
from qdsp.registry.backend import current_backend


def resolve(
    op: Callable[..., Any] | str, /, *args: Any, backend: BackendLike = None, **kwargs: Any
) -> Resolution:
    """The function that `op(*args)` stands for on a backend, the evidence, and any defects met."""
    bound = bind_function(op, *args, **kwargs)
    return bound.computation.resolve(bound.call, current_backend(backend))
