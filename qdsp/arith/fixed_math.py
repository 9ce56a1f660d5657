"""Fixed-point pieces of TFLite Micro's softmax and activations.

Each takes int64 scalars in a kernel, and int64 arrays when NumPy builds a table.
"""

from typing import Any

from qdsp.arith.rounding import rounding_doubling_high_mul, scalar, shift_right_ties_up


@scalar
def newton_raphson(half: Any, ties_away: bool) -> Any:
    """1 / half in Q2.29, for `half` from 0.5 to 1 in Q0.31. It starts at 48/17 - 32/17 half."""
    x = 1515870810 + rounding_doubling_high_mul(half, -1010580540, ties_away)
    for _ in range(3):
        error = 2**29 - rounding_doubling_high_mul(half, x, ties_away)
        x = x + 4 * rounding_doubling_high_mul(x, error, ties_away)
    return x


@scalar
def interpolate(table: Any, x: Any) -> Any:
    """A table of 513 samples, read at x from 0 to 65535."""
    index = x >> 7
    return table[index] + shift_right_ties_up((table[index + 1] - table[index]) * (x & 127), 7)
