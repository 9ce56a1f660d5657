"""What a result must be before it is timed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qdsp.tensor import Array
from tests.support import assert_same_bits

Check = Callable[[Any], None]


def same_bits(expected: Array) -> Check:
    return lambda actual: assert_same_bits(np.asarray(actual), expected)


def differs_only_at_ties(actual: Array, expected: Array) -> bool:
    """Peers round in their own way, which moves a rare value by one step."""
    steps = np.abs(actual.astype(np.int32) - expected)
    return bool(steps.max() <= 1 and np.count_nonzero(steps) <= 1 + steps.size // 1000)


def follows(expected: Array) -> Check:
    """For a whole network in other arithmetic, whose roundings drift by many steps."""

    def check(actual: Any) -> None:
        correlation = np.corrcoef(np.ravel(actual), expected.ravel())[0, 1]
        assert correlation > 0.95, f"the outputs correlate by {correlation:.3f}"

    return check


def round_away(values: Array) -> Array:
    """In float64, where adding a half to a float32 is exact enough."""
    return np.copysign(np.floor(np.abs(values, dtype=np.float64) + 0.5), values)


def saturate(values: Array, dtype: Any) -> Array:
    limits = np.iinfo(dtype)
    return values.clip(limits.min, limits.max).astype(dtype)
