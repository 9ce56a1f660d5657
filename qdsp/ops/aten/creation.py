"""Operators that make a tensor from numbers. Its type is the one that the file states."""

import math
from typing import Any

import numpy as np

from qdsp.errors import require
from qdsp.ops.checks import check_type
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.planner import layout
from qdsp.planner.expressions import NUMBERS, mapped, result, scalar
from qdsp.tensor import Shape, Tensor


def _filled(shape: Shape, value: Any, output: Tensor) -> Computation:
    filler = scalar("fill_value", value, output.dtype)
    return Computation(
        result(shape, output.dtype), lambda plan, out: layout.fill(plan, out, filler)
    )


@operator("aten::full", moves_only=True)
def _full(size: Ints, fill_value: Any, *, output: Tensor) -> Computation:
    return _filled(size, fill_value, output)


@operator("aten::full_like", moves_only=True)
def _full_like(input: Data, fill_value: Any, memory_format: Any, *, output: Tensor) -> Computation:
    return _filled(input.shape, fill_value, output)


@operator("aten::scalar_tensor", moves_only=True)
def _scalar_tensor(fill_value: Any, *, output: Tensor) -> Computation:
    return _filled((), fill_value, output)


@operator("aten::arange", moves_only=True)
def _arange(start: float, end: float | None, step: float = 1, *, output: Tensor) -> Computation:
    check_type("its output", output, *NUMBERS)
    first, last = (0.0, start) if end is None else (start, end)
    require(
        step and math.isfinite(step) and 0 <= (last - first) / step < math.inf,
        f"step is {step}; give one that leads from {first} to {last}",
    )
    for name, value in (("start", first), ("end", last - math.copysign(1, step))):
        scalar(name, value if first != last else 0, output.dtype)
    steps = result((math.ceil((last - first) / step),), output.dtype)
    return Computation(
        steps, lambda plan, out: mapped(plan, first + np.arange(steps.size) * step, (), out)
    )
