"""The plan that operators add their kernel calls to, and the executable that it becomes."""

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from qdsp.arith.stage import Pipeline, Stage, spread
from qdsp.errors import DeviceWarning, OverflowWarning, QdspIndexError, QdspWarning
from qdsp.kernels.elementwise import combine
from qdsp.native.arguments import Buffer, Operand, aligned_empty
from qdsp.native.builder import Builder, run_now
from qdsp.native.program import Program
from qdsp.ops.definition import Computation
from qdsp.ops.mapping import map_stage
from qdsp.registry import Call, Resolution, Rules
from qdsp.tensor import Array, Shape, Tensor

Event = Literal["overflow", "shift", "nan", "difference", "squares", "domain", "index"]

_MESSAGES: dict[Event, tuple[type[QdspWarning], str]] = {
    "overflow": (
        OverflowWarning,
        "{count} sum(s) left 32 bits; there the settings accumulate=saturate, nnlib and wrap "
        "differ, and accumulate=nnlib is the one that predicts a device",
    ),
    "shift": (
        DeviceWarning,
        "{count} value(s) left 32 bits in the shift before the multiply{detail}",
    ),
    "nan": (QdspWarning, "{count} NaN value(s) were quantized to the type's maximum"),
    "difference": (
        OverflowWarning,
        "{count} value(s) minus the zero point left 32 bits, which upstream leaves undefined; "
        "the true difference was used",
    ),
    "squares": (
        OverflowWarning,
        "{count} sum(s) of squares left 32 bits, which upstream leaves undefined; the true sums "
        "were used",
    ),
    "domain": (DeviceWarning, "{count} {detail}"),
}


@dataclass(frozen=True)
class Counter:
    """Something that kernels count as they run. For "index" the next word is the bad index."""

    event: Event
    label: str
    word: int
    detail: str
    quiet: bool


class Plan(Builder):
    """With `probing`, operators also store the values that `notes` describe, for analysis.

    With `measuring`, they record in `magnitudes` how many bits their sums take.
    """

    resolution: Resolution

    def __init__(self, *, probing: bool = False, measuring: bool = False) -> None:
        super().__init__()
        self.probing, self.measuring = probing, measuring
        self.operands: dict[Tensor, Operand] = {}
        # What ops.notes defines, in the order planned.
        self.notes: list[Any] = []
        # For each accumulator: a tally whose top bit is the largest sum's, and the bits it holds.
        self.magnitudes: list[tuple[Buffer, int]] = []
        self.inner_notes: list[Any] = []
        self._counters: list[Counter] = []
        self._warnings: list[str] = []
        self._label = ""

    @property
    def rules(self) -> Rules:
        return self.resolution.rules

    def add(self, call: Call, computation: Computation, resolution: Resolution, label: str) -> None:
        """Plan one operator, whose tensors all have operands."""
        self.resolution, self._label = resolution, label
        sentences = (*resolution.defects, *resolution.rejections)
        self._warnings += (f"{label}: {sentence}" for sentence in sentences)
        if any(tensor.size for tensor in call.outputs):
            with self.scope():
                computation.emit(self, *(self[tensor] for tensor in call.outputs))

    def __getitem__(self, tensor: Tensor) -> Any:
        """The operand that holds a tensor: a Buffer, or the array of a constant."""
        if tensor in self.operands:
            return self.operands[tensor]
        if tensor.view_of is None:
            assert tensor.value is not None, f"{tensor} has no storage"
            return tensor.value
        base, offset = tensor.view_of
        data = self[base].ravel().view("uint8")[offset : offset + tensor.nbytes]
        return data.view(tensor.dtype).reshape(tensor.shape)

    def counter(self, event: Event, detail: str = "", *, quiet: bool = False) -> Buffer:
        """A tally for a kernel to add to. A run that leaves it above 0 warns, or raises."""
        tally = self.tally(2 if event == "index" else 1)
        word = tally.offset // tally.dtype.itemsize
        self._counters.append(Counter(event, self._label, word, detail, quiet))
        return tally

    @contextlib.contextmanager
    def inner(self) -> Iterator[None]:
        """What is planned inside is not the operator's last rounding, and goes to `inner_notes`."""
        outer = self.probing, self.notes
        self.probing, self.notes = False, []
        yield
        self.inner_notes += self.notes
        self.probing, self.notes = outer

    def derived(self, source: Operand, shape: Shape, dtype: Any) -> Any:
        """Room for something made from `source` alone. It is a constant if `source` is."""
        if isinstance(source, Buffer):
            return self.scratch(shape, dtype)
        return aligned_empty(shape, dtype)

    def call(self, kernel: Any, *args: Any) -> None:
        """A call on constants alone runs now, once."""
        if any(isinstance(arg, Buffer) for arg in args):
            super().call(kernel, *args)
        else:
            run_now(kernel, *args)

    def map(self, x: Operand, stage: Stage | Pipeline, out: Operand) -> None:
        """out = stage(x), cast to the type of `out`. In place only if the item size stays."""
        assert x.size >= out.size, (x.shape, out.shape)
        map_stage(self, x, stage if isinstance(stage, Pipeline) else spread(stage), out)

    def combine(
        self,
        left: tuple[Operand, Stage],
        right: tuple[Operand, Stage],
        join: Any,
        stage: Stage,
        out: Operand,
    ) -> None:
        """out = stage(join(each operand after its own stage)). All have one size and channel."""
        pipelines = [spread(steps) for steps in (left[1], right[1], (join,), stage)]
        assert left[0].size == right[0].size == out.size
        assert all(pipeline.channels == 1 for pipeline in pipelines)
        first, second, *rest = (pipeline.stage for pipeline in pipelines)
        self.call(combine, left[0], first, right[0], second, *rest, out)

    def executable(self) -> "Executable":
        return Executable(self.finish(), self._counters, self._warnings)


class Executable:
    """A program, and what must be said when it runs."""

    def __init__(self, program: Program, counters: list[Counter], sentences: list[str]) -> None:
        self.program, self.counters, self.warnings = program, counters, sentences

    def run(self, arrays: Sequence[Array], samples: int = 1) -> None:
        tallies = self.program.run(arrays, samples)
        if tallies or self.warnings:
            self.report(tallies)

    def events(self, tallies: list[int] | None) -> dict[Counter, int]:
        """The counters that a run left above 0. Raises if an index was out of range."""
        counts = {c: tallies[c.word] for c in self.counters if tallies and tallies[c.word]}
        for counter in counts:
            if counter.event == "index" and tallies:
                index = tallies[counter.word + 1]
                raise QdspIndexError(f"{counter.label}: indices holds {index}; {counter.detail}")
        return counts

    def report(self, tallies: list[int] | None) -> None:
        for message, category in self.messages(tallies):
            warn(message, category)

    def messages(self, tallies: list[int] | None) -> Iterator[tuple[str, type[QdspWarning]]]:
        totals: dict[tuple[Event, str, str], int] = {}
        for counter, count in self.events(tallies).items():
            if not counter.quiet:
                key = (counter.event, counter.label, counter.detail)
                totals[key] = totals.get(key, 0) + count
        for sentence in self.warnings:
            yield sentence, DeviceWarning
        for (event, label, detail), count in totals.items():
            category, message = _MESSAGES[event]
            yield f"{label}: {message.format(count=count, detail=detail)}", category


def add_tallies(total: list[int] | None, more: list[int] | None) -> list[int] | None:
    if total and more:
        return [first + second for first, second in zip(total, more, strict=True)]
    return total or more


def warn(message: str, category: type[QdspWarning]) -> None:
    """Warn at the first caller outside qdsp."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "qdsp":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
