"""A comparison as HTML, with no script and nothing to fetch."""

from typing import Any

from qdsp.analysis.causes import meaning
from qdsp.analysis.compare.results import Comparison
from qdsp.report import charts, wording
from qdsp.report.cautions import cautions
from qdsp.report.templating import fill


def render_page(comparison: Comparison) -> str:
    """One self-contained file."""
    return fill("page.html", folded=False, **template_values(comparison))


def template_values(comparison: Comparison) -> dict[str, Any]:
    return {
        "c": comparison,
        "names": wording.short_names(comparison.backends),
        "cautions": cautions(comparison),
        "say": wording,
        "charts": charts,
        "meaning": meaning,
    }
