"""Steps for the plain PyTorch operators, in the lanes' own type.

The C library's functions are taken in float64 and rounded. Its float32 versions differ from one
library to the next in the last bit, and this is the value that they all aim at.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from qdsp.arith.emitting import call_llvm
from qdsp.arith.jit import INLINE
from qdsp.arith.stage import Position, step
from qdsp.arith.vector import LANES, Vec, cast, convert, copysign, sqrt, where


def _c_function(name: str) -> Any:
    """A function of the C library, from a tuple of vectors to one of the first's type."""

    def function(_typing: Any, vectors: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            operands = [
                convert(context, builder, builder.extract_value(args[0], k), kind, types.float64)
                for k, kind in enumerate(vectors)
            ]
            result = operands[0]
            for lane in map(ir.IntType(32), range(LANES)):
                scalars = (builder.extract_element(operand, lane) for operand in operands)
                value = call_llvm(builder, name, ir.DoubleType(), *scalars)
                result = builder.insert_element(result, value, lane)
            return convert(context, builder, result, type(first)(types.float64), first.dtype)

        first = vectors[0]
        return first(vectors), emit

    return intrinsic(function)


_erf, _exp, _log, _pow, _tanh = map(_c_function, ("erf", "exp", "log", "pow", "tanh"))
_expm1, _log1p = map(_c_function, ("expm1", "log1p"))


@step
class Exp(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _exp((x,))


@step
class Log(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _log((x,))


@step
class LogOfOnePlus(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _log1p((x,))


@step
class Elu(NamedTuple):
    alpha: float
    scale: float
    input_scale: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        curve = _expm1((x * self.input_scale,)) * (self.alpha * self.scale)
        return where(x <= 0, curve, x * self.scale)


@step
class Tanh(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _tanh((x,))


@step
class Sigmoid(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return 1.0 / (1.0 + _exp((0.0 - x,)))


@njit(**INLINE)
def _gate(x: Vec, curve: Vec) -> Vec:
    gated = 0.5 * cast(x, np.float64) * (1.0 + cast(curve, np.float64))
    return where(x == -math.inf, 0.0, cast(gated, x))


@step
class Gelu(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _gate(x, _erf((cast(x, np.float64) * math.sqrt(0.5),)))


@step
class TanhGelu(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _gate(x, _tanh((math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)),)))


@step
class SquareRoot(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return sqrt(x)


@step
class Reciprocal(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return 1.0 / x


@step
class Magnitude(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return copysign(x, 1.0)


@step
class Leak(NamedTuple):
    slope: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return where(x >= 0, x, x * self.slope)


@step
class Limit(NamedTuple):
    """A clamp that keeps NaN. Where `low` is above `high`, `high` wins."""

    low: Any
    high: Any

    def apply(self, x: Vec, _at: Position) -> Vec:
        raised = where(x < self.low, self.low, x)
        return where(raised > self.high, self.high, raised)


@step
class IsNonzero(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return x != 0


# These join two operands.


@step
class Quotient(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left / right


@step
class Power(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return _pow((left, right))


@step
class Greatest(NamedTuple):
    """NaN if either is."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where((right > left) | (right != right), right, left)


@step
class Least(NamedTuple):
    """NaN if either is."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where((right < left) | (right != right), right, left)


@step
class Compare(NamedTuple):
    """Each field is the answer for that order of the operands."""

    less: bool
    equal: bool
    greater: bool
    unordered: bool

    def apply(self, left: Vec, right: Vec) -> Vec:
        answer = where(left == right, self.equal, cast(self.unordered, np.uint8))
        return where(left < right, self.less, where(left > right, self.greater, answer))
