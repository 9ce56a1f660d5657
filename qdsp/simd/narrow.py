"""Rounds and narrows 64 results to bytes at once, packing two registers into one at each step."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.simd.ir import call_llvm, join, repeat, shuffle, split
from qdsp.simd.isa import ISA
from qdsp.simd.memory import mark_nontemporal, span
from qdsp.simd.vector import LANES

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))
# Floats are clamped here: beyond twice any 8-bit result, and well inside 16 bits.
_REACH = 2048
# x86's float-to-integer conversion and its pack instructions, by the lanes in a register.
_X86 = {
    8: ("llvm.x86.avx.cvtt.ps2dq.256", "llvm.x86.avx2.{}"),
    16: ("llvm.x86.avx512.mask.cvttps2dq.512", "llvm.x86.avx512.{}.512"),
}


class Narrowing(NamedTuple):
    """Halve, add the zero point, clamp to an int8, and then add `offset` in the output's type."""

    low: int
    high: int
    zero_point: int
    offset: int


def halved_bytes(builder: Any, quad: list[Any], narrowing: Any) -> Any:
    """Emit RoundAndNarrow of four int32 vectors, or FloatRoundAndNarrow of four float32 ones."""
    low, high, zero_point, _ = cgutils.unpack_tuple(builder, narrowing)
    halves = join(builder, quad)
    from_floats = not isinstance(halves.type.element, ir.IntType)
    if from_floats:
        halves = _truncate(builder, halves)

    def halve(words: Any) -> Any:
        return _halve(builder, words, zero_point, from_floats)

    def clamp(values: Any) -> Any:
        return _limit(builder, ">", _limit(builder, "<", values, high), low)

    return (_packed if ISA.is_x86 else _narrowed)(builder, halves, halve, clamp)


def add_offset(builder: Any, values: Any, narrowing: Any, bits: int) -> Any:
    """Emit the last step of a Narrowing, for an output with that many bits."""
    values = builder.sext(values, ir.VectorType(ir.IntType(bits), values.type.count))
    return builder.add(values, _like(builder, values, builder.extract_value(narrowing, 3)))


@intrinsic
def store_halved(
    _typing: Any, out: Any, index: Any, quad: Any, narrowing: Any, streaming: Any
) -> Any:
    """Narrow four vectors to bytes. With `streaming`, store them as `store_nontemporal` does."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        result = halved_bytes(builder, cgutils.unpack_tuple(builder, args[2]), args[3])
        result = add_offset(builder, result, args[3], 8)
        items = span(context, builder, out, args[0], args[1], result.type.count)
        with builder.if_else(args[4]) as (streamed, cached):
            with streamed:
                mark_nontemporal(builder, builder.store(result, items, align=LANES))
            with cached:
                builder.store(result, items, align=1)

    return types.none(out, types.int64, quad, narrowing, types.boolean), emit


def _like(builder: Any, vector: Any, value: Any) -> Any:
    lane = vector.type.element
    scalar = lane(value) if isinstance(value, int) else builder.trunc(value, lane)
    return repeat(builder, scalar, vector.type.count)


def _limit(builder: Any, symbol: str, vector: Any, limit: Any) -> Any:
    """The lanes for which `lane symbol limit` holds, and `limit` in the others."""
    is_integer = isinstance(vector.type.element, ir.IntType)
    compare = builder.icmp_signed if is_integer else builder.fcmp_ordered
    limits = _like(builder, vector, limit)
    return builder.select(compare(symbol, vector, limits), vector, limits)


def _truncate(builder: Any, floats: Any) -> Any:
    """Emit a conversion to int32 in which NaN becomes a large value."""
    floats = _limit(builder, "<", floats, _REACH)
    if not ISA.is_x86:
        floats = _limit(builder, ">", floats, -_REACH)
        return builder.fptosi(floats, ir.VectorType(_I32, floats.type.count))
    name, register = _X86[ISA.width][0], ir.VectorType(_I32, ISA.width)
    # AVX-512's form also takes a fallback, a mask and a rounding mode.
    extra = (register(None), _I16(-1), _I32(4)) if ISA.width == 16 else ()
    parts = split(builder, floats, ISA.width)
    return join(builder, [call_llvm(builder, name, register, part, *extra) for part in parts])


def _halve(builder: Any, words: Any, zero_point: Any, truncated: bool) -> Any:
    """(words + 1) >> 1, plus the zero point. A truncated negative value is first made one less."""
    one = _like(builder, words, 1)
    offset = builder.add(builder.shl(_like(builder, words, zero_point), one), one)
    if truncated:
        offset = builder.add(offset, builder.ashr(words, _like(builder, words, 15)))
    name = f"llvm.sadd.sat.v{words.type.count}i16"
    return builder.ashr(call_llvm(builder, name, words.type, words, offset), one)


def _narrowed(builder: Any, halves: Any, halve: Any, clamp: Any) -> Any:
    def saturate(vector: Any, lane: Any, low: int) -> Any:
        vector = _limit(builder, ">", _limit(builder, "<", vector, low + 2**lane.width - 1), low)
        return builder.trunc(vector, ir.VectorType(lane, vector.type.count))

    return clamp(saturate(halve(saturate(halves, _I16, -(2**15))), _I8, -128))


def _packed(builder: Any, halves: Any, halve: Any, clamp: Any) -> Any:
    """`_narrowed` with x86's packing instructions."""
    width = ISA.width

    def pack(name: str, lane: Any, parts: list[Any]) -> list[Any]:
        result = ir.VectorType(lane, 32 * width // lane.width)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [call_llvm(builder, _X86[width][1].format(name), result, *pair) for pair in pairs]

    words = [halve(part) for part in pack("packssdw", _I16, split(builder, halves, width))]
    packed = pack("packsswb", _I8, words)
    # Packing works within 128 bits, which leaves groups of four bytes dealt out in turn.
    order = [4 * block + source for source in range(4) for block in range(width // 4)]
    groups = [builder.bitcast(clamp(part), ir.VectorType(_I32, width)) for part in packed]
    ordered = join(builder, [shuffle(builder, part, part, order) for part in groups])
    return builder.bitcast(ordered, ir.VectorType(_I8, halves.type.count))
