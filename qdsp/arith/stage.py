"""How a kernel takes its arithmetic as a parameter.

A *step* is a NamedTuple of numbers and arrays with a method `apply(self, x, at)` from one
vector to the next. A *stage* is a tuple of steps. Numba specialises a kernel on the steps'
classes, so the kernel is written once and each stage is inlined into it.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import njit, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.simd.ir import repeat
from qdsp.simd.jit import INLINE
from qdsp.simd.memory import span
from qdsp.simd.vector import LANES, Vector

Stage = tuple[Any, ...]
Class = TypeVar("Class")


def step(cls: Class) -> Class:
    """Class decorator: compile the `apply` method of a NamedTuple."""
    cls.compiled = njit(**INLINE)(cls.apply)  # type: ignore[attr-defined]
    return cls


@intrinsic
def apply(typing: Any, stage: Any, value: Any, other: Any) -> Any:
    """Run each step in turn. `other` is a Position, or a second operand."""
    calls, result = [], value
    for kind in stage:
        function = typeof(kind.instance_class.compiled)
        calls.append((function, function.get_call_type(typing, (kind, result, other), {})))
        result = calls[-1][1].return_type

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        current = args[1]
        for fields, call in zip(cgutils.unpack_tuple(builder, args[0]), calls, strict=True):
            current = context.get_function(*call)(builder, (fields, current, args[2]))
        return current

    return result(stage, value, other), emit


class Position(NamedTuple):
    """Where a vector lies: its first lane's channel, and the values left from that lane on."""

    channel: int
    remaining: int


class PerChannel:
    """A step's field with one value, or one per channel. `per_channel` reads it."""

    def __init__(self, values: Any, dtype: Any) -> None:
        self.values = np.asarray(values).astype(dtype).ravel()


@intrinsic
def per_channel(_typing: Any, field: Any, at: Any) -> Any:
    """The vector of a PerChannel field at a Position."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not isinstance(field, types.Array):
            return repeat(builder, args[0], LANES)
        channel = builder.extract_value(args[1], 0)
        return builder.load(span(context, builder, field, args[0], channel, LANES), align=1)

    return Vector(getattr(field, "dtype", field))(field, at), emit


class Pipeline(NamedTuple):
    """A stage ready for a kernel: lane i of a flat array belongs to channel i % channels."""

    stage: Stage
    channels: int


def spread(stage: Stage) -> Pipeline:
    """Turn each PerChannel field into an array from which a vector can be loaded at any channel.

    The first channels are repeated after the last. With one channel the field becomes a number,
    which stays in a register.
    """
    counts = {f.values.size for fields in stage for f in fields if isinstance(f, PerChannel)}
    (channels,) = counts - {1} or {1}
    cycle = np.arange(channels + LANES) if channels > 1 else 0

    def expand(field: Any) -> Any:
        return field.values[cycle % field.values.size] if isinstance(field, PerChannel) else field

    return Pipeline(tuple(type(fields)(*map(expand, fields)) for fields in stage), channels)
