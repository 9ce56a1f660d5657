"""Plans a Convolution tap by tap: depthwise layers, and sums in int64 or in ordered floats."""

import math
from typing import Any

import numpy as np

from qdsp.arith.stage import Pipeline
from qdsp.arith.steps import Center
from qdsp.kernels.conv import POSITIONS, depthwise_sums, ordered_sums
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner.blocking import blocks, round_up, whole_tiles
from qdsp.planner.convolution import Convolution
from qdsp.planner.layout import broadcast, transposed
from qdsp.planner.plan import Plan
from qdsp.planner.windows import pad
from qdsp.simd.vector import LANES


def direct_conv(plan: Plan, conv: Convolution, dtype: Any, pipeline: Pipeline, out: Buffer) -> None:
    x, weight, outputs = conv.x, conv.weight, conv.outputs
    depthwise = conv.groups > 1
    if depthwise:
        # With a depth multiplier, each output gets its own copy of its input channel.
        copies = (*x.shape, outputs // conv.groups)
        x = broadcast(plan, x.reshape((*x.shape, 1)), copies).reshape((*x.shape[:3], outputs))
    patches = pad(plan, x, conv.window, _centered_type(x), -conv.x_zero_point, 0)
    taps = patches.taps[:, :, None] + np.arange(weight.shape[3])
    if conv.channel_major:
        taps, weight = taps.transpose(2, 0, 1), transposed(plan, weight, 0, 3, 1, 2)
    bias = np.zeros(outputs) if conv.bias is None else conv.bias

    # Neighbouring positions of a narrow layer lie end to end, so one vector can take several.
    share = _positions_per_vector(conv) if depthwise else 1
    weight = broadcast(plan, weight, (share, *weight.shape))
    outputs, rows = outputs * share, patches.rows[::share]
    start = np.resize(bias.astype(dtype), outputs + LANES)
    weights = _panels(plan, weight.reshape((outputs, conv.depth)), conv.weight_zero_point)
    kernel = depthwise_sums if depthwise else ordered_sums
    for block, sums in blocks(plan, outputs, POSITIONS, dtype, pipeline, out):
        where = (patches.x, whole_tiles(rows[block], POSITIONS), taps)
        plan.call(kernel, *where, weights, start, outputs, sums, work=where[1].size * weights.size)


def _positions_per_vector(conv: Convolution) -> int:
    if conv.window.stride[1] > 1:
        return 1
    return math.gcd(LANES // math.gcd(LANES, conv.outputs), conv.window.out[1])


def _centered_type(operand: Operand) -> Any:
    """The narrowest type that holds a value minus its zero point."""
    if operand.dtype.kind == "f":
        return operand.dtype
    return np.int16 if operand.dtype.itemsize == 1 else np.int32


def _panels(plan: Plan, weight: Operand, zero_point: int) -> Operand:
    """From [output, tap] to [panel, tap, lane], less the zero point."""
    outputs, depth = weight.shape
    columns = round_up(outputs, LANES)
    centered = plan.derived(weight, (columns, depth), _centered_type(weight))
    if isinstance(weight, np.ndarray):
        centered[:outputs], centered[outputs:] = weight.astype(centered.dtype) - zero_point, 0
    else:
        plan.map(weight, (Center(zero_point),) if zero_point else (), centered[:outputs])
    return transposed(plan, centered.reshape((columns // LANES, LANES, depth)), 0, 2, 1)
