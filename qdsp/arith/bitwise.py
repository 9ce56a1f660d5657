"""Steps that combine two integers bit by bit."""

from typing import NamedTuple

from qdsp.arith.stage import step
from qdsp.simd.vector import Vec


@step
class And(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left & right


@step
class Or(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left | right


@step
class Xor(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left ^ right
