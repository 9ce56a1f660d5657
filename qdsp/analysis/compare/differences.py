"""Measures how two arrays differ, in a form that adds up over chunks."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qdsp.analysis.compare.results import Bin, Difference
from qdsp.analysis.compare.units import Unit
from qdsp.analysis.replay import bits_of
from qdsp.kernels.statistics import count_byte_differences, sum_squares
from qdsp.native.builder import run_now
from qdsp.tensor import Array

# The most steps in each bin: 0, 1, 2, 3, 4, 8, 16, ...
_EDGES = (0, 1, 2, 3, *(2**k for k in range(2, 64)), 2**64 - 1)
_EDGE_ARRAY = np.array(_EDGES, np.uint64)


@dataclass(frozen=True)
class DifferenceStats:
    total: int = 0
    # Mismatches by bin number, which is negative where the second value is the lower.
    bins: Counter[int] = field(default_factory=Counter)
    max_abs: int | float = 0
    max_steps: int = 0
    signal: float = 0.0
    noise: float = 0.0
    in_ulps: bool = False

    @property
    def mismatches(self) -> int:
        return self.bins.total()

    def __add__(self, other: "DifferenceStats") -> "DifferenceStats":
        return DifferenceStats(
            self.total + other.total,
            self.bins + other.bins,
            max(self.max_abs, other.max_abs),
            max(self.max_steps, other.max_steps),
            self.signal + other.signal,
            self.noise + other.noise,
            self.in_ulps or other.in_ulps,
        )

    def difference(self) -> Difference:
        bins = self.bins + Counter({0: self.total - self.mismatches})
        histogram = tuple(Bin(*_bounds(number), bins[number]) for number in sorted(bins))
        snr = decibels(self.signal, self.noise)
        sizes = (self.total, self.mismatches, self.max_abs, self.max_steps)
        return Difference(*sizes, "ulp" if self.in_ulps else "step", histogram, snr)


def decibels(signal: float, noise: float) -> float | None:
    """The ratio of two powers, or None unless both are positive and finite."""
    if not (0 < signal < math.inf and 0 < noise < math.inf):
        return None
    return round(10 * (math.log10(signal) - math.log10(noise)), 3)


def top1(scores: Array) -> Array:
    return scores.reshape(len(scores), -1).argmax(axis=1)


def _bounds(number: int) -> tuple[int, int]:
    size = abs(number)
    near, far = _EDGES[size - 1] + 1 if size else 0, _EDGES[size]
    return (near, far) if number >= 0 else (-far, -near)


def measure(
    firsts: Sequence[Array], seconds: Sequence[Array], units: Sequence[Unit]
) -> DifferenceStats:
    """How each of `seconds` differs from its partner in `firsts`, summed over the pairs."""
    total = DifferenceStats()
    for first, second, unit in zip(firsts, seconds, units, strict=True):
        assert (first.shape, first.dtype) == (second.shape, second.dtype)
        first, second = first.ravel(), second.ravel()
        if first.dtype.kind not in "biu":
            total += _floats(first, second, unit)
        elif np.array_equal(first, second):
            total += DifferenceStats(first.size, signal=_integer_power(first, unit))
        elif first.itemsize == 1 and first.dtype.kind != "b":
            total += _bytes(first, second, unit)
        else:
            total += _integers(first, second, unit)
    return total


def _bytes(first: Array, second: Array, unit: Unit) -> DifferenceStats:
    tables = np.zeros((4, 512), np.int64)
    run_now(count_byte_differences, first, second, tables)
    counts = tables.sum(axis=0)
    counts[256] = 0
    (found,) = np.nonzero(counts)
    counts, gaps = counts[found], found - 256
    largest, noise = int(np.abs(gaps).max()), float((counts * gaps * gaps).sum())
    bins = _binned(np.abs(gaps).astype(np.uint64), gaps < 0, counts)
    return DifferenceStats(first.size, bins, largest, largest, _integer_power(first, unit), noise)


def _integers(first: Array, second: Array, unit: Unit) -> DifferenceStats:
    differs = first != second
    steps, falls = _distances(first[differs], second[differs])
    largest, powers = int(steps.max()), (_integer_power(first, unit), _power(steps))
    return DifferenceStats(first.size, _binned(steps, falls), largest, largest, *powers)


@np.errstate(over="ignore", invalid="ignore")
def _floats(first: Array, second: Array, unit: Unit) -> DifferenceStats:
    differs = bits_of(first) != bits_of(second)
    before, after = first[differs], second[differs]
    steps, falls = _distances(_ordered(before), _ordered(after))
    gaps = np.abs(after.astype(np.float64) - before.astype(np.float64))
    finite = np.isfinite(gaps)
    if unit.step:
        # Values that differ at all are a step apart, so that a limit of 0 means equal bits.
        steps[finite] = np.clip(np.rint(gaps[finite] / unit.step), 1, 2.0**63)
    sizes = (float(gaps[finite].max(initial=0)), int(steps.max(initial=0)))
    powers = (_power(first[np.isfinite(first)]), _power(gaps[finite]))
    return DifferenceStats(first.size, _binned(steps, falls), *sizes, *powers, not unit.step)


def _ordered(floats: Array) -> Array:
    """Map floats to integers of the same order, so that neighbouring floats are 1 apart."""
    bits = bits_of(floats)
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _distances(first: Array, second: Array) -> tuple[Array, Array]:
    """|second - first| as uint64, and where the second is the lower."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return high.astype(np.uint64) - low.astype(np.uint64), second < first


def _binned(steps: Array, falls: Array, counts: Array | None = None) -> Counter[int]:
    numbers, middle = np.searchsorted(_EDGE_ARRAY, steps), len(_EDGES)
    totals = np.bincount(np.where(falls, -numbers, numbers) + middle, counts)
    return Counter({int(k) - middle: int(totals[k]) for k in np.flatnonzero(totals)})


def _integer_power(values: Array, unit: Unit) -> float:
    if values.itemsize > 1 or values.dtype.kind == "b":
        return _power(values.astype(np.float64) - unit.zero_point)
    total = np.zeros(1, np.int64)
    run_now(sum_squares, values, unit.zero_point, total)
    return float(total[0])


def _power(values: Array) -> float:
    return float(np.square(values.astype(np.float64)).sum())
