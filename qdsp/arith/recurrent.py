"""Steps of the recurrent layers."""

from typing import Any, NamedTuple

from qdsp.arith.stage import Position, step
from qdsp.arith.steps import count_lanes
from qdsp.arith.vector import Vec, exp


@step
class Squash(NamedTuple):
    """On floats, an S-curve from 1 - height to 1: the sigmoid for height 1, and tanh for 2."""

    height: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return self.height / (1.0 + exp((0.0 - x) * self.height)) + (1.0 - self.height)


@step
class CountOutside(NamedTuple):
    low: int
    high: int
    tally: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        count_lanes(self.tally, at, (x < self.low) | (x > self.high))
        return x
