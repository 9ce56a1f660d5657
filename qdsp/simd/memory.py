"""Moves vectors to and from flat arrays."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.simd.ir import call_llvm
from qdsp.simd.vector import LANES, Vector, convert

_INDEX = ir.IntType(64)
_PREFETCH_BYTES = 2048


def span(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Emit a pointer to `count` items as one LLVM vector, checked when Numba checks bounds."""
    struct = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, _INDEX(count - 1))):
            cgutils.do_boundscheck(context, builder, end, struct.nitems)
    items = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(struct.data, [index], inbounds=True), items.as_pointer())


def load_item(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    item = builder.load(span(context, builder, kind, array, index, 1), align=1)
    return builder.extract_element(item, _INDEX(0))


def mark_nontemporal(builder: Any, store_instruction: Any) -> None:
    store_instruction.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


def _room(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> tuple[Any, Any, Any]:
    """Emit a pointer to one item, the number of items from there on, and whether 16 fit."""
    room = builder.sub(context.make_array(kind)(context, builder, array).nitems, index)
    first = span(context, builder, kind, array, index, 1)
    return first, room, builder.icmp_signed(">=", room, _INDEX(LANES))


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """16 items from `index` on. Lanes past the end of the array are 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        first, room, fits = _room(context, builder, array, *args)
        result, tail = (cgutils.alloca_once(builder, vector) for _ in range(2))
        with builder.if_else(fits, likely=True) as (whole, partial):
            with whole:
                items = builder.bitcast(first, vector.as_pointer())
                builder.store(builder.load(items, align=1), result)
            with partial:
                builder.store(vector(None), tail)
                cgutils.raw_memcpy(builder, tail, first, room, array.dtype.bitwidth // 8)
                builder.store(builder.load(tail), result)
        return builder.load(result)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write 16 items, cast to the array's type. Lanes past the end of the array are dropped."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        value = convert(context, builder, args[2], vector, array.dtype)
        first, room, fits = _room(context, builder, array, *args[:2])
        tail = cgutils.alloca_once(builder, value.type)
        with builder.if_else(fits, likely=True) as (whole, partial):
            with whole:
                builder.store(value, builder.bitcast(first, value.type.as_pointer()), align=1)
            with partial:
                builder.store(value, tail)
                cgutils.raw_memcpy(builder, first, tail, room, array.dtype.bitwidth // 8)

    return types.none(array, types.int64, vector), emit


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
