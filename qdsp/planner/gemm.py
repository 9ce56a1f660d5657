"""Plans a Convolution on the CPU's dot-product instruction.

The instruction takes one type of activation and int8 weights, so both are moved by an offset and
their zero points with them. The zero points then leave the loop:

    sum (x - zx)(w - zw) = sum x*w - zw * sum x - zx * sum w + depth * zx * zw
"""

from typing import Any

import numpy as np

from qdsp.arith.stage import PerChannel, Pipeline
from qdsp.arith.steps import Offset, Times
from qdsp.kernels.matmul import matmul, pack_panels, sum_rows
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner.blocking import blocks, round_up, whole_tiles
from qdsp.planner.convolution import Convolution
from qdsp.planner.plan import Plan
from qdsp.planner.windows import Window, pad
from qdsp.simd.isa import ISA
from qdsp.simd.vector import LANES


def gemm(plan: Plan, conv: Convolution, pipeline: Pipeline, out: Buffer) -> None:
    x, window, outputs = conv.x, conv.window, conv.outputs
    dtype, offset = _activations(x.dtype, conv.x_zero_point)
    x_zero = conv.x_zero_point + offset
    weight_zero = conv.weight_zero_point + _weight_offset(conv.weight)
    # Without dilation, a whole kernel row is one run.
    run_width = window.kernel[1] if window.dilation[1] == 1 else 1
    length = run_width * x.shape[3]
    panels, totals = packed(plan, conv.weight, length, dtype, conv.memo)
    column_terms = _column_terms(plan, conv, totals, x_zero, weight_zero)
    height, width = _tile(out.size // outputs, outputs)

    # Rows that are simply the input's can be converted block by block, while they are in cache.
    pointwise = window == Window((x.shape[1], x.shape[2]))
    whole = None if pointwise else pad(plan, x, window, dtype, offset, x_zero)
    for block, sums in blocks(plan, outputs, height, np.int32, pipeline, out):
        if whole:
            patches, rows = whole, whole.rows[block]
        else:
            part = x.reshape((x.size // length, 1, 1, length))[block]
            patches = pad(plan, part, Window((1, 1)), dtype, offset, x_zero)
            rows = patches.rows
        rows = whole_tiles(rows, height)
        left = (patches.x, rows, patches.taps[:, ::run_width], length)
        row_terms: Operand = np.zeros(rows.size, np.int32)
        if weight_zero:
            row_terms = plan.scratch(rows.shape, np.int32)
            plan.call(sum_rows, *left, -weight_zero, row_terms)
        right = (panels, outputs, row_terms, column_terms, (0,) * height, (0,) * width)
        plan.call(matmul, *left, *right, sums, work=rows.size * panels.size // LANES)


def packed(
    plan: Plan, weight: Operand, length: int, activations: Any, memo: dict[Any, Any]
) -> tuple[Operand, Operand]:
    """The panels of weight[output, ...] for runs of `length`, and each output's total."""
    depth = 4 // np.dtype(activations).itemsize
    key = ("panels", length, depth)
    if key in memo:
        return memo[key]
    outputs = weight.shape[0]
    columns, runs = round_up(outputs, 2 * LANES), weight.size // outputs // length
    panels = plan.derived(weight, (columns * runs * round_up(length, depth),), np.int8)
    totals = plan.derived(weight, (columns,), np.int32)
    offset = _weight_offset(weight)
    plan.call(pack_panels, weight, outputs, runs, length, depth, offset, panels, totals)
    if isinstance(weight, np.ndarray):
        memo[key] = panels, totals
    return panels, totals


def _weight_offset(weight: Operand) -> int:
    return -128 if weight.dtype == np.uint8 else 0


def _activations(source: np.dtype[Any], zero_point: int) -> tuple[Any, int]:
    """The type that the instruction reads, and the offset that brings the input into it."""
    if source.itemsize == 2:
        return np.int16, 0
    if ISA.activations is np.int16:
        return np.int16, -zero_point
    return ISA.activations, int(np.iinfo(ISA.activations).min) - int(np.iinfo(source).min)


def _column_terms(
    plan: Plan, conv: Convolution, totals: Operand, x_zero: int, weight_zero: int
) -> Operand:
    constant = np.zeros(totals.size, np.int64)
    constant[: conv.outputs] = conv.biases + conv.depth * x_zero * weight_zero
    if isinstance(totals, np.ndarray):
        return (constant - x_zero * totals.astype(np.int64)).astype(np.int32)
    steps = (Times(PerChannel(-x_zero, np.int32)), Offset(PerChannel(constant, np.int32)))
    plan.map(totals, steps, totals)
    return totals


def _tile(rows: int, outputs: int) -> tuple[int, int]:
    """(rows, panels). Six rows by one panel fill AVX2's registers.

    Four rows are taken if they waste less: they are as fast with two panels, and slower with one.
    """
    if rows <= 2:
        return 1, 2
    panels = ISA.panels if outputs > LANES else 1
    cost_of_four = round_up(rows, 4) * (1.1 if panels == 1 else 1)
    return 4 if cost_of_four < round_up(rows, 6) else 6, panels
