"""Moves vectors to and from flat arrays."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.simd.ir import call_llvm, repeat
from qdsp.simd.isa import ISA
from qdsp.simd.vector import LANES, Vector, convert

_INDEX = ir.IntType(64)
_ZERO = _INDEX(0)
_PREFETCH_BYTES = 2048
# `copy_line` writes this many bytes at once.
LINE = 64


def span(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int, offset: Any = _ZERO
) -> Any:
    """Emit a pointer to `count` items from index + offset on, checked when Numba checks bounds.

    The two are added apart, so that a loop over `offset` keeps the rest in a register.
    """
    struct = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        first = builder.add(index, offset)
        for end in (first, builder.add(first, _INDEX(count - 1))):
            cgutils.do_boundscheck(context, builder, end, struct.nitems)
    items = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(
        builder.gep(builder.gep(struct.data, [index]), [offset]), items.as_pointer()
    )


def load_item(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    item = builder.load(span(context, builder, kind, array, index, 1), align=1)
    return builder.extract_element(item, _INDEX(0))


def mark_nontemporal(builder: Any, store_instruction: Any) -> None:
    store_instruction.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


def _room(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Emit the number of items from `index` to the end of the array."""
    return builder.sub(context.make_array(kind)(context, builder, array).nitems, index)


def _masked(builder: Any, name: str, vector: Any, room: Any, result: Any, *args: Any) -> Any:
    """Emit AVX-512's load or store of only the first `room` lanes."""
    word = ir.IntType(vector.count)
    count = (builder.trunc if vector.count < 64 else builder.zext)(room, word)
    bits = builder.not_(builder.shl(word(-1), count))
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.count))
    name = f"llvm.masked.{name}.v{vector.count}{vector.element.intrinsic_name}.p0"
    # The alignment is an argument in LLVM 21 and before, whose form later versions upgrade.
    others = () if isinstance(result, ir.VoidType) else (vector(None),)
    return call_llvm(builder, name, result, *args, ir.IntType(32)(1), mask, *others)


