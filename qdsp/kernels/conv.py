"""Sums over windows, one tap after another, with one output channel per lane.

Tap t of output position m lies at x[rows[m] + taps[t]]. Weights are [panel, tap, lane]. The sums
have the type of `start` and are taken in the order of `taps`, so float32 ones are reproducible.
`x`, `start` and `sums` have a vector of room at their ends. Panels run last to first, for the
reason given in `matmul`.
"""

from numba import njit

from qdsp.simd.depthwise import add_products, to_channel_order, to_sum_order
from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load_whole, store_whole
from qdsp.simd.vector import LANES, cast
from qdsp.tensor import Array

# `rows` is padded to a multiple of this many positions, which share each load of the weights.
POSITIONS = 4


@njit(**KERNEL)
def depthwise_sums(
    x: Array, rows: Array, taps: Array, weights: Array, start: Array, channels: int, sums: Array
) -> None:
    """Each channel reads its own input channel."""
    for channel in range((channels - 1) // LANES * LANES, -1, -LANES):
        initial = to_sum_order(load_whole(start, channel), x, weights)
        for m in range(0, rows.size, POSITIONS):
            a = b = c = d = initial
            first, second, third, fourth = rows[m], rows[m + 1], rows[m + 2], rows[m + 3]
            at = channel * taps.size
            for tap in taps:
                weight = load_whole(weights, at)
                a = add_products(a, load_whole(x, first + channel + tap), weight)
                b = add_products(b, load_whole(x, second + channel + tap), weight)
                c = add_products(c, load_whole(x, third + channel + tap), weight)
                d = add_products(d, load_whole(x, fourth + channel + tap), weight)
                at += LANES
            store_whole(sums, m * channels + channel, to_channel_order(a, x, weights))
            store_whole(sums, (m + 1) * channels + channel, to_channel_order(b, x, weights))
            store_whole(sums, (m + 2) * channels + channel, to_channel_order(c, x, weights))
            store_whole(sums, (m + 3) * channels + channel, to_channel_order(d, x, weights))


@njit(**KERNEL)
def ordered_sums(
    x: Array, rows: Array, taps: Array, weights: Array, start: Array, channels: int, sums: Array
) -> None:
    """Every channel reads the same inputs: a matrix product in int64 or in ordered float32."""
    for channel in range((channels - 1) // LANES * LANES, -1, -LANES):
        for m in range(0, rows.size, 2):
            a = b = load_whole(start, channel)
            first, second = rows[m], rows[m + 1]
            at = channel * taps.size
            for tap in taps:
                weight = cast(load_whole(weights, at), start)
                a += cast(x[first + tap], start) * weight
                b += cast(x[second + tap], start) * weight
                at += LANES
            store_whole(sums, m * channels + channel, a)
            store_whole(sums, (m + 1) * channels + channel, b)
