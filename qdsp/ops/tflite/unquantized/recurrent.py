"""float32 UNIDIRECTIONAL_SEQUENCE_LSTM and SVDF."""

from typing import Any

import numpy as np

from qdsp.arith.float_math import Limit, Tanh
from qdsp.arith.stage import Stage
from qdsp.arith.steps import Add, Multiply
from qdsp.arith.tflite_float import Logistic
from qdsp.errors import require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import check_rank, check_shape
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.lstm import check_variant
from qdsp.ops.tflite.svdf import svdf_sizes
from qdsp.ops.tflite.unquantized.common import Activation, check_floats
from qdsp.ops.tflite.unquantized.weighted import biased_sums, check_bias
from qdsp.planner.control_flow import each_row
from qdsp.planner.convolution import Convolution
from qdsp.planner.expressions import as_rows, converted, folded, joined, mapped, working
from qdsp.planner.layout import along, copy, fill, transposed
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor

# The positions of an LSTM's inputs. The gates are input, forget, cell and output.
_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19


def _dense(plan: Plan, x: Operand, weight: Operand, bias: Operand | None = None) -> Buffer:
    out = plan.scratch((*x.shape[:-1], weight.shape[0]), x.dtype)
    product = Convolution.linear(x, 0, weight, 0, None)
    biased_sums(plan, product, bias, (), out)
    return out


def _stacked(plan: Plan, tensors: list[Tensor]) -> Any:
    """One tensor after another along the first axis, so that one product serves all gates."""
    parts = [working(plan, tensor) for tensor in tensors]
    computed = next((part for part in parts if isinstance(part, Buffer)), parts[0])
    stack = plan.derived(computed, (len(parts), *computed.shape), computed.dtype)
    for number, part in enumerate(parts):
        copy(plan, part, stack, into=along(0, number))
    return stack.reshape((len(parts) * computed.shape[0], *computed.shape[1:]))


def _check_lstm(inputs: dict[int, Any], batch: int) -> int:
    """Returns the number of cells."""
    check_floats(**{f"input {slot}": tensor for slot, tensor in inputs.items()})
    check_rank("input 1", inputs[1], "cells, features")
    cells, features = inputs[1].shape[0], inputs[0].shape[2]
    shapes = {_WEIGHTS: (cells, features), _RECURRENT_WEIGHTS: (cells, cells), _BIASES: (cells,)}
    for slots, shape in shapes.items():
        for slot in slots:
            check_shape(f"input {slot}", inputs[slot], shape, "a row per cell")
    hidden, cell = inputs[_HIDDEN], inputs[_CELL]
    require(
        hidden is not cell and all(t.is_state and t.size == batch * cells for t in (hidden, cell)),
        f"the states are {hidden.shape} and {cell.shape}; give two variables of {(batch, cells)}",
    )
    return cells


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", runtime="tflite", form="float32")
def lstm(
    x: Data, *rest: Data | None, fused_activation_function: str, cell_clip: float, time_major: bool
) -> Computation:
    check_rank("x", x, "time, batch, features" if time_major else "batch, time, features")
    axes = (0, 1, 2) if time_major else (1, 0, 2)
    steps, batch, _ = (x.shape[axis] for axis in axes)
    inputs: dict[int, Any] = dict(enumerate((x, *rest)))
    check_variant(inputs, fused_activation_function)
    cells = _check_lstm(inputs, batch)
    clip = (Limit(-cell_clip, cell_clip),) if cell_clip > 0 else ()

    def emit(plan: Plan, out: Buffer) -> None:
        weights, recurrent, biases = (
            _stacked(plan, [inputs[slot] for slot in slots])
            for slots in (_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES)
        )
        hidden, cell = (plan[inputs[slot]].reshape((batch, cells)) for slot in (_HIDDEN, _CELL))
        ahead = _dense(plan, transposed(plan, working(plan, x), *axes), weights, biases)
        sequence = plan.scratch((steps, batch, cells), np.float32)
        with each_row(plan, (ahead,), sequence) as (from_x, result):
            from_hidden = _dense(plan, converted(plan, hidden, from_x.dtype), recurrent)
            totals = joined(plan, from_x, Add(), from_hidden).reshape((batch, 4, cells))
            _lstm_step(plan, transposed(plan, totals, 1, 0, 2), clip, cell, hidden)
            copy(plan, hidden, result)
        copy(plan, sequence, out, lambda array: array.transpose(axes))

    return Computation(Tensor((*x.shape[:2], cells), x.dtype), emit)


def _lstm_step(plan: Plan, gates: Buffer, clip: Stage, cell: Buffer, hidden: Buffer) -> None:
    sigmoid, tanh = (Logistic(),), (Tanh(),)
    added, kept = (plan.scratch(cell.shape, gates.dtype) for _ in range(2))
    before = converted(plan, cell, gates.dtype)
    plan.combine((gates[0], sigmoid), (gates[2], tanh), Multiply(), (), added)
    plan.combine((gates[1], sigmoid), (before, ()), Multiply(), (), kept)
    plan.combine((kept, ()), (added, ()), Add(), clip, cell)
    after = converted(plan, cell, gates.dtype)
    plan.combine((gates[3], sigmoid), (after, tanh), Multiply(), (), hidden)


@operator("SVDF", runtime="tflite", form="float32")
def svdf(
    x: Data,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None,
    state: Data,
    *,
    rank: int,
    fused_activation_function: str,
) -> Computation:
    weights = {"feature_weights": feature_weights, "time_weights": time_weights}
    check_floats(x=x, **weights, bias=bias, state=state)
    batch, units, memory = svdf_sizes(x, feature_weights, time_weights, state, rank)
    check_bias(bias, units)
    activation = Activation(fused_activation_function)

    def emit(plan: Plan, out: Buffer) -> None:
        history = plan[state].reshape((batch, units, rank, memory))
        features = _dense(plan, working(plan, x), working(plan, feature_weights))
        newest = converted(plan, features, np.float32).reshape(history.shape[:3])
        copy(plan, history.ravel()[1:], history.ravel()[:-1])
        copy(plan, newest, history, into=along(3, -1))
        taps = working(plan, time_weights).reshape(history.shape[1:])
        products = joined(plan, converted(plan, history, taps.dtype), Multiply(), taps)
        filters = folded(plan, as_rows(plan, products, (3,)), Add(), 0)
        # Each unit's sum starts at its bias, and then takes its filters in order.
        terms = plan.scratch((1 + rank, batch, units), taps.dtype)
        if bias is None:
            fill(plan, terms[0], 0)
        else:
            biases = working(plan, bias).ravel()
            copy(plan, biases, terms[0], lambda array: np.broadcast_to(array, (batch, units)))
        copy(plan, filters.reshape(history.shape[:3]), terms[1:], lambda a: np.moveaxis(a, 2, 0))
        totals = folded(plan, as_rows(plan, terms, (0,)), Add(), 0)
        mapped(plan, totals, (activation.step(plan),), out)

    return Computation(Tensor((batch, units), x.dtype), emit)
