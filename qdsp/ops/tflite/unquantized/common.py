"""What the unquantized operators share: type checks, fused activations and broadcasting."""

from typing import Any

import numpy as np

from qdsp.arith.float_math import Limit, Tanh
from qdsp.arith.stage import Stage
from qdsp.errors import UnsupportedError
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import broadcast_shape, either
from qdsp.planner.expressions import lanes, result, working
from qdsp.planner.layout import broadcast
from qdsp.planner.multipliers import ACTIVATION_RANGES
from qdsp.planner.plan import Computation, Plan
from qdsp.tensor import Shape, Tensor


def check_kernel(types: tuple[str, ...], **tensors: Tensor | None) -> None:
    """Refuse a tensor of a type for which TFLite Micro has no kernel."""
    for name, tensor in tensors.items():
        if tensor is not None and tensor.dtype.name not in types:
            raise UnsupportedError(
                f"{name} has type {tensor.dtype}, for which TFLite Micro has no kernel; convert "
                f"the model so that it is {either(types)}"
            )


def check_floats(**tensors: Tensor | None) -> None:
    """For a layer with weights, where 8-bit constants are the mark of a hybrid model."""
    for name, tensor in tensors.items():
        if tensor is not None and tensor.value is not None and tensor.dtype.itemsize == 1:
            raise UnsupportedError(
                f"{name} has type {tensor.dtype} in a float32 layer, and TFLite Micro does not run "
                "hybrid (dynamic range) models; convert with a representative dataset, or "
                "without optimizations"
            )
    check_kernel(("float32",), **tensors)


def declared(output: Tensor, shape: Shape, dtype: Any) -> Tensor:
    """A result of `shape`, with any axes of length 1 where the file's `output` has them.

    TFLite Micro never resizes a tensor, and converters are careless with such axes.
    """
    same = [size for size in shape if size != 1] == [size for size in output.shape if size != 1]
    return result(output.shape if same else shape, dtype)


class Activation:
    """A fused activation. Even NONE is a clamp, which makes an infinity finite."""

    def __init__(self, name: str, dtype: Any = np.float32) -> None:
        self._name, self._dtype = name, np.dtype(dtype)
        if name not in ACTIVATION_RANGES and (name, self._dtype) != ("TANH", np.float32):
            raise UnsupportedError(f"the fused activation is {name}; make it a layer of its own")

    def step(self, plan: Plan) -> Any:
        name = "NONE" if "fused_activation_function" in plan.rules.ignored else self._name
        if name == "TANH":
            return Tanh()
        info = np.finfo(self._dtype) if self._dtype.kind == "f" else np.iinfo(self._dtype)
        return Limit(*np.clip(ACTIVATION_RANGES[name], info.min, info.max).astype(self._dtype))


def broadcast_pair(plan: Plan, a: Tensor, b: Tensor) -> list[Operand]:
    """Both operands at the shape of their result, in the type that the target computes in."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    return [lanes(broadcast(plan, working(plan, tensor), shape)) for tensor in (a, b)]


def pair_result(a: Tensor, b: Tensor, output: Tensor, dtype: Any) -> Tensor:
    return declared(output, broadcast_shape(input1=a, input2=b), dtype)


def pairwise(
    a: Tensor, b: Tensor, join: Any, stage: Stage, output: Tensor, fused: Activation | None = None
) -> Computation:
    """fused(stage(join(a, b))), with broadcasting. Both have the type of `output`."""
    check_kernel((output.dtype.name,), input1=a, input2=b)

    def emit(plan: Plan, out: Buffer) -> None:
        left, right = broadcast_pair(plan, a, b)
        last = (*stage, fused.step(plan)) if fused else stage
        plan.combine((left, ()), (right, ()), join, last, lanes(out))

    return Computation(pair_result(a, b, output, output.dtype), emit)
