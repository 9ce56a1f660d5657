"""A copy of an image that holds every cell which a window reaches, padding included."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qdsp.native.arguments import Buffer, Operand
from qdsp.planner import layout
from qdsp.planner.expressions import check_size
from qdsp.planner.plan import Plan
from qdsp.planner.windows import Pair, Window
from qdsp.tensor import Array, Shape


@dataclass(frozen=True)
class Canvas:
    """`image` is [batch, height, width, channel]. Where `window.before` is negative, it is cropped.

    Its cells lie `spacing` apart, with padding between them. That turns a transposed convolution
    into an ordinary one.
    """

    image: Shape
    window: Window
    spacing: Pair = (1, 1)

    def __post_init__(self) -> None:
        check_size(self.shape, np.uint8)
        self.unpadded.check_size(self.shape)

    @property
    def unpadded(self) -> Window:
        """The window as it moves over the canvas."""
        return replace(self.window, before=(0, 0))

    @property
    def shape(self) -> Shape:
        height, width = (self.unpadded.padded(axis, 0) for axis in (0, 1))
        return (self.image[0], height, width, self.image[3])

    def draw(self, plan: Plan, x: Operand, padding: Any) -> Buffer:
        """`padding` is a number, or an operand with one value per batch item."""
        canvas = plan.scratch(self.shape, x.dtype)
        values = padding if isinstance(padding, Buffer) else np.asarray(padding, x.dtype)
        values = values.reshape((values.size, 1, 1, 1))
        layout.copy(plan, values, canvas, lambda array: np.broadcast_to(array, self.shape))
        (rows, at_rows), (columns, at_columns) = self._visible(0), self._visible(1)
        x, part, place = (
            x.reshape(self.image),
            np.s_[:, rows, columns],
            np.s_[:, at_rows, at_columns],
        )
        layout.copy(plan, x, canvas, lambda array: array[part], lambda array: array[place])
        return canvas

    def patches(self, plan: Plan, x: Operand, padding: Any, order: Shape) -> Any:
        """im2col: [batch, out row, out column, channel, tap row, tap column], axes in `order`."""
        (down, across), gaps = self.window.stride, self.window.dilation
        spans = [gap * (taps - 1) + 1 for gap, taps in zip(gaps, self.window.kernel, strict=True)]

        def view(array: Array) -> Array:
            cells = sliding_window_view(array, spans, (1, 2))
            return cells[:, ::down, ::across, :, :: gaps[0], :: gaps[1]].transpose(order)

        return layout.rearranged(plan, self.draw(plan, x, padding), view)

    def _visible(self, axis: int) -> tuple[slice, slice]:
        """Along one axis: the cells of the image that fall on the canvas, and where they do."""
        offset, step = self.window.before[axis], self.spacing[axis]
        first = max(0, -(offset // step))
        end = max(first, min(self.image[1 + axis], -((offset - self.shape[1 + axis]) // step)))
        return slice(first, end), slice(offset + first * step, offset + end * step, step)
