"""A convolution or matrix product, and the range that its sums can reach."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qdsp.native.arguments import Operand
from qdsp.planner.windows import Window
from qdsp.registry import Rules
from qdsp.tensor import Array, Shape


@dataclass(frozen=True, eq=False)
class Convolution:
    """bias[o] + the sum of (x - x_zero_point) * (weight[o] - weight_zero_point) over each window.

    `x` is [batch, height, width, channel] and `weight` is [output, height, width, input]. With
    fewer inputs than channels, the outputs form groups that each read their own channels.
    """

    x: Operand
    x_zero_point: int
    weight: Operand
    weight_zero_point: int
    # None, or one value per output. Only in a float sum may it be a Buffer.
    bias: Any
    window: Window
    # Whether the accumulator has 64 bits, so that leaving 32 is no overflow.
    wide: bool = False
    # Whether a float32 sum takes its taps channel by channel, and not pixel by pixel.
    channel_major: bool = False
    # Whether a float weight's values are stored as [height, width, input, output].
    outputs_last: bool = False
    # A cache of what is derived from the weight alone, which other plans may share.
    memo: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def linear(
        cls, x: Operand, x_zero: int, weight: Operand, weight_zero: int, bias: Any, **more: Any
    ) -> "Convolution":
        """The matrix product of x[..., K] and weight[N, K], as a 1x1 convolution."""
        rows, (outputs, depth) = math.prod(x.shape[:-1]), weight.shape
        x, weight = x.reshape((1, rows, 1, depth)), weight.reshape((outputs, 1, 1, depth))
        return cls(x, x_zero, weight, weight_zero, bias, Window((rows, 1)), **more)

    @property
    def outputs(self) -> int:
        return self.weight.shape[0]

    @property
    def shape(self) -> Shape:
        return (self.x.shape[0], *self.window.out, self.outputs)

    @property
    def depth(self) -> int:
        """The number of products in each sum."""
        return math.prod(self.weight.shape[1:])

    @property
    def groups(self) -> int:
        return self.x.shape[3] // self.weight.shape[3] if self.depth else 1

    @cached_property
    def biases(self) -> Array:
        bias = np.zeros(self.outputs) if self.bias is None else self.bias
        return bias.astype(np.int64)

    @property
    def weight_totals(self) -> Array:
        """The sum of each output's stored weights, which are constant."""
        if "totals" not in self.memo:
            rows = np.asarray(self.weight).reshape(self.outputs, self.depth)
            self.memo["totals"] = rows.sum(1, dtype=np.int64)
        return self.memo["totals"]

    def accumulator_bits(self, rules: Rules) -> int:
        """A target with guard bits has one accumulator for all sums."""
        return 64 if self.wide and rules.accumulator_bits == 32 else rules.accumulator_bits

    def fits(self, limit: int) -> bool:
        """Whether every partial sum, with or without the bias, lies in -limit - 1 .. limit."""

        def inside(low: Any, high: Any) -> bool:
            lowest, highest = low + np.minimum(self.biases, 0), high + np.maximum(self.biases, 0)
            return bool(lowest.min() >= -limit - 1 and highest.max() <= limit)

        return inside(*self._range_of_types()) or inside(*self.dot_range())

    def dot_range(self) -> tuple[Any, Any]:
        """The least and greatest dot product of each output. With constant weights and a window
        that lies inside the image, some input reaches each."""
        if not isinstance(self.weight, np.ndarray):
            return self._range_of_types()
        key = ("signed sums", self.weight_zero_point)
        if key not in self.memo:
            rows = self.weight.reshape(self.outputs, self.depth)
            shift = self.weight_zero_point * self.depth
            above = np.maximum(rows, self.weight_zero_point).sum(1, dtype=np.int64) - shift
            self.memo[key] = above, self.weight_totals - shift - above
        positive, negative = self.memo[key]
        least, most = _centered_range(self.x, self.x_zero_point)
        return positive * least + negative * most, positive * most + negative * least

    def _range_of_types(self) -> tuple[int, int]:
        corners = [
            x * weight * self.depth
            for x in _centered_range(self.x, self.x_zero_point)
            for weight in _centered_range(self.weight, self.weight_zero_point)
        ]
        return min(corners), max(corners)


def _centered_range(operand: Operand, zero_point: int) -> tuple[int, int]:
    limits = np.iinfo(operand.dtype)
    return int(limits.min) - zero_point, int(limits.max) - zero_point
