"""The older form of compressed weights, which a model lists in its metadata."""

from collections.abc import Callable
from typing import NamedTuple

from qdsp import limits
from qdsp.errors import UnsupportedError
from qdsp.formats.flatbuffer import Table, check_limit
from qdsp.tensor import Array

_VERSION = 1


class LookupTables(NamedTuple):
    """The tensor's own buffer holds indices of `width` bits, and `buffer` the values."""

    buffer: int
    width: int


def compressed_tensors(
    model: Table, subgraph: int, stored: Callable[[int, str], Array]
) -> dict[int, LookupTables]:
    """By tensor index. `stored` gives the bytes of a buffer."""
    entry = next((e for e in model.tables(6) if e.text(0) == "COMPRESSION_METADATA"), None)
    if entry is None:
        return {}
    root = Table.root(stored(entry.scalar(1, "I"), "its compression metadata").tobytes())
    version = root.scalar(0, "I", _VERSION)
    if version > _VERSION:
        raise UnsupportedError(
            f"its weights are compressed in version {version}; use version {_VERSION}, or the "
            "model from before that step"
        )
    if subgraph >= root.length(1):
        return {}
    listed = root.item(1, subgraph)
    check_limit(listed.length(0), limits.MAX_LAYERS, "compressed tensors")
    return {
        table.scalar(0, "i"): LookupTables(table.scalar(1, "I"), table.scalar(2, "B"))
        for table in listed.tables(0)
    }
