"""Places each piece of scratch memory. Pieces that are never in use at once may share bytes."""

from collections.abc import Sequence
from typing import Any

from qdsp.native.arguments import ALIGNMENT, Buffer


def place_scratch(instructions: Sequence[list[Any]], loops: Sequence[tuple[int, int]]) -> int:
    """Replace each Buffer among the instructions' words by its offset. Returns the bytes needed.

    `loops` holds the first and last instruction of each loop, inner loops first.
    """
    # A piece that a loop mentions may carry a value from one pass to the next.
    spans = [(index, index) for index in range(len(instructions))]
    for first, last in loops:
        spans[first : last + 1] = [(first, last)] * (last + 1 - first)
    mentions = [
        (index, position, word)
        for index, words in enumerate(instructions)
        for position, word in enumerate(words)
        if type(word) is Buffer
    ]
    # By slot, in order of first use: the first and last instruction, and the size.
    pieces: dict[int, tuple[int, int, int]] = {}
    for index, _, buffer in mentions:
        first, _, size = pieces.get(buffer.slot, (*spans[index], 0))
        pieces[buffer.slot] = first, spans[index][1], max(size, buffer.end)
    starts, total = _first_fit(pieces)
    for index, position, buffer in mentions:
        instructions[index][position] = starts[buffer.slot] + buffer.offset
    return total


def _first_fit(pieces: dict[int, tuple[int, int, int]]) -> tuple[dict[int, int], int]:
    starts, total = {}, 0
    # The start, end and last instruction of each piece that is in use.
    live: list[tuple[int, int, int]] = []
    for slot, (first, last, size) in pieces.items():
        live = sorted(piece for piece in live if piece[2] >= first)
        start, size = 0, -(-size // ALIGNMENT) * ALIGNMENT
        for taken, end, _ in live:
            if taken - start >= size:
                break
            start = end
        live.append((start, start + size, last))
        starts[slot], total = start, max(total, start + size)
    return starts, total
