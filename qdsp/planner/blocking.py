"""Cuts the rows of a computation into blocks that fit the cache."""

# A block's inputs and outputs should stay in the first cache while the columns are computed.
_BLOCK_BYTES = 24 << 10
# Fewer rows would not repay bringing the weights into cache.
_LEAST_ROWS = 48
# This bounds the time that planning takes.
_MOST_BLOCKS = 256


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def blocks(count: int, row_bytes: int, tile_rows: int) -> list[slice]:
    """Cut `count` rows into blocks of whole tiles, and of about one size."""
    most = max(_BLOCK_BYTES // max(row_bytes, 1), _LEAST_ROWS, -(-count // _MOST_BLOCKS))
    size = round_up(-(-count // -(-count // most)), tile_rows)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
