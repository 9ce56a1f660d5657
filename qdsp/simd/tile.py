"""A register tile: a few rows by a few panels of 16 int32 sums, unrolled as it is compiled.

A tile is a tuple of vectors, row by row. The tuples `height` and `width` count its rows and
panels by their lengths, which Numba knows at compile time.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.simd.ir import repeat
from qdsp.simd.isa import ISA, emit_dot
from qdsp.simd.memory import load_item, span
from qdsp.simd.vector import LANES, Vector

_INDEX = ir.IntType(64)


def _step(builder: Any, start: Any, stride: Any, count: int) -> Any:
    return builder.add(start, builder.mul(stride, _INDEX(count)))


@intrinsic
def group_size(_typing: Any, x: Any) -> Any:
    """How many items of `x` make a 4-byte group. Unlike `x.itemsize`, a compile-time constant."""
    return types.int64(x), lambda *_: _INDEX(32 // x.dtype.bitwidth)


@intrinsic
def take(_typing: Any, array: Any, first: Any, height: Any) -> Any:
    """array[first : first + len(height)] as a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indices = [builder.add(args[1], _INDEX(row)) for row in range(len(height))]
        items = [load_item(context, builder, array, args[0], index) for index in indices]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(array.dtype, len(height))(array, types.int64, height), emit


@intrinsic
def start_tile(_typing: Any, row_terms: Any, column_terms: Any, column: Any, width: Any) -> Any:
    """A tile of row_terms[r] + column_terms[column + c]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indices = [_step(builder, args[2], _INDEX(LANES), panel) for panel in range(len(width))]
        panels = [
            builder.load(span(context, builder, column_terms, args[1], index, LANES), align=1)
            for index in indices
        ]
        rows = [repeat(builder, term, LANES) for term in cgutils.unpack_tuple(builder, args[0])]
        sums = [builder.add(row, panel) for row in rows for panel in panels]
        return context.make_tuple(builder, signature.return_type, sums)

    tile = types.UniTuple(Vector(types.int32), len(row_terms) * len(width))
    return tile(row_terms, column_terms, types.int64, width), emit


@intrinsic
def multiply_add(
    _typing: Any, tile: Any, x: Any, rows: Any, offset: Any, panels: Any, at: Any, stride: Any
) -> Any:
    """Add the products of one 4-byte group of each row, x[rows[r] + offset], with each panel.

    The first panel's weights lie at panels[at], and each next panel's `stride` further on.
    """
    depth = 32 // x.dtype.bitwidth

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        indices = [_step(builder, args[5], args[6], p) for p in range(len(tile) // len(rows))]
        weights = [
            builder.load(span(context, builder, panels, args[4], index, LANES * depth), align=1)
            for index in indices
        ]
        old, new = iter(cgutils.unpack_tuple(builder, args[0])), []
        for row in cgutils.unpack_tuple(builder, args[2]):
            group = span(context, builder, x, args[1], builder.add(row, args[3]), depth)
            word = builder.load(builder.bitcast(group, ir.IntType(32).as_pointer()), align=1)
            groups = ir.VectorType(context.get_data_type(x.dtype), LANES * depth)
            activations = builder.bitcast(repeat(builder, word, LANES), groups)
            for panel in weights:
                new.append(emit_dot(builder, ISA, next(old), activations, panel, x.dtype.signed))
        return context.make_tuple(builder, tile, new)

    return tile(tile, x, rows, types.int64, panels, types.int64, types.int64), emit


@intrinsic
def store_tile(_typing: Any, sums: Any, at: Any, row_stride: Any, tile: Any, width: Any) -> Any:
    """Write the tile, first row first, with its corner at sums[at]."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        for number, vector in enumerate(cgutils.unpack_tuple(builder, args[3])):
            row, panel = divmod(number, len(width))
            index = builder.add(_step(builder, args[1], args[2], row), _INDEX(panel * LANES))
            builder.store(vector, span(context, builder, sums, args[0], index, LANES), align=1)

    return types.none(sums, types.int64, types.int64, tile, width), emit