def load_items(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Emit a load of several items. Those past the end of the array are 0."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    first = builder.bitcast(span(context, builder, kind, array, index, 1), vector.as_pointer())
    room, result = _room(context, builder, kind, array, index), cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", room, _INDEX(count)), True) as (whole, partial):
        with whole:
            builder.store(builder.load(first, align=1), result)
        with partial:
            if ISA.is_avx512:
                builder.store(_masked(builder, "load", vector, room, vector, first), result)
            else:
                tail = cgutils.alloca_once(builder, vector, zfill=True)
                cgutils.raw_memcpy(builder, tail, first, room, kind.dtype.bitwidth // 8)
                builder.store(builder.load(tail), result)
    return builder.load(result)


def store_items(context: Any, builder: Any, kind: Any, array: Any, index: Any, value: Any) -> None:
    """Emit a store of several items. Those past the end of the array are dropped."""
    vector, room = value.type, _room(context, builder, kind, array, index)
    first = builder.bitcast(span(context, builder, kind, array, index, 1), vector.as_pointer())
    fits = builder.icmp_signed(">=", room, _INDEX(vector.count))
    with builder.if_else(fits, likely=True) as (whole, partial):
        with whole:
            builder.store(value, first, align=1)
        with partial:
            if ISA.is_avx512:
                _masked(builder, "store", vector, room, ir.VoidType(), value, first)
            else:
                tail = cgutils.alloca_once_value(builder, value)
                cgutils.raw_memcpy(builder, first, tail, room, kind.dtype.bitwidth // 8)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """16 items from `index` on. Lanes past the end of the array are 0."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return load_items(context, builder, array, args[0], args[1], LANES)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write 16 items, cast to the array's type. Lanes past the end of the array are dropped."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        value = convert(context, builder, args[2], vector, array.dtype)
        store_items(context, builder, array, args[0], args[1], value)

    return types.none(array, types.int64, vector), emit


@intrinsic
def items_per_line(_typing: Any, array: Any) -> Any:
    """LINE / array.itemsize, as a compile-time constant."""
    return types.int64(array), lambda *_: _INDEX(8 * LINE // array.dtype.bitwidth)


@intrinsic
def copy_line(_typing: Any, out: Any, at: Any, x: Any, index: Any, offset: Any) -> Any:
    """Write up to LINE bytes at out[at]: the items from x[index] on, cast, plus `offset`."""
    count = 8 * LINE // out.dtype.bitwidth

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = load_items(context, builder, x, args[2], args[3], count)
        values = convert(context, builder, values, Vector(x.dtype), out.dtype)
        offsets = repeat(builder, context.cast(builder, args[4], offset, out.dtype), count)
        add = builder.fadd if isinstance(out.dtype, types.Float) else builder.add
        store_items(context, builder, out, args[0], args[1], add(values, offsets))

    return types.none(out, types.int64, x, types.int64, offset), emit


@intrinsic
def fill_line(_typing: Any, out: Any, at: Any, value: Any) -> Any:
    """Write one value to LINE bytes from out[at] on, or to the end of `out`."""
    count = 8 * LINE // out.dtype.bitwidth

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = repeat(builder, context.cast(builder, args[2], value, out.dtype), count)
        store_items(context, builder, out, args[0], args[1], values)

    return types.none(out, types.int64, value), emit


@intrinsic
def look_up_line(_typing: Any, out: Any, table: Any, x: Any, index: Any) -> Any:
    """out[i] = table[x[i]] for LINE bytes from `index` on. It needs HAS_BYTE_LOOKUP."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        quarters = [
            builder.load(span(context, builder, table, args[1], _INDEX(first), LINE), align=1)
            for first in range(0, 256, LINE)
        ]
        keys = load_items(context, builder, x, args[2], args[3], LINE)
        lower, upper = (
            call_llvm(builder, "llvm.x86.avx512.vpermi2var.qi.512", keys.type, first, keys, second)
            for first, second in (quarters[:2], quarters[2:])
        )
        values = builder.select(builder.icmp_signed("<", keys, keys.type(None)), upper, lower)
        store_items(context, builder, out, args[0], args[3], values)

    return types.none(out, table, x, types.int64), emit


@intrinsic
def move(_typing: Any, target: Any, at: Any, source: Any, index: Any, count: Any) -> Any:
    """C's memmove of `count` items, at least one, from source[index] to target[at]."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        sides, last = ((target, *args[:2]), (source, *args[2:4])), builder.sub(args[4], _INDEX(1))
        for side in sides:
            span(context, builder, *side, 1, last)
        pointers = (span(context, builder, *side, 1) for side in sides)
        cgutils.raw_memmove(builder, *pointers, args[4], target.dtype.bitwidth // 8)

    return types.none(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def load_whole(_typing: Any, array: Any, index: Any) -> Any:
    """`load` for an array that was padded so that all 16 items exist."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(span(context, builder, array, args[0], args[1], LANES), align=1)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def store_whole(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store` for an array that was padded so that all 16 items exist."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        value = convert(context, builder, args[2], vector, array.dtype)
        builder.store(value, span(context, builder, array, args[0], args[1], LANES), align=1)

    return types.none(array, types.int64, vector), emit


@intrinsic
def items_to_boundary(_typing: Any, array: Any) -> Any:
    """The first index at which a vector is aligned to its own size: 0 to 15."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = builder.ptrtoint(span(context, builder, array, args[0], _INDEX(0), 1), _INDEX)
        items = builder.udiv(address, _INDEX(array.dtype.bitwidth // 8))
        return builder.and_(builder.neg(items), _INDEX(LANES - 1))

    return types.int64(array), emit


@intrinsic
def store_nontemporal(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store_whole` at an aligned index, bypassing the cache. `fence` must follow."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        value = convert(context, builder, args[2], vector, array.dtype)
        items = span(context, builder, array, args[0], args[1], LANES)
        mark_nontemporal(
            builder, builder.store(value, items, align=LANES * array.dtype.bitwidth // 8)
        )

    return types.none(array, types.int64, vector), emit


@intrinsic
def fence(_typing: Any) -> Any:
    """Let other threads see all that was stored so far."""

    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), emit


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line well ahead of array[index]. It never faults, even past the end."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        item = builder.ptrtoint(span(context, builder, array, args[0], args[1], 1), _INDEX)
        ahead = builder.inttoptr(builder.add(item, _INDEX(_PREFETCH_BYTES)), cgutils.voidptr_t)
        for_reading, keep, data = map(ir.IntType(32), (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, for_reading, keep, data)

    return types.none(array, types.int64), emit


@intrinsic
def gather(_typing: Any, table: Any, indices: Any) -> Any:
    """table[index] for each lane. Every lane must hold a valid index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positions = convert(context, builder, args[1], indices, types.int64)
        result = context.get_value_type(signature.return_type)(None)
        for number in map(_INDEX, range(LANES)):
            position = builder.extract_element(positions, number)
            item = load_item(context, builder, table, args[0], position)
            result = builder.insert_element(result, item, number)
        return result

    return Vector(table.dtype)(table, indices), emit
