"""How nnlib rescales a 64-bit sum to int16, faults included."""

from typing import Any, NamedTuple

import numpy as np

from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp, count_lanes
from qdsp.arith.vector import Vec, cast, where


@step
class WideRounding(NamedTuple):
    """The upper half of (x * multiplier) << left >> right, ties toward +infinity, as int16.

    The product wraps at 64 bits, which `tally` counts. The 16-bit multiplier meets the lower half
    of x without its sign, so a negative one gives a wrong product. The rest are PerChannel.
    """

    multiplier: Any
    left: Any
    right: Any
    tally: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        total, multiplier = cast(x, np.int64), per_channel(self.multiplier, at)
        left, right = per_channel(self.left, at), per_channel(self.right, at)
        real = cast(total, np.float64) * cast(multiplier << left, np.float64)
        count_lanes(self.tally, at, (real >= 2.0**63) | (real < -(2.0**63)))
        product = total * multiplier
        product = where(multiplier < 0, product + (total << 32), product)
        halves = ((product << left) >> right) >> 31
        return cast(clamp((halves + 1) >> 1, -(2**15), 2**15 - 1), np.int32)
