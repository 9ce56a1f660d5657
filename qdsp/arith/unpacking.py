"""Steps that spread the values packed in a byte over one byte each, the first value lowest."""

from typing import NamedTuple

import numpy as np

from qdsp.arith.stage import Position, step
from qdsp.simd.vector import Vec, cast


@step
class SplitInTwo(NamedTuple):
    """4-bit values, the first in the high nibble."""

    def apply(self, packed: Vec, _at: Position) -> Vec:
        byte = cast(packed, np.uint16)
        return (byte >> 4) | ((byte & 15) << 8)


@step
class SplitInFour(NamedTuple):
    """2-bit values, the first in the lowest bits."""

    def apply(self, packed: Vec, _at: Position) -> Vec:
        byte = cast(packed, np.uint32)
        return (byte | (byte << 6) | (byte << 12) | (byte << 18)) & 0x03030303
