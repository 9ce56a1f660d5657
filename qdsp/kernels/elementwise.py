"""One output per input value."""

from numba import njit

from qdsp.arith.jit import INLINE, KERNEL
from qdsp.arith.memory import (
    fence,
    items_to_boundary,
    load,
    load_whole,
    prefetch,
    store,
    store_past_cache,
    store_whole,
)
from qdsp.arith.stage import Pipeline, Position, Stage, apply
from qdsp.arith.vector import LANES
from qdsp.tensor import Array


@njit(**INLINE)
def _advance(channel: int, step: int, channels: int) -> int:
    channel += step
    return channel - channels if channel >= channels else channel


@njit(**KERNEL)
def transform(x: Array, pipeline: Pipeline, out: Array) -> None:
    """out[i] = stage(x[i])."""
    stage, channels = pipeline
    channel, step = 0, LANES % channels
    whole = out.size // LANES * LANES
    for i in range(0, whole, LANES):
        store_whole(out, i, apply(stage, load_whole(x, i), Position(channel, LANES)))
        channel = _advance(channel, step, channels)
    if whole < out.size:
        store(out, whole, apply(stage, load(x, whole), Position(channel, out.size - whole)))


@njit(**KERNEL)
def transform_long(x: Array, stage: Stage, past_cache: bool, out: Array) -> None:
    """`transform` on one channel where memory sets the pace. `out` does not overlap `x`."""
    first = items_to_boundary(out)
    end = out.size - (out.size - first) % LANES
    store_whole(out, 0, apply(stage, load_whole(x, 0), Position(0, first)))
    if past_cache:
        for i in range(first, end, LANES):
            prefetch(x, i)
            store_past_cache(out, i, apply(stage, load_whole(x, i), Position(0, LANES)))
        fence()
    else:
        for i in range(first, end, LANES):
            prefetch(x, i)
            store_whole(out, i, apply(stage, load_whole(x, i), Position(0, LANES)))
    if end < out.size:
        store(out, end, apply(stage, load(x, end), Position(0, out.size - end)))


@njit(**KERNEL)
def combine(
    left: Array,
    left_stage: Stage,
    right: Array,
    right_stage: Stage,
    join: Stage,
    stage: Stage,
    out: Array,
) -> None:
    """out[i] = stage(join(left_stage(left[i]), right_stage(right[i]))), all on one channel."""
    for i in range(0, out.size, LANES):
        at = Position(0, out.size - i)
        first = apply(left_stage, load(left, i), at)
        second = apply(right_stage, load(right, i), at)
        store(out, i, apply(stage, apply(join, first, second), at))
