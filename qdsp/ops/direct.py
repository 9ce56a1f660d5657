"""Runs one operator on arrays."""

import functools
from typing import Any

import numpy as np

from qdsp.ops.arrays import check_out
from qdsp.ops.blocks import round_up
from qdsp.ops.definition import Operator
from qdsp.ops.plan import add_tallies
from qdsp.ops.prepared import prepare
from qdsp.ops.threads import PIECES_PER_THREAD, check_threads, map_on_threads
from qdsp.registry import BackendLike
from qdsp.registry.backend import current_backend
from qdsp.tensor import Array

# Whole tiles, and enough to repay a pass over the weights.
_ROWS_PER_PIECE = 24


def run(operator: Operator, args: tuple[Any, ...], backend: BackendLike, out: Any) -> Array:
    (executable, result, new_result), arrays = prepare(operator, args, current_backend(backend))
    if out is None:
        out = new_result()
    else:
        check_out("out", out, result)
        if not out.flags.carray or any(np.may_share_memory(out, array) for array in arrays):
            out[...] = run(operator, args, backend, None)
            return out
    arrays.append(out)
    executable.run(arrays)
    return out


def run_by_rows(
    operator: Operator, args: tuple[Any, ...], backend: BackendLike, out: Any, threads: int
) -> Array:
    """`run` on several threads, for an operator that maps each row of its one input alone."""
    check_threads(threads)
    chosen = current_backend(backend)
    (whole, result, new_result), (data,) = prepare(operator, args, chosen)
    if out is not None:
        check_out("out", out, result)
    if not (result.size and data.size):
        return run(operator, args, chosen, out)
    rows = data.reshape(-1, data.shape[-1])
    values = new_result().reshape(len(rows), -1)
    size = round_up(-(-len(rows) // (PIECES_PER_THREAD * threads)), _ROWS_PER_PIECE)
    pieces = [(rows[i : i + size], values[i : i + size]) for i in range(0, len(rows), size)]
    programs = {
        len(part): prepare(operator, (part, *args[1:]), chosen)[0].executable.program
        for part, _ in (pieces[0], pieces[-1])
    }
    tallies = map_on_threads(lambda piece: programs[len(piece[0])].run(piece), pieces, threads)
    whole.report(functools.reduce(add_tallies, tallies))
    if out is None:
        return values.reshape(result.shape)
    out[...] = values.reshape(result.shape)
    return out
