"""PyTorch's window arguments: symmetric padding, and lists that run (height, width)."""

from qdsp.errors import require
from qdsp.ops.checks import check_range
from qdsp.ops.definition import Ints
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
