"""Bundled programs (.bpte): a whole .pte, and test cases for its methods."""

import numpy as np

from qdsp import limits
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.flatbuffer import Table, check_limit, corrupt
from qdsp.formats.pte.container import Container
from qdsp.formats.pte.layout import check_extent, decoded, read_layout
from qdsp.ops.checks import SCALAR_TYPES
from qdsp.tensor import Array, named_dtype

_TENSOR = 1


def is_bundle(data: bytes) -> bool:
    return data[4:6] == b"BP" and data[6:8].isdigit()


def bundled_program(data: bytes) -> bytes:
    return _root(data).numbers(2, "u1").tobytes()


def bundled_cases(data: bytes, method: str | None = None) -> dict[str, Array]:
    """`input_<k>` and `output_<k>`, with the test case as first axis. Numbers are left out.

    The outputs are whatever the bundle's author expected, often those of the float model.
    """
    name = Container(bundled_program(data)).method(method).text(0)
    suite = next((suite for suite in _root(data).tables(1) if suite.text(0) == name), None)
    if suite is None or not suite.length(1):
        raise FormatError(f"it has no test cases for the method {name!r}")
    columns: dict[str, list[Array]] = {}
    count = size = 0
    for case in suite.tables(1):
        for slot, kind in enumerate(("input", "output")):
            # Cases can share their tables, so the file's size does not bound this work.
            count += 1 + case.length(slot)
            check_limit(count, limits.MAX_TENSORS, "or more tensors in its test cases")
            tensors = (value for value in case.tables(slot) if value.scalar(0, "B") == _TENSOR)
            for k, array in enumerate(map(_array, tensors)):
                size += array.nbytes
                check_limit(size, limits.MAX_MODEL_BYTES, "or more bytes in its test cases")
                columns.setdefault(f"{kind}_{k}", []).append(array)
    for key, arrays in columns.items():
        if len(arrays) != suite.length(1) or len({(a.shape, a.dtype) for a in arrays}) > 1:
            raise UnsupportedError(f"its test cases differ in the shape or type of {key}")
    return {key: np.ascontiguousarray(np.stack(arrays)) for key, arrays in columns.items()}


def _root(data: bytes) -> Table:
    if data[4:8] != b"BP08":
        raise UnsupportedError(
            f"it is in version {data[4:8].decode(errors='replace')} of the format of bundled "
            "programs, and qdsp reads BP08"
        )
    return Table.root(data)


def _array(value: Table) -> Array:
    tensor = value.table(1)
    if tensor is None or tensor.scalar(0, "b") not in SCALAR_TYPES:
        raise corrupt("its test cases hold a tensor of no known type")
    dtype = named_dtype(SCALAR_TYPES[tensor.scalar(0, "b")])
    shape, dim_order = read_layout("test tensor", tensor, 1, 3)
    check_extent("test tensor", shape, dtype)
    return decoded(tensor.numbers(2, "u1"), shape, dtype, dim_order)
