"""Rounds 64 floats to bytes at once. Packing two registers into one halves the work each time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.arith.isa import ISA
from qdsp.arith.memory import past_cache, span
from qdsp.arith.vector import LANES, call_llvm, join, repeat, shuffle, split

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))
# In halves. Past every 8-bit result whatever the zero point, and far inside 16 bits.
_REACH = 2048
# By the lanes of a register: x86's truncation, which takes any float, and its packing.
_X86 = {
    8: ("llvm.x86.avx.cvtt.ps2dq.256", "llvm.x86.avx2.{}"),
    16: ("llvm.x86.avx512.mask.cvttps2dq.512", "llvm.x86.avx512.{}.512"),
}


@intrinsic
def store_rounded_bytes(
    _typing: Any, out: Any, index: Any, vectors: Any, zero_point: Any, streaming: Any
) -> Any:
    """Halve four float32 vectors, round ties away from zero, add the zero point, and store.

    Results saturate, and NaN gives the type's maximum. `streaming` is as `store_past_cache`.
    """

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = join(builder, cgutils.unpack_tuple(builder, args[2]))
        halves = _limit(builder, "<", values, _REACH)
        narrow = _x86_bytes if ISA.is_x86 else _portable_bytes
        result = narrow(builder, halves, builder.trunc(args[3], _I16), out.dtype.signed)
        items = span(context, builder, out, args[0], args[1], 4 * LANES)
        with builder.if_else(args[4]) as (streamed, cached):
            with streamed:
                past_cache(builder, builder.store(result, items, align=LANES))
            with cached:
                builder.store(result, items, align=1)

    return types.none(out, types.int64, vectors, types.int64, types.boolean), emit


def _like(builder: Any, vector: Any, value: int) -> Any:
    return repeat(builder, vector.type.element(value), vector.type.count)


def _limit(builder: Any, symbol: str, vector: Any, limit: int) -> Any:
    is_integer = isinstance(vector.type.element, ir.IntType)
    compare = builder.icmp_signed if is_integer else builder.fcmp_ordered
    limits = _like(builder, vector, limit)
    return builder.select(compare(symbol, vector, limits), vector, limits)


def _round(builder: Any, halves: Any, zero_point: Any) -> Any:
    """From truncated halves in 16 bits to whole numbers. Saturating, since one may be -2^15."""
    count, one = halves.type.count, _like(builder, halves, 1)
    offset = builder.add(builder.shl(repeat(builder, zero_point, count), one), one)
    offset = builder.add(offset, builder.ashr(halves, _like(builder, halves, 15)))
    moved = call_llvm(builder, f"llvm.sadd.sat.v{count}i16", halves.type, halves, offset)
    return builder.ashr(moved, one)


def _portable_bytes(builder: Any, halves: Any, zero_point: Any, signed: bool) -> Any:
    count, low = halves.type.count, -128 if signed else 0
    words = builder.fptosi(_limit(builder, ">", halves, -_REACH), ir.VectorType(_I16, count))
    rounded = _limit(builder, ">", _round(builder, words, zero_point), low)
    return builder.trunc(_limit(builder, "<", rounded, low + 255), ir.VectorType(_I8, count))


def _x86_bytes(builder: Any, halves: Any, zero_point: Any, signed: bool) -> Any:
    width = ISA.width
    truncate, packing = _X86[width]
    register = ir.VectorType(_I32, width)
    # AVX-512's form also takes a fallback, a mask and a rounding mode.
    extra = (register(None), _I16(-1), _I32(4)) if width == 16 else ()

    def pack(name: str, lane: Any, parts: list[Any]) -> list[Any]:
        packed = ir.VectorType(lane, 32 * width // lane.width)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [call_llvm(builder, packing.format(name), packed, *pair) for pair in pairs]

    ints = [
        call_llvm(builder, truncate, register, p, *extra) for p in split(builder, halves, width)
    ]
    words = [_round(builder, part, zero_point) for part in pack("packssdw", _I16, ints)]
    packed = pack("packsswb" if signed else "packuswb", _I8, words)
    # Packing works within 128 bits, which leaves groups of four bytes dealt out in turn.
    order = [4 * block + source for source in range(4) for block in range(width // 4)]
    groups = [builder.bitcast(part, register) for part in packed]
    ordered = join(builder, [shuffle(builder, part, part, order) for part in groups])
    return builder.bitcast(ordered, ir.VectorType(_I8, halves.type.count))
