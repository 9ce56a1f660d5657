"""Where the marks of each chart go. Places are percentages, so a chart fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qdsp.analysis.compare.results import Difference, LayerComparison

_MOST_LABELS = 10


@dataclass(frozen=True)
class Column:
    layer: LayerComparison
    x: float
    local_y: float
    accumulated_y: float
    labelled: bool


@dataclass(frozen=True)
class LayerChart:
    """The share of values that differ, by layer, on a log scale that ends in a line for none."""

    columns: list[Column]
    column_width: float
    # Each gridline's y and label.
    gridlines: list[tuple[float, str]]


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    length: float
    is_equal: bool


def layer_chart(layers: Sequence[LayerComparison]) -> LayerChart:
    shares = [d.share for layer in layers for d in (layer.local, layer.accumulated) if d.share > 0]
    decades = max(2, math.ceil(-math.log10(min(shares, default=1))))

    def y(share: float) -> float:
        return round(100 * abs(math.log10(share)) / (decades + 0.6), 2) if share > 0 else 100

    width = 100 / max(len(layers), 1)
    strides = (factor * 10**power for power in range(9) for factor in (1, 2, 5))
    stride = next(s for s in strides if len(layers) <= s * _MOST_LABELS)
    columns = [
        Column(
            layer,
            round((place + 0.5) * width, 3),
            y(layer.local.share),
            y(layer.accumulated.share),
            place % stride == 0,
        )
        for place, layer in enumerate(layers)
    ]
    gridlines = [(y(10.0**-power), f"{10.0 ** (2 - power):g}%") for power in range(decades + 1)]
    return LayerChart(columns, width, [*gridlines, (100, "none")])


def histogram(difference: Difference) -> list[Bar]:
    """Lengths are logarithmic, since equal values far outnumber the rest."""
    bins = [bin for bin in difference.histogram if bin.count > 0]
    longest = math.log1p(max((bin.count for bin in bins), default=1))
    return [
        Bar(
            " to ".join(f"{end:+,}" if end else "0" for end in dict.fromkeys((bin.low, bin.high))),
            bin.count,
            round(100 * math.log1p(bin.count) / longest, 1),
            bin.low == bin.high == 0,
        )
        for bin in bins
    ]
