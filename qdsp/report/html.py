"""A comparison as HTML, with no script and nothing to fetch."""

from typing import Any

from qdsp.analysis.meanings import meaning
from qdsp.analysis.results import Comparison
from qdsp.report import charts, wording
from qdsp.report.templating import fill


def render_page(comparison: Comparison) -> str:
    """One self-contained file."""
    return fill("page.html", folded=False, **template_values(comparison))


def template_values(comparison: Comparison) -> dict[str, Any]:
    names = wording.short_names(comparison)
    return {"c": comparison, "names": names, "say": wording, "charts": charts, "meaning": meaning}
