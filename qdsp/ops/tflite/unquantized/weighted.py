"""The float32 sums of CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED."""

from qdsp.arith.stage import PerChannel, Stage
from qdsp.arith.steps import Add, Offset
from qdsp.errors import require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.tflite.unquantized.common import Activation, check_floats
from qdsp.planner.accumulate import sums
from qdsp.planner.convolution import Convolution
from qdsp.planner.expressions import expanded, working
from qdsp.planner.layout import transposed
from qdsp.planner.plan import Computation, Plan
from qdsp.planner.windows import Window
from qdsp.tensor import Shape, Tensor


def biased_sums(
    plan: Plan, product: Convolution, bias: Operand | None, stage: Stage, out: Buffer
) -> None:
    """out = stage(product + bias). Each sum runs in order from 0, and the bias comes last."""
    dtype = product.x.dtype
    if not isinstance(bias, Buffer):
        offset = Offset(PerChannel(0 if bias is None else bias, dtype))
        sums(plan, product, dtype, (offset, *stage), out)
        return
    totals = plan.scratch(product.shape, dtype)
    sums(plan, product, dtype, (), totals)
    plan.combine((totals, ()), (expanded(plan, bias.ravel(), totals.shape), ()), Add(), stage, out)


def check_bias(bias: Tensor | None, outputs: int) -> None:
    if bias is not None:
        require(bias.size == outputs, f"bias has shape {bias.shape}; give {outputs} values")


class FloatLayer:
    """Checked operands. `axis` is that of the outputs in `filter`."""

    def __init__(
        self, x: Tensor, filter: Tensor, bias: Tensor | None, activation: str, axis: int
    ) -> None:
        check_floats(input=x, filter=filter, bias=bias)
        check_bias(bias, filter.shape[axis])
        self.x, self.filter, self.bias = x, filter, bias
        self.activation, self.axis = Activation(activation), axis

    def computation(self, shape: Shape, image: Shape, window: Window) -> Computation:
        """`image` is the input's shape as the window sees it."""

        def emit(plan: Plan, out: Buffer) -> None:
            weight = working(plan, self.filter)
            if self.axis:
                weight = transposed(plan, weight, 3, 1, 2, 0)
            weight = weight.reshape((shape[-1], *window.kernel, weight.shape[-1]))
            product = Convolution(working(plan, self.x).reshape(image), 0, weight, 0, None, window)
            bias = working(plan, self.bias) if self.bias else None
            biased_sums(plan, product, bias, (self.activation.step(plan),), out)

        return Computation(Tensor(shape, self.x.dtype), emit)
