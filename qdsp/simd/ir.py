"""Small pieces of LLVM IR, from which the vector primitives are made."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Emit a selection from the lanes of two LLVM vectors, counted end to end."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def split(builder: Any, vector: Any, count: int) -> list[Any]:
    """Emit an LLVM vector in parts of `count` lanes."""
    firsts = range(0, vector.type.count, count)
    return [shuffle(builder, vector, vector, list(range(i, i + count))) for i in firsts]


def join(builder: Any, parts: list[Any]) -> Any:
    """Emit 1, 2, 4, ... LLVM vectors end to end."""
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    """Emit an LLVM vector of `count` copies."""
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    one = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffle(builder, one, empty, [0] * count)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
