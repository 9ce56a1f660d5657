"""The worked arithmetic of one value, from what a probing run of its layer stored."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qdsp.analysis.explain.results import Place, Step
from qdsp.analysis.explain.rounding import Worksheet, decimal, overflowed, plus
from qdsp.analysis.replay import LayerProgram
from qdsp.planner.probes import Accumulation, Arrangement, Branches, Rescaling
from qdsp.tensor import Array

_NO_ARITHMETIC = (
    "Here the operator does not end in one multiplication and rounding that could be written out, "
    "so the result is shown without its arithmetic."
)
# The arithmetic must also give this many other values, so that it is not right by chance.
_CROSS_CHECKS = 12


def plain_number(value: np.generic) -> int | float | str:
    if value.dtype.kind in "biu":
        return int(value.item())
    number = float(value.astype(np.float64))
    return number if math.isfinite(number) else str(number)


def worked_steps(
    program: LayerProgram, reads: Sequence[Array], place: Place, values: Array
) -> tuple[tuple[Step, ...], str]:
    """The steps that end at values[place.position], and a note if they are not the arithmetic."""
    inputs = tuple(_inputs(program, reads, place))
    last = _LastRescale(program, reads, values.size)
    others = np.linspace(0, values.size - 1, _CROSS_CHECKS).astype(int).tolist()
    if last.exists and all(last.gives(k, values[k]) for k in {place.position, *others}):
        return tuple(last.steps(place.position, inputs, values[place.position])), ""
    result = Step("result", program.resolution.function, str(plain_number(values[place.position])))
    return (*inputs, result), _NO_ARITHMETIC


def _inputs(program: LayerProgram, reads: Sequence[Array], place: Place) -> Iterator[Step]:
    shape = program.node.call.outputs[place.output].shape
    for tensor, array in zip(program.node.reads, reads, strict=True):
        if tensor.shape == shape and not tensor.is_state:
            value = plain_number(array.ravel()[place.position])
            yield Step("input", "at the same position", str(value))


class _LastRescale:
    """The rescales that write a layer's output, each with the sums before it, if it has any."""

    def __init__(self, program: LayerProgram, reads: Sequence[Array], size: int) -> None:
        stored = dict(zip(program.probes, program.run(reads, 1).probes, strict=True))
        self._stored = {probe: array.ravel() for probe, array in stored.items()}
        self._parts: list[tuple[Rescaling, Accumulation | None]] = []
        views: list[Callable[[Array], Array]] = []
        notes, covered = program.notes, 0
        branches = bool(notes) and isinstance(notes[-1], Branches)
        for before, note in reversed(list(zip([None, *notes], notes, strict=False))):
            if isinstance(note, Arrangement) and not self._parts:
                views.insert(0, note.view)
            if isinstance(note, Rescaling) and note.probe and (covered < size or branches):
                feeds = isinstance(before, Accumulation) and before.rescale is note.rescale
                self._parts.insert(0, (note, before if feeds else None))
                covered += note.probe.size
        self.exists = (covered == size or branches) and len(program.node.call.outputs) == 1
        # For each place in the output, the place among the rescaled values.
        self._order = np.arange(size)
        for view in views if self.exists else ():
            self._order = view(self._order).ravel()
        if branches:
            self._order += size * (self._stored[program.probes[-1]] != 0)

    def _locate(self, position: int) -> tuple[Rescaling, Accumulation | None, int, np.generic]:
        index = int(self._order[position])
        for rescaling, accumulation in self._parts:
            assert rescaling.probe
            if index < rescaling.probe.size:
                return rescaling, accumulation, index, self._stored[rescaling.probe][index]
            index -= rescaling.probe.size
        raise AssertionError("the parts cover the output")

    def gives(self, position: int, value: np.generic) -> bool:
        rescaling, _, index, x = self._locate(position)
        if rescaling.rules.custom:
            return True
        result = Worksheet(x, index, rescaling.rescale, rescaling.rules).result
        return result == plain_number(value)

    def steps(self, position: int, inputs: Sequence[Step], value: np.generic) -> Iterator[Step]:
        rescaling, accumulation, index, x = self._locate(position)
        if accumulation:
            yield from self._sum(accumulation, rescaling, index, x)
        else:
            yield from inputs
            working = f"what the operator computes before its last rescale, in {x.dtype}"
            yield Step("value", working, decimal(x.item()))
        if rescaling.rules.custom:
            yield Step("result", "of the target's own rescaling", str(plain_number(value)))
        else:
            yield from Worksheet(x, index, rescaling.rescale, rescaling.rules).steps

    def _sum(
        self, note: Accumulation, rescaling: Rescaling, index: int, held: np.generic
    ) -> Iterator[Step]:
        assert note.probe
        product, dot = note.product, int(self._stored[note.probe][index])
        bias = int(product.biases[index % product.outputs])
        yield Step("sum", f"of {product.depth} product(s), zero points subtracted", str(dot))
        yield Step("bias", plus(dot, bias), str(dot + bias))
        if held.item() != dot + bias:
            working = "summed in float32" if held.dtype.kind == "f" else overflowed(rescaling.rules)
            yield Step("accumulator", working, decimal(held.item()))
