"""What limits a verdict, and so belongs right beside it. Each thing is said once."""

import re
from collections.abc import Iterable, Iterator

from qdsp.analysis.compare.results import Comparison
from qdsp.report.wording import layer_list, leading_defects, short_names

_WARNING = re.compile(
    r"(?P<backend>.+?): layer (?P<layer>\d{1,9}) \((?P<op>.+?)\): "
    r"(?:(?P<count>\d{1,20}) )?(?P<sentence>.+)"
)
# Operators by layer number.
_Layers = dict[int, str]


def cautions(comparison: Comparison) -> list[str]:
    return [
        c for find in (_random, _not_modelled, _tolerances, _warnings) for c in find(comparison)
    ]


def _random(comparison: Comparison) -> Iterator[str]:
    if comparison.is_random:
        yield (
            f"The samples are random (seed {comparison.seed}). Real data may differ more or less "
            "often; give some for figures that you can quote."
        )


def _not_modelled(comparison: Comparison) -> Iterator[str]:
    for side, name in enumerate(short_names(comparison.backends)):
        unknown = (k for k in comparison.layers if k.sides[side].evidence == "not modelled")
        if layers := {layer.index: layer.op for layer in unknown}:
            yield (
                f"{_place([name], layers, comparison)}: the arithmetic is not modelled, so the "
                "figures there say nothing about the device."
            )


def _tolerances(comparison: Comparison) -> Iterator[str]:
    found: dict[tuple[str, str], _Layers] = {}
    for side, name in enumerate(short_names(comparison.backends)):
        for layer in comparison.layers:
            if tolerance := layer.sides[side].tolerance:
                found.setdefault((name, tolerance), {})[layer.index] = layer.op
    for (name, tolerance), layers in found.items():
        yield (
            f"{_place([name], layers, comparison)}: the device's last bits are unknown, within "
            f"{tolerance}, so a later rounding can move by a step."
        )


def _warnings(comparison: Comparison) -> Iterator[str]:
    """A warning comes once for each layer and backend. Here layers are joined, then backends."""
    layers: dict[tuple[str, str], _Layers] = {}
    counts: dict[tuple[str, str], int] = {}
    # The report has these right under its headline.
    said = tuple(leading_defects(comparison))
    unsaid = (warning for warning in comparison.warnings if not warning.endswith(said))
    parsed = {warning: _WARNING.fullmatch(warning) for warning in unsaid}
    sentences = {parts["sentence"] for parts in parsed.values() if parts}
    for warning, parts in parsed.items():
        if parts:
            # One target may add its advice to a sentence that both give.
            longer = (text for text in sentences if text.startswith(f"{parts['sentence']}; "))
            key = parts["backend"], min(longer, default=parts["sentence"])
            layers.setdefault(key, {})[int(parts["layer"])] = parts["op"]
            counts[key] = counts.get(key, 0) + int(parts["count"] or 0)
        else:
            yield warning
    backends: dict[tuple[str, frozenset[int]], list[str]] = {}
    for (backend, sentence), where in layers.items():
        backends.setdefault((sentence, frozenset(where)), []).append(backend)
    for (sentence, _), names in backends.items():
        totals = [f"{counts[name, sentence]:,}" for name in names if counts[name, sentence]]
        told = f"{' and '.join(dict.fromkeys(totals))} {sentence}".strip()
        yield f"{_place(names, layers[names[0], sentence], comparison)}: {told}."


def _place(backends: Iterable[str], layers: _Layers, comparison: Comparison) -> str:
    place = f"On {' and '.join(backends)}"
    if comparison.kind == "operator":
        return place
    return f"{place}, in {layer_list(layers)} ({', '.join(dict.fromkeys(layers.values()))})"
