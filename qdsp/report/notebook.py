"""Fragments of HTML for Jupyter. Their styles reach nothing else on the page."""

from qdsp.analysis.compare.results import Comparison
from qdsp.analysis.explain.results import Example
from qdsp.model.model import Model
from qdsp.report import wording
from qdsp.report.html import template_values
from qdsp.report.templating import fill


def comparison_html(comparison: Comparison) -> str:
    """The page's contents, with the details folded away."""
    return fill("comparison.html", folded=True, **template_values(comparison))


def example_html(example: Example) -> str:
    names = wording.short_names(example.backends)
    return fill("explanation.html", example=example, names=names, say=wording)


def model_html(model: Model) -> str:
    return fill("model.html", model=model)
