"""What kernels count as they run, and the warnings and errors that follow from it."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from qdsp.errors import DeviceWarning, OverflowWarning, QdspIndexError, QdspWarning
from qdsp.native.program import Program
from qdsp.tensor import Array

EventKind = Literal["overflow", "shift", "nan", "difference", "squares", "domain", "index"]

_MESSAGES: dict[EventKind, tuple[type[QdspWarning], str]] = {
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
class Event:
    """Something that kernels count as they run. For "index" the next word is the bad index."""

    kind: EventKind
    label: str
    word: int
    detail: str
    quiet: bool


class Executable:
    """A program, and what must be said when it runs."""

    def __init__(self, program: Program, events: list[Event], sentences: list[str]) -> None:
        self.program, self.events, self.warnings = program, events, sentences

    def run(self, arrays: Sequence[Array], samples: int = 1) -> None:
        counters = self.program.run(arrays, samples)
        if counters or self.warnings:
            self.report(counters)

    def occurred(self, counters: list[int] | None) -> dict[Event, int]:
        """The events that a run left above 0. Raises if an index was out of range."""
        counts = {c: counters[c.word] for c in self.events if counters and counters[c.word]}
        for event in counts:
            if event.kind == "index" and counters:
                index = counters[event.word + 1]
                raise QdspIndexError(f"{event.label}: indices holds {index}; {event.detail}")
        return counts

    def report(self, counters: list[int] | None) -> None:
        for message, category in self.messages(counters):
            warn(message, category)

    def messages(self, counters: list[int] | None) -> Iterator[tuple[str, type[QdspWarning]]]:
        totals: dict[tuple[EventKind, str, str], int] = {}
        for event, count in self.occurred(counters).items():
            if not event.quiet:
                key = (event.kind, event.label, event.detail)
                totals[key] = totals.get(key, 0) + count
        for sentence in self.warnings:
            yield sentence, DeviceWarning
        for (kind, label, detail), count in totals.items():
            category, message = _MESSAGES[kind]
            yield f"{label}: {message.format(count=count, detail=detail)}", category


def add_counters(total: list[int] | None, more: list[int] | None) -> list[int] | None:
    if total and more:
        return [first + second for first, second in zip(total, more, strict=True)]
    return total or more


def warn(message: str, category: type[QdspWarning]) -> None:
    """Warn at the first caller outside qdsp."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "qdsp":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
