"""Fragments of HTML for Jupyter. Their styles reach nothing else on the page."""

from qdsp.model.model import Model
from qdsp.report.templating import fill


def model_html(model: Model) -> str:
    return fill("model.html", model=model)
