"""What kernels count as they run, and the warnings and errors that follow from it."""

import sys
import warnings
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from types import FrameType
from typing import Any, Literal

from qdsp.errors import DeviceWarning, OverflowWarning, QdspIndexError, QdspValueError, QdspWarning
from qdsp.native.program import Program
from qdsp.tensor import Array

EventKind = Literal[
    "overflow",
    "shift",
    "nan",
    "difference",
    "squares",
    "domain",
    "defect",
    "notice",
    "index",
    "endless",
]

_MESSAGES: dict[EventKind, tuple[type[QdspWarning], str]] = {
    "overflow": (
        OverflowWarning,
        "{count} sum(s) left {bits} bits, where targets accumulate differently{detail}",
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
    # Values for which the device's result is not known.
    "domain": (DeviceWarning, "{count} {detail}"),
    # Values that meet a well-defined defect, which qdsp reproduces.
    "defect": (DeviceWarning, "{count} {detail}"),
    # Anything else that happens alike on the device and here.
    "notice": (DeviceWarning, "{count} {detail}"),
}


@dataclass(frozen=True)
class Event:
    """Something that kernels count as they run. For "index" the next word is the bad index."""

    kind: EventKind
    label: str
    # Two events that differ only in where they are counted are reported as one.
    word: int = field(compare=False)
    detail: str
    quiet: bool
    # The width of the accumulator.
    bits: int = 32


class Executable:
    """A program, and what must be said when it runs."""

    def __init__(self, program: Program, events: list[Event], sentences: list[str]) -> None:
        self.program, self.events, self.warnings = program, events, sentences

    def run(self, arrays: Sequence[Array], samples: int = 1) -> None:
        counters = self.program.run(arrays, samples)
        if counters or self.warnings:
            self.report(counters)

    def occurred(self, counters: list[int] | None) -> Counter[Event]:
        """The events that a run left above 0. Raises for a bad index or an endless loop."""
        counts = Counter[Event]()
        for event in self.events:
            if not (counters and counters[event.word]):
                continue
            counts[event] += counters[event.word]
            if event.kind == "index":
                index = counters[event.word + 1]
                raise QdspIndexError(f"{event.label}: indices holds {index}; {event.detail}")
            if event.kind == "endless":
                raise QdspValueError(
                    f"{event.label}: the loop had not ended after {event.detail} iterations, "
                    "which is the limit; check the input and the loop's condition"
                )
        return counts

    def report(self, counters: list[int] | None) -> None:
        """A few calls of `warnings.warn` take as long as a small model, so idle ones are spared."""
        if not counters and _ignores(DeviceWarning):
            return
        caller, level = _caller()
        shown: Container[Any] = ()
        standing = zip(self.warnings, repeat(DeviceWarning))
        for message, category in self.messages(counters) if counters else standing:
            if (message, category, caller.f_lineno) not in shown:
                warnings.warn(message, category, level)
                # Python's record of what it will not show again, which that call has refreshed.
                shown = caller.f_globals.get("__warningregistry__", ())

    def messages(self, counters: list[int] | None) -> Iterator[tuple[str, type[QdspWarning]]]:
        return self.describe(self.occurred(counters))

    def describe(self, counts: Counter[Event]) -> Iterator[tuple[str, type[QdspWarning]]]:
        """The warnings for what occurred, also in other programs of the same call."""
        for sentence in self.warnings:
            yield sentence, DeviceWarning
        for event, count in counts.items():
            if not event.quiet:
                category, message = _MESSAGES[event.kind]
                is_advice = event.kind == "overflow" and event.detail
                detail = f"; {event.detail}" if is_advice else event.detail
                sentence = message.format(count=count, bits=event.bits, detail=detail)
                yield f"{event.label}: {sentence}", category


def add_counters(total: list[int] | None, more: list[int] | None) -> list[int] | None:
    if total and more:
        return [first + second for first, second in zip(total, more, strict=True)]
    return total or more


def warn(message: str, category: type[QdspWarning]) -> None:
    """Warn at the first caller outside qdsp."""
    warnings.warn(message, category, _caller()[1])


def _ignores(category: type[Warning]) -> bool:
    """Whether the first of the warning filters drops all of that category."""
    if not warnings.filters or getattr(sys.flags, "context_aware_warnings", False):
        return False
    action, message, kind, module, line = warnings.filters[0]
    return action == "ignore" and not (message or module or line) and issubclass(category, kind)


def _caller() -> tuple[FrameType, int]:
    """The first frame outside qdsp, and its stack level as counted from this function's caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "qdsp":
        frame, level = frame.f_back, level + 1
    return frame, level
