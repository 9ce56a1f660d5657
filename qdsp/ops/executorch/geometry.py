"""PyTorch's window arguments: symmetric padding, and lists that run (height, width)."""

from typing import Any

import numpy as np

from qdsp.errors import UnsupportedError, require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import check_range
from qdsp.ops.definition import Ints
from qdsp.planner.canvas import Canvas
from qdsp.planner.layout import rearranged
from qdsp.planner.plan import Plan
from qdsp.planner.windows import Pair, Window
from qdsp.tensor import Shape

_LARGEST = 2**24


def pair(name: str, values: Ints, least: int) -> Pair:
    """One value stands for both axes."""
    require(len(values) in (1, 2), f"{name} is {list(values)}; give one value, or two")
    for value in values:
        check_range(name, value, least, _LARGEST)
    return values[0], values[-1]


def window_over(
    image: Shape, kernel: Pair, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool = False
) -> Window:
    """The checked window over an image of shape [batch, height, width, channel]."""
    steps, pads = pair("stride", stride, 1), pair("padding", padding, 0)
    gaps = pair("dilation", dilation, 1)

    def positions(axis: int) -> int:
        size, step = image[1 + axis] + pads[axis], steps[axis]
        reach = gaps[axis] * (kernel[axis] - 1) + 1
        room = size + pads[axis] - reach + (step - 1 if ceil_mode else 0)
        require(
            room >= 0,
            f"the kernel spans {reach} values, and the padded input has {size + pads[axis]}; "
            "give a larger input or more padding",
        )
        count = room // step + 1
        return count - 1 if ceil_mode and (count - 1) * step >= size else count

    window = Window((positions(0), positions(1)), kernel, steps, gaps, pads)
    window.check_size(image)
    return window


def along_width(name: str, values: Ints, neutral: int = 1) -> Ints:
    """The list of a 2-D operator, for a 1-D one, which uses only the last entry."""
    require(len(values) in (1, 2), f"{name} is {list(values)}; give one value")
    return neutral, values[-1]


def as_image(shape: Shape, channel_last: bool) -> Shape:
    """[batch, height, width, channel] for a tensor of rank 4, or of rank 3 with a height of 1."""
    batch, *space = shape
    channels = space.pop(-1 if channel_last else 0)
    return (batch, *(1, *space)[-2:], channels)


def channels_last(plan: Plan, x: Operand, channel_last: bool) -> Any:
    """`x` in the shape that `as_image` gives."""
    moved = x if channel_last else rearranged(plan, x, lambda array: np.moveaxis(array, 1, -1))
    return moved.reshape(as_image(x.shape, channel_last))


def transposed_canvas(
    image: Shape, kernel: Pair, stride: Ints, padding: Ints, dilation: Ints, output_padding: Ints
) -> Canvas:
    """Where an ordinary convolution, with its taps reversed, gives the transposed one."""
    steps, pads = pair("stride", stride, 1), pair("padding", padding, 0)
    gaps, extra = pair("dilation", dilation, 1), pair("output_padding", output_padding, 0)
    top, left = (gaps[k] * (kernel[k] - 1) - pads[k] for k in (0, 1))
    height, width = (
        (image[1 + k] - 1) * steps[k] + before - pads[k] + extra[k] + 1
        for k, before in enumerate((top, left))
    )
    require(height > 0 and width > 0, f"padding is {list(padding)}; give less, to leave an output")
    return Canvas(image, Window((height, width), kernel, (1, 1), gaps, (top, left)), steps)


class TransposedGeometry:
    """The checked shapes of a transposed convolution in 1-D or 2-D.

    The weight is as Cadence's exporter leaves it: [O / groups, C, KH, KW] with its taps reversed,
    or with C last.
    """

    def __init__(
        self,
        input: Shape,
        weight: Shape,
        stride: Ints,
        padding: Ints,
        dilation: Ints,
        output_padding: Ints,
        groups: int,
        channel_last: bool,
    ) -> None:
        if len(input) not in (3, 4):
            raise UnsupportedError(f"input has shape {input}; use a 1-D or 2-D convolution")
        require(all(input), f"input has shape {input}; give one with no empty axis")
        image = as_image(input, channel_last)
        require(
            len(weight) == len(input)
            and all(weight)
            and as_image(weight, channel_last)[3] == image[3]
            and groups > 0
            and image[3] % groups == 0,
            f"weight has shape {weight}; give one for {image[3]} channels in {groups} groups",
        )
        if len(input) == 3:
            stride, dilation = along_width("stride", stride), along_width("dilation", dilation)
            padding = along_width("padding", padding, 0)
            output_padding = along_width("output_padding", output_padding, 0)
        _, height, width, _ = as_image(weight, channel_last)
        lists = (stride, padding, dilation, output_padding)
        self._canvas, self._groups = transposed_canvas(image, (height, width), *lists), groups
        self.channel_last, self.outputs = channel_last, weight[0] * groups
        space = self._canvas.window.out[4 - len(input) :]
        axes = (*space, self.outputs) if channel_last else (self.outputs, *space)
        self.shape = (image[0], *axes)

    def as_ordinary(
        self, plan: Plan, x: Operand, zero_point: int, weight: Operand
    ) -> tuple[Buffer, Any, Window]:
        """The input, weight and window of the ordinary Convolution that has the same sums."""
        weight = channels_last(plan, weight, self.channel_last)
        *leading, channels = weight.shape
        by_group = weight.reshape((*leading, self._groups, channels // self._groups))
        weight = rearranged(plan, by_group, lambda array: np.moveaxis(array, 3, 0))
        canvas = self._canvas.draw(plan, channels_last(plan, x, self.channel_last), zero_point)
        return canvas, weight.reshape((self.outputs, *weight.shape[2:])), self._canvas.unpadded
