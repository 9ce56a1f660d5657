"""UNIDIRECTIONAL_SEQUENCE_LSTM with an int16 cell. Time steps are unrolled in the plan."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from qdsp.arith.float_math import SigmoidOrTanh
from qdsp.arith.requantize_float import Dequantize
from qdsp.arith.rounding import shift_right_ties_up
from qdsp.arith.steps import Add, Center, Clamp, Lookup, Multiply
from qdsp.errors import UnsupportedError, require
from qdsp.limits import MAX_UNROLLED
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import check_range, check_rank, check_shape, check_type, integers
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite import lookup_tables
from qdsp.ops.tflite.common import quantization
from qdsp.ops.tflite.reshape_slice import unscaled
from qdsp.planner.accumulate import accumulate
from qdsp.planner.convolution import Convolution
from qdsp.planner.layout import copy, transposed
from qdsp.planner.plan import Plan
from qdsp.planner.requantize import rescale, rescale_stage
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Array, Tensor

_GATES = ("input", "forget", "cell", "output")
# The inputs of variants that TFLite Micro lacks.
_VARIANTS = {"peephole": range(9, 12), "projection": (16, 17), "layer normalization": range(20, 24)}
_LOW, _HIGH = -(2**15), 2**15 - 1
_WIDEN = (Center(0),)


@dataclass(frozen=True, eq=False)
class _Dense:
    """What x, or the hidden state, contributes to one gate."""

    source: Tensor
    weight: Tensor
    bias: Array | None

    def product(self, plan: Plan, values: Operand) -> Convolution:
        zeros = [tensor.zero_point or 0 for tensor in (self.source, self.weight)]
        wide = self.source.dtype == np.int16
        return Convolution.linear(
            values, zeros[0], plan[self.weight], zeros[1], self.bias, wide=wide
        )

    @property
    def scale(self) -> Scale:
        return Scale(self.source.scale, self.weight.scale)


@dataclass(frozen=True, eq=False)
class _Layer:
    from_x: list[_Dense]
    from_hidden: list[_Dense]
    hidden: Tensor
    cell: Tensor
    cell_scale: float
    # The range of the cell's integers.
    low: int
    high: int

    def to_hidden(self, scale: float) -> Rescale:
        hidden_scale, zero_point = quantization("the hidden state", self.hidden)
        return Rescale.to(self.hidden.dtype, Scale(scale, divisor=hidden_scale), zero_point)


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", runtime="tflite")
def lstm(
    x: Data,
    *rest: Data | None,
    fused_activation_function: str,
    cell_clip: float,
    time_major: bool,
    output: Tensor,
) -> Computation:
    quantization("x", x)
    check_rank("x", x, "time, batch, features" if time_major else "batch, time, features")
    axes = (0, 1, 2) if time_major else (1, 0, 2)
    steps, batch, _ = (x.shape[axis] for axis in axes)
    check_range("the number of time steps", steps, 0, MAX_UNROLLED)
    inputs = dict(enumerate((x, *rest)))
    check_variant(inputs, fused_activation_function)
    layer = _layer(inputs, batch, cell_clip)
    cells = layer.hidden.shape[1]

    def emit(plan: Plan, out: Buffer) -> None:
        sequence = plan.scratch((steps, batch, cells), x.dtype)
        with plan.inner():
            _unroll(plan, layer, transposed(plan, plan[x], *axes), sequence)
        copy(plan, sequence, out, lambda array: array.transpose(axes))

    warnings = unscaled((layer.hidden,), (output,))
    return Computation(Tensor((*x.shape[:2], cells), x.dtype), emit, *warnings)


def check_variant(inputs: dict[int, Tensor | None], activation: str) -> None:
    require(len(inputs) in (20, 24), f"it has {len(inputs)} inputs; give 24")
    found = [name for name, slots in _VARIANTS.items() if any(map(inputs.get, slots))]
    found += [] if inputs[1] else ["coupled gates"]
    found += [] if activation == "TANH" else [f"the activation {activation}"]
    if found:
        raise UnsupportedError(
            f"TFLite Micro has no LSTM with {' or '.join(found)}; export a plain LSTM"
        )
    for slot in (*range(1, 9), *range(12, 16), 18, 19):
        require(inputs[slot], f"input {slot} is missing; give every weight, bias and state")


def _layer(inputs: dict[int, Any], batch: int, cell_clip: float) -> _Layer:
    x, hidden, cell = inputs[0], inputs[18], inputs[19]
    quantization("the hidden state", hidden, x.dtype.name)
    cell_scale, _ = quantization("the cell state", cell, "int16")
    require(2**-40 <= cell_scale <= 1, f"the cell state has scale {cell_scale:g}; give 2^-40 to 1")
    check_rank("the hidden state", hidden, "batch, cells")
    cells = hidden.shape[1]
    for state in (hidden, cell):
        require(
            state.is_state and state.size == batch * cells and hidden is not cell,
            f"a state has shape {state.shape}; give two variable tensors of {(batch, cells)}",
        )

    def dense(source: Tensor, slot: int, bias: Tensor | None) -> _Dense:
        quantization(f"input {slot}", inputs[slot], "int8")
        check_shape(f"input {slot}", inputs[slot], (cells, source.shape[-1]), "a row per cell")
        if bias is None:
            return _Dense(source, inputs[slot], None)
        check_type("a bias", bias, "int32", *(["int64"] if x.dtype == np.int16 else []))
        check_shape("a bias", bias, (cells,), "one value per cell")
        values = integers("a bias", bias)
        check_range("a bias", values, -(2**46), 2**46)
        return _Dense(source, inputs[slot], values)

    from_x = [dense(x, 1 + gate, inputs[12 + gate]) for gate in range(4)]
    from_hidden = [dense(hidden, 5 + gate, None) for gate in range(4)]
    high = int(min(cell_clip / cell_scale, _HIGH)) if cell_clip > 0 else _HIGH
    low = -high if cell_clip > 0 else _LOW
    return _Layer(from_x, from_hidden, hidden, cell, cell_scale, low, high)


def _unroll(plan: Plan, layer: _Layer, x: Operand, out: Buffer) -> None:
    method = (_Real if plan.rules.method == "real" else _FixedPoint)(plan, layer)
    hidden, cell = plan[layer.hidden], plan[layer.cell]
    ahead = [
        method.sums(dense, dense.product(plan, x)).reshape(out.shape) for dense in layer.from_x
    ]
    # Made once, so that every step shares the packed weights.
    recurrent = [dense.product(plan, hidden) for dense in layer.from_hidden]
    for time in range(out.shape[0]):
        with plan.scope():
            behind = map(method.sums, layer.from_hidden, recurrent)
            gates = [method.gate(g, ahead[g][time], sums) for g, sums in enumerate(behind)]
            method.update(gates, cell, hidden)
            copy(plan, hidden, out[time])


@cache
def _gate_table(is_tanh: bool) -> Array:
    return (lookup_tables.tanh_q15 if is_tanh else lookup_tables.sigmoid_q15)(
        3 * lookup_tables.every_value(np.int16)
    )


class _Method:
    def __init__(self, plan: Plan, layer: _Layer) -> None:
        self.plan, self.layer = plan, layer

    def joined(self, left: Any, right: Any, join: Any, stage: Any, dtype: Any) -> Buffer:
        out = self.plan.scratch(left[0].shape, dtype)
        self.plan.combine(left, right, join, stage, out)
        return out


class _FixedPoint(_Method):
    """Gates enter in Q3.12 and leave in Q0.15."""

    def __init__(self, plan: Plan, layer: _Layer) -> None:
        super().__init__(plan, layer)
        scales = (Scale(2**-15), Scale(2**-30, divisor=layer.cell_scale))
        self.to_kept, self.to_added, self.to_hidden = (
            rescale_stage(plan, to, np.int32)
            for to in (*(Rescale.to(np.int16, scale) for scale in scales), layer.to_hidden(2**-30))
        )
        shift, cells = (
            12 + round(math.log2(layer.cell_scale)),
            3 * lookup_tables.every_value(np.int16),
        )
        self.tanh = lookup_tables.tanh_q15(
            cells << shift if shift > 0 else shift_right_ties_up(cells, -shift)
        )

    def sums(self, dense: _Dense, product: Convolution) -> Buffer:
        plan, scale = self.plan, replace(dense.scale, divisor=2**-12)
        out, to = plan.scratch(product.shape, np.int16), Rescale.to(np.int16, scale)
        if product.wide:
            totals = plan.scratch(product.shape, np.int64)
            accumulate(plan, product, None, totals)
            rescale(plan, totals, to, out, rules=plan.rules.for_wide_sums())
        else:
            accumulate(plan, product, to, out)
        return out

    def gate(self, gate: int, ahead: Buffer, behind: Buffer) -> Buffer:
        stage = (Clamp(_LOW, _HIGH), Lookup(_gate_table(_GATES[gate] == "cell"), _LOW))
        return self.joined((ahead, _WIDEN), (behind, _WIDEN), Add(), stage, np.int16)

    def update(self, gates: list[Buffer], cell: Buffer, hidden: Buffer) -> None:
        input_gate, forget_gate, cell_gate, output_gate = ((gate, _WIDEN) for gate in gates)
        kept = self.joined(forget_gate, (cell, _WIDEN), Multiply(), self.to_kept, np.int16)
        added = self.joined(input_gate, cell_gate, Multiply(), self.to_added, np.int16)
        clip = (Clamp(self.layer.low, self.layer.high),)
        self.plan.combine((kept, _WIDEN), (added, _WIDEN), Add(), clip, cell)
        activated = (cell, (Lookup(self.tanh, _LOW), *_WIDEN))
        self.plan.combine(activated, output_gate, Multiply(), self.to_hidden, hidden)


class _Real(_Method):
    """In float64. Only the two states are rounded, once in each step."""

    def sums(self, _dense: _Dense, product: Convolution) -> Buffer:
        out = self.plan.scratch(product.shape, np.int64)
        accumulate(self.plan, product, None, out)
        return out

    def gate(self, gate: int, ahead: Buffer, behind: Buffer) -> Buffer:
        left, right = (
            (sums, (Dequantize(np.int64(0), float(side[gate].scale.real)),))
            for sums, side in ((ahead, self.layer.from_x), (behind, self.layer.from_hidden))
        )
        activation = SigmoidOrTanh(2.0 if _GATES[gate] == "cell" else 1.0)
        return self.joined(left, right, Add(), (activation,), np.float64)

    def update(self, gates: list[Buffer], cell: Buffer, hidden: Buffer) -> None:
        plan, layer = self.plan, self.layer
        input_gate, forget_gate, cell_gate, output_gate = ((gate, ()) for gate in gates)
        real = Dequantize(np.int64(0), layer.cell_scale)
        kept = self.joined(forget_gate, (cell, (real,)), Multiply(), (), np.float64)
        added = self.joined(input_gate, cell_gate, Multiply(), (), np.float64)
        to_cell, to_hidden = (
            rescale_stage(plan, to, np.float64)
            for to in (
                Rescale(Scale(divisor=layer.cell_scale), 0, layer.low, layer.high),
                layer.to_hidden(1.0),
            )
        )
        plan.combine((kept, ()), (added, ()), Add(), to_cell, cell)
        plan.combine((cell, (real, SigmoidOrTanh(2.0))), output_gate, Multiply(), to_hidden, hidden)
