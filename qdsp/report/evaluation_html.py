"""An evaluation as HTML, with no script and nothing to fetch."""

import base64
import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from qdsp.analysis.evaluate.results import Clip, Evaluation, Excerpt
from qdsp.report.evaluation import decision, evaluation_sheet, per_hour, short_paths
from qdsp.report.templating import fill

_MOST_ROWS = 200
# The colours of features, from quiet to loud.
_SHADES = ((13, 17, 38), (78, 40, 115), (190, 70, 110), (248, 160, 80), (252, 245, 190))

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Line:
    backend: int
    points: list[tuple[float, float]]
    is_dashed: bool = False


@dataclass(frozen=True)
class Chart:
    """Places are percentages from the top left, so that it fits any width."""

    title: str
    lines: list[Line]
    x_ticks: Ticks
    y_ticks: Ticks
    # Where the threshold lies, on one axis or the other.
    x_mark: float | None = None
    y_mark: float | None = None


@dataclass(frozen=True)
class Drawing:
    name: str
    clip: Clip
    picture: str
    chart: Chart


def evaluation_page(found: Evaluation) -> str:
    """One self-contained file."""
    return fill("evaluation_page.html", folded=False, **_values(found))


def evaluation_html(found: Evaluation) -> str:
    """The page's contents for a notebook, with the details folded away."""
    return fill("evaluation.html", folded=True, **_values(found))


def _values(found: Evaluation) -> dict[str, Any]:
    clips, names = {clip.path: clip for clip in found.clips}, short_paths(found)
    drawings = [
        Drawing(names[e.path], clips[e.path], _png(e.features), _traces(found, e))
        for e in found.excerpts
    ]
    sheet, curves = evaluation_sheet(found, _MOST_ROWS), _curves(found) if found.curve else []
    return {"e": found, "sheet": sheet, "curves": curves, "drawings": drawings, "say": decision}


def _curves(found: Evaluation) -> list[Chart]:
    hours, curve = found.negative_hours, [p for p in found.curve if 0 <= p.threshold <= 1]
    x_ticks: Ticks = [(20.0 * k, f"{k / 5:g}") for k in range(6)]
    mark = 100 * (found.threshold or 0)

    def chart(title: str, counts: list[tuple[int, ...]], unit: float) -> Chart:
        """The scale is logarithmic above 1, since the few last errors matter most."""
        top = max(1, *map(max, counts))

        def y(count: int) -> float:
            return round(100 - 100 * math.log1p(count) / math.log1p(top), 2)

        lines = [
            Line(k, [(round(100 * p.threshold, 2), y(n)) for p, n in zip(curve, row, strict=True)])
            for k, row in enumerate(zip(*counts, strict=True))
        ]
        steps = {0, top, *(10**k for k in range(9) if y(10**k) > 12)}
        y_ticks = [(y(count), per_hour(count / unit)) for count in sorted(steps)]
        return Chart(title, lines, x_ticks, y_ticks, x_mark=mark if 0 <= mark <= 100 else None)

    accepts = [point.false_accepts for point in curve]
    return [
        chart("Misses", [point.misses for point in curve], 1),
        chart("False accepts per hour" if hours else "False accepts", accepts, hours or 1),
    ]


def _traces(found: Evaluation, excerpt: Excerpt) -> Chart:
    values = [0, 1, found.threshold or 0, *(s for trace in excerpt.traces for s in trace.scores)]
    low, high, seconds = min(values), max(values), excerpt.end - excerpt.start

    def x(time: float) -> float:
        return round(100 * (time - excerpt.start) / seconds, 2)

    def y(score: float) -> float:
        return round(100 * (high - score) / (high - low), 2)

    own, *rivals = dict.fromkeys(trace.name for trace in excerpt.traces)
    lines = [
        Line(t.backend, [*zip(map(x, excerpt.times), map(y, t.scores), strict=True)], t.name != own)
        for t in excerpt.traces
    ]
    decade = 10.0 ** math.floor(math.log10(seconds / 6))
    stride = next(factor * decade for factor in (1, 2, 5, 10, 20) if seconds < 6 * factor * decade)
    counts = range(math.ceil(excerpt.start / stride), math.floor(excerpt.end / stride) + 1)
    x_ticks = [(x(k * stride), f"{k * stride:.8g} s") for k in counts]
    y_ticks = [(y(score), f"{score:.3g}") for score in (low, (low + high) / 2, high)]
    title = f"Score of {own}" + (f"; dashed or hollow: {', '.join(rivals)}" if rivals else "")
    mark = None if found.threshold is None else y(found.threshold)
    return Chart(title, lines, x_ticks, y_ticks, y_mark=mark)


def _png(channels: Sequence[str]) -> str:
    """A picture in base64, with the lowest channel at the bottom."""
    lines = [base64.b64decode(channel) for channel in reversed(channels)]
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", len(lines[0]), len(lines), 8, 3, 0, 0, 0),
        b"PLTE" + bytes(part for level in range(256) for part in _shade(level)),
        b"IDAT" + zlib.compress(b"".join(b"\0" + line for line in lines)),
        b"IEND",
    )
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(framed)).decode()


def _shade(level: int) -> Iterable[int]:
    index, share = divmod(level * (len(_SHADES) - 1), 256)
    return (a + (b - a) * share // 256 for a, b in zip(*_SHADES[index : index + 2], strict=True))
