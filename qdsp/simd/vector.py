"""A vector of 16 numbers for Numba. LLVM splits it into the registers that the CPU has.

Unlike Numba's scalars, a vector never widens: integers wrap in the lane's type, float32 stays
float32, and a scalar operand takes the type of the vector beside it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qdsp.simd.ir import call_llvm, join, repeat, split

LANES = 16

# This is for annotations, since a vector exists only inside compiled code.
Vec = Any


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector_of_{dtype}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def convert(context: Any, builder: Any, value: Any, source: Any, lane: Any) -> Any:
    """Emit `value`, a vector or a scalar, as a vector of `lane`."""
    if not isinstance(source, Vector):
        return repeat(builder, context.cast(builder, value, source, lane), LANES)
    result, old = ir.VectorType(context.get_value_type(lane), value.type.count), source.dtype
    if value.type == result:
        return value
    signed = getattr(old, "signed", False)
    widens = getattr(old, "bitwidth", 1) < lane.bitwidth
    if isinstance(old, types.Float) and isinstance(lane, types.Float):
        name = "fpext" if widens else "fptrunc"
    elif isinstance(old, types.Float):
        name = "fptosi"
    elif isinstance(lane, types.Float):
        name = "sitofp" if signed else "uitofp"
    else:
        name = ("sext" if signed else "zext") if widens else "trunc"
    return getattr(builder, name)(value, result)


def _lane_type(like: Any) -> Any:
    """The lane type that `np.int32`, `array.dtype`, an array, a vector or a scalar stands for."""
    return getattr(like, "dtype", None) or types.unliteral(like)


def _shared_lane(*operands: Any) -> Any:
    """The lane type of the vector operands, or None unless there is exactly one such type."""
    lanes = {operand.dtype for operand in operands if isinstance(operand, Vector)}
    usable = all(isinstance(o, Vector | types.Number | types.Boolean) for o in operands)
    return lanes.pop() if usable and len(lanes) == 1 else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lane = _shared_lane(*kinds)
    return [convert(context, builder, v, k, lane) for v, k in zip(values, kinds, strict=True)]


def _define_binary(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(function)
    def _type(_context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            lane = _shared_lane(left, right)
            return lane and Vector(result or lane)

        return typer

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = _shared_lane(*signature.args)
        return emit(builder, lane, *_operands(context, builder, signature.args, args))

    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, Vector, scalar)(lower)
        lower_builtin(function, scalar, Vector)(lower)
    lower_builtin(function, Vector, Vector)(lower)


def _instruction(integer: str, floating: str = "", unsigned: str = "") -> Callable[..., Any]:
    def emit(builder: Any, lane: Any, left: Any, right: Any) -> Any:
        if isinstance(lane, types.Float):
            return getattr(builder, floating)(left, right)
        name = integer if getattr(lane, "signed", True) else unsigned or integer
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, lane: Any, left: Any, right: Any) -> Any:
        if isinstance(lane, types.Float):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            signed = getattr(lane, "signed", False)
            compare = builder.icmp_signed if signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


# A shift count must be less than the lane's width. `/` is for floats; on integers it is C's.
for _name, _emit in {
    "add": _instruction("add", "fadd"),
    "sub": _instruction("sub", "fsub"),
    "mul": _instruction("mul", "fmul"),
    "truediv": _instruction("sdiv", "fdiv", "udiv"),
    "and": _instruction("and_"),
    "or": _instruction("or_"),
    "xor": _instruction("xor"),
    "lshift": _instruction("shl"),
    "rshift": _instruction("ashr", unsigned="lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define_binary(getattr(operator, _form), _emit)

for _name, _symbol in {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), types.boolean)


@intrinsic
def cast(_typing: Any, value: Any, like: Any) -> Any:
    """`value` as a vector with the type of `like`; a scalar fills every lane.

    Integers wrap. A float is truncated, and must be clamped to the integer type first.
    """
    lane = _lane_type(like)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return convert(context, builder, args[0], signature.args[0], lane)

    return Vector(lane)(value, like), emit


@intrinsic
def reinterpret(_typing: Any, vector: Any, like: Any) -> Any:
    """The same bits as another type of the same width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return Vector(_lane_type(like))(vector, like), emit


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Like np.where. At least one of the two values is a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    lane = _shared_lane(chosen, otherwise)
    return lane and (Vector(lane)(mask, chosen, otherwise), emit)


def _selector(symbol: str) -> Any:
    def select(_typing: Any, value: Any, limit: Any) -> Any:
        lane = _shared_lane(value, limit)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pair = _operands(context, builder, signature.args, args)
            return builder.select(_comparison(symbol)(builder, lane, *pair), *pair)

        return lane and (Vector(lane)(value, limit), emit)

    return intrinsic(select)


# Where either operand is NaN, these give the second.
minimum = _selector("<")
maximum = _selector(">")


def _float_call(name: str, kinds: tuple[Any, ...]) -> Any:
    lane = _shared_lane(*kinds)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _operands(context, builder, signature.args, args)
        return call_llvm(builder, f"llvm.{name}.v{LANES}f{lane.bitwidth}", values[0].type, *values)

    return lane and (Vector(lane)(*kinds), emit)


def _float_function(name: str) -> Any:
    return intrinsic(lambda _typing, vector: _float_call(name, (vector,)))


floor = _float_function("floor")
sqrt = _float_function("sqrt")
exp = _float_function("exp")


@intrinsic
def fma(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend with one rounding, on every CPU."""
    return _float_call("fma", (left, right, addend))


@intrinsic
def copysign(_typing: Any, magnitude: Any, sign: Any) -> Any:
    return _float_call("copysign", (magnitude, sign))


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of integer lanes, wrapped to their type."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.add.v{LANES}i{vector.dtype.bitwidth}"
        return call_llvm(builder, name, args[0].type.element, args[0])

    return vector.dtype(vector), emit


@intrinsic
def bits_of(_typing: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in bit 0: zero if no lane is set."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_bits(_typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def has_nan(_typing: Any, vectors: Any) -> Any:
    """Whether any of a tuple of vectors holds a NaN. One comparison tests two lanes at once."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not isinstance(vectors.dtype.dtype, types.Float):
            return cgutils.false_bit
        lanes = join(builder, cgutils.unpack_tuple(builder, args[0]))
        half = lanes.type.count // 2
        unordered = builder.fcmp_unordered("uno", *split(builder, lanes, half))
        found = call_llvm(builder, f"llvm.vector.reduce.or.v{half}i1", ir.IntType(1), unordered)
        return call_llvm(builder, "llvm.expect.i1", found.type, found, found.type(0))

    return types.boolean(vectors), emit


@intrinsic
def lane_numbers(_typing: Any) -> Any:
    """0, 1, ... 15 as int32."""
    numbers = ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(range(LANES)))
    return Vector(types.int32)(), lambda *_: numbers
