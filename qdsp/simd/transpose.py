"""Transposes a square tile of 16 vectors in registers."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from qdsp.simd.ir import shuffle
from qdsp.simd.memory import span
from qdsp.simd.vector import LANES

_HALF = LANES // 2
# The lanes that interleave the low halves of two vectors, and those for the high halves.
_INTERLEAVINGS = [[first + i // 2 + LANES * (i % 2) for i in range(LANES)] for first in (0, _HALF)]


@intrinsic
def transpose_tile(
    _typing: Any, source: Any, read: Any, read_pitch: Any, target: Any, write: Any, write_pitch: Any
) -> Any:
    """target[write + j * write_pitch + i] = source[read + i * read_pitch + j], for i, j < 16."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        def pointers(kind: Any, array: Any, first: Any, pitch: Any) -> list[Any]:
            starts = (builder.add(first, builder.mul(pitch, pitch.type(i))) for i in range(LANES))
            return [span(context, builder, kind, array, start, LANES) for start in starts]

        rows = [builder.load(pointer, align=1) for pointer in pointers(source, *args[:3])]
        # Four perfect shuffles of the rows exchange the four bits of row and column number.
        for _ in range(4):
            pairs = zip(rows[:_HALF], rows[_HALF:], strict=True)
            rows = [shuffle(builder, a, b, lanes) for a, b in pairs for lanes in _INTERLEAVINGS]
        for row, pointer in zip(rows, pointers(target, *args[3:]), strict=True):
            builder.store(row, pointer, align=1)

    index = types.int64
    return types.none(source, index, index, target, index, index), emit
