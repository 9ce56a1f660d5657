"""The sentences and figures that every view of a comparison shares."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from qdsp.analysis.compare.results import Comparison, Difference, LayerComparison
from qdsp.analysis.explain.results import Example
from qdsp.errors import QdspError
from qdsp.registry import get_backend
from qdsp.text import counted

EVIDENCE = {
    "recorded": "matches, bit for bit, results recorded from the runtime's code on a PC",
    "read from source": "follows a reading of the source, which was not run",
    "inferred": "rests on an assumption that the source does not settle",
    "not modelled": "is unknown, and the reference arithmetic stands in for it",
    "definition": "is a definition, and stands for no real runtime",
}
_MOST_RUNS = 8


@dataclass(frozen=True)
class Function:
    """What some layers stand for on one backend."""

    backend: str
    name: str
    evidence: str
    note: str
    layers: str


def percent(share: float) -> str:
    """Never rounds to 0% or 100% from either side."""
    if 0 < share < 0.00001:
        return "<0.001%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{100 * share:.{2 if share < 0.01 else 3}g}%"


def steps(difference: Difference) -> str:
    return counted(difference.max_steps, "ULP" if difference.unit == "ulp" else "step")


def extent(difference: Difference) -> str:
    if not difference.mismatches:
        return "equal"
    return f"{difference.mismatches:,} ({percent(difference.share)}), by up to {steps(difference)}"


def layer_list(numbers: Iterable[int]) -> str:
    """As "layers 0-3, 7"."""
    ordered = sorted(set(numbers))
    pairs = groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in pairs]
    shown, rest = runs[:_MOST_RUNS], sum(map(len, runs[_MOST_RUNS:]))
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in shown)
    listed += f" and {rest} more" if rest else ""
    return f"{'layer' if len(ordered) == 1 else 'layers'} {listed}"


def layers_with(comparison: Comparison, cause: str) -> str:
    return layer_list(layer.index for layer in comparison.layers if cause in layer.causes)


def short_names(backends: tuple[str, str]) -> tuple[str, str]:
    """The two backends, with only as much as tells them apart."""
    first, second = backends
    names = _short_name(first, second), _short_name(second, first)
    return names if names[0] != names[1] else (f"{names[0]} (1st)", f"{names[1]} (2nd)")


def _short_name(backend: str, other: str) -> str:
    (head, *overrides), other_head = backend.split(";"), other.split(";")[0]
    (target, options), (other_target, others) = _parts(head), _parts(other_head)
    if target != other_target:
        # Defaults go without saying. A target that is not installed keeps all its options.
        with suppress(QdspError):
            options = _parts(str(get_backend(head)))[1]
        if "revision" not in others:
            options.pop("revision", None)
    own = [f"{option}={value}" for option, value in options.items() if others.get(option) != value]
    name = f"{target}:{','.join(own)}" if own else target
    return f"{name} with overrides" if overrides else name


def _parts(backend: str) -> tuple[str, dict[str, str]]:
    target, _, options = backend.partition(":")
    return target, dict(option.partition("=")[::2] for option in options.split(",") if option)


def verdict(comparison: Comparison) -> str:
    sides, output = " and ".join(short_names(comparison.backends)), comparison.output
    values = counted(output.total, "output value")
    if not output.mismatches:
        inside = comparison.first_differing_layer is not None
        return f"{sides} agree on {values}{', but differ inside the model' if inside else ''}."
    return (
        f"{sides} differ in {output.mismatches:,} of {values} ({percent(output.share)}), "
        f"by up to {steps(output)}."
    )


def subject(comparison: Comparison) -> str:
    if comparison.kind == "operator":
        return f"{comparison.subject}, one call"
    samples = counted(comparison.samples, "random sample" if comparison.is_random else "sample")
    return f"{comparison.subject}, {counted(len(comparison.layers), 'layer')}, {samples}"


def facts(comparison: Comparison) -> list[tuple[str, str]]:
    """What backs the verdict, as (label, value)."""
    names, found = short_names(comparison.backends), []
    if comparison.top1_changes is not None and comparison.kind == "model":
        samples = counted(comparison.samples, "sample")
        found.append(("Top-1 changes", f"{comparison.top1_changes:,} of {samples}"))
    if comparison.accuracy is not None:
        shares = zip(names, comparison.accuracy, strict=True)
        found.append(("Accuracy", ", ".join(f"{name} {share:.2%}" for name, share in shares)))
    index = comparison.first_differing_layer
    first = next((layer for layer in comparison.layers if layer.index == index), None)
    if first and comparison.kind == "model":
        found.append(("First difference", f"layer {first.index}, {first.op}"))
    if comparison.max_abs and comparison.output.unit == "ulp":
        found.append(("Largest finite gap", f"{comparison.max_abs:.3g}"))
    if distances := [f"{n} {percent(d.share)}" for n, d in distances_from_exact(comparison)]:
        found.append(("Differs from exact", ", ".join(distances)))
    return found


def distances_from_exact(comparison: Comparison) -> list[tuple[str, Difference]]:
    """Each side's outputs against `exact`. Empty if a side is `exact`: the verdict says it."""
    if "exact" in comparison.backends:
        return []
    return list(zip(short_names(comparison.backends), comparison.output_from_exact, strict=True))


def main_cause(layer: LayerComparison) -> str:
    return next(iter(layer.causes), "state differs" if layer.state_mismatches else "")


def example_place(example: Example) -> str:
    output = f"output {example.output} " if example.output else ""
    return f"sample {example.sample}, {output}at {list(example.position)}"


def functions(comparison: Comparison) -> list[Function]:
    layers: dict[tuple[str, str, str, str], list[int]] = {}
    for position, name in enumerate(short_names(comparison.backends)):
        for layer in comparison.layers:
            side = layer.sides[position]
            key = (name, side.function, side.evidence, side.note)
            layers.setdefault(key, []).append(layer.index)
    return [Function(*key, layer_list(indices)) for key, indices in layers.items()]


def disclaimer(comparison: Comparison) -> str:
    """What the installed targets on which some layer ran say of themselves."""
    used = {side.backend.partition(":")[0] for layer in comparison.layers for side in layer.sides}
    sentences = []
    for target in sorted(used):
        with suppress(QdspError):
            sentences.append(get_backend(target).disclaimer)
    return " ".join(filter(None, sentences))
