"""Fixed-point pieces of TFLite Micro's softmax and activations.

Each takes int64 scalars in a kernel, and int64 arrays when NumPy builds a table.
"""

from typing import Any

from numba.extending import register_jitable

from qdsp.simd.jit import INLINE


@register_jitable(**INLINE)
def shift_right_up(x: Any, count: Any) -> Any:
    """x / 2^count, ties toward +infinity."""
    return (x + (1 << count >> 1)) >> count


@register_jitable(**INLINE)
def multiply_q31(left: Any, right: Any, ties_away: bool = False) -> Any:
    """left * right / 2^31. Ties go up, or away from zero."""
    product = left * right
    return shift_right_up(product - ((product < 0) & ties_away), 31)


@register_jitable(**INLINE)
def newton_raphson(half: Any, ties_away: bool) -> Any:
    """1 / half in Q2.29, for `half` from 0.5 to 1 in Q0.31. It starts at 48/17 - 32/17 half."""
    x = 1515870810 + multiply_q31(half, -1010580540, ties_away)
    for _ in range(3):
        x = x + 4 * multiply_q31(x, 2**29 - multiply_q31(half, x, ties_away), ties_away)
    return x


@register_jitable(**INLINE)
def interpolate(table: Any, x: Any) -> Any:
    """A table of 513 samples, read at x from 0 to 65535."""
    index = x >> 7
    return table[index] + shift_right_up((table[index + 1] - table[index]) * (x & 127), 7)
