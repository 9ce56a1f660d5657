"""Operators that only rearrange values.

Cadence's exporter adds `_nop` to a name when its memory plan already puts the values in place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qdsp.errors import QdspTypeError, require
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import as_axis, check_range
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.planner import layout
from qdsp.planner.expressions import result, scalar
from qdsp.planner.plan import Plan
from qdsp.tensor import Array, Shape, Tensor


def _moves(*names: str) -> Callable[..., Any]:
    return operator(*(name if "::" in name else f"aten::{name}" for name in names), moves_only=True)


def _viewed(input: Tensor, *views: layout.View) -> Computation:
    def emit(plan: Plan, *outs: Buffer) -> None:
        for view, out in zip(views, outs, strict=True):
            layout.copy(plan, plan[input], out, view)

    shapes = (layout.shape_of(input.shape, view) for view in views)
    return Computation(tuple(result(shape, input.dtype) for shape in shapes), emit)


def _axis_of(input: Tensor, dim: int) -> int:
    require(input.ndim, "input has no axes; give it at least one")
    return as_axis("dim", dim, input.ndim)


@_moves(
    "view_copy",
    "squeeze_copy",
    "unsqueeze_copy",
    "alias_copy",
    "detach_copy",
    "lift_fresh_copy",
    "clone",
    "dim_order_ops::_clone_dim_order",
    "executorch_prim::et_view",
)
def _reshape(input: Data, *settings: Any, output: Tensor) -> Computation:
    """The other arguments decide only the output's shape, and the file states that."""
    require(
        output.size == input.size,
        f"its output has shape {output.shape}; give one with the {input.size} values of input",
    )
    return _viewed(input, lambda array: array.reshape(output.shape))


@operator("idma_copy", "idma_load", "idma_store", "idma_wait", moves_only=True)
def _dma_transfer(src: Data, *channel_settings: Any) -> Computation:
    return _viewed(src, lambda array: array)


@_moves("permute_copy")
def _permute(input: Data, dims: Ints) -> Computation:
    axes = [as_axis("dims", dim, input.ndim) for dim in dims]
    require(sorted(axes) == list(range(input.ndim)), f"dims is {dims}; name each axis once")
    return _viewed(input, lambda array: array.transpose(axes))


@_moves("transpose_copy", "t_copy")
def _transpose(input: Data, dim0: int = 0, dim1: int = -1) -> Computation:
    axes = as_axis("dim0", dim0, input.ndim), as_axis("dim1", dim1, input.ndim)
    return _viewed(input, lambda array: array.swapaxes(*axes) if input.ndim else array)


def sliced(input: Tensor, dim: int, start: int | None, end: int | None, step: int) -> layout.View:
    check_range("step", step, 1, 2**31)
    return layout.along(_axis_of(input, dim), slice(start, end, step))


@_moves("slice_copy", "_slice_copy_nop")
def _slice(input: Data, dim: int, start: int | None, end: int | None, step: int) -> Computation:
    return _viewed(input, sliced(input, dim, start, end, step))


@_moves("unfold_copy")
def _unfold(input: Data, dimension: int, size: int, step: int) -> Computation:
    """Overlapping frames along an axis, with each frame's values on a new last axis."""
    axis = _axis_of(input, dimension)
    check_range("size", size, 1, input.shape[axis])
    every = sliced(input, axis, None, None, step)
    return _viewed(input, lambda array: every(sliding_window_view(array, size, axis)))


@_moves("select_copy", "_select_copy_nop")
def _select(input: Data, dim: int, index: int) -> Computation:
    axis = _axis_of(input, dim)
    check_range("index", index, -input.shape[axis], input.shape[axis] - 1)
    return _viewed(input, layout.along(axis, index))


@_moves("split_with_sizes_copy")
def _split(input: Data, split_sizes: Ints, dim: int) -> Computation:
    axis = _axis_of(input, dim)
    require(
        sum(split_sizes) == input.shape[axis] and min(split_sizes, default=0) >= 0,
        f"split_sizes is {split_sizes}; give sizes that add up to {input.shape[axis]}",
    )
    return _viewed(input, *layout.sections(axis, split_sizes))


@_moves("flip")
def _flip(input: Data, dims: Ints) -> Computation:
    axes = tuple({_axis_of(input, dim) for dim in dims})
    return _viewed(input, lambda array: np.flip(array[..., None], axes)[..., 0])


def _with_leading_axes(name: str, sizes: Ints, input: Tensor) -> Shape:
    require(len(sizes) >= input.ndim, f"{name} is {sizes}; give at least {input.ndim} numbers")
    return (1,) * (len(sizes) - input.ndim) + input.shape


@_moves("expand_copy")
def _expand(input: Data, size: Ints, implicit: bool) -> Computation:
    pairs = list(zip(_with_leading_axes("size", size, input), size, strict=True))
    require(
        all(old == 1 or new in (-1, old) for old, new in pairs),
        f"size is {size}; give a shape that {input.shape} broadcasts to",
    )
    shape = result(tuple(old if new == -1 else new for old, new in pairs), input.dtype).shape
    return _viewed(input, lambda array: np.broadcast_to(array, shape))


@_moves("repeat")
def _repeat(input: Data, repeats: Ints) -> Computation:
    pairs = list(zip(repeats, _with_leading_axes("repeats", repeats, input), strict=True))
    check_range("repeats", repeats, 0, 2**31)

    def tiles(array: Array) -> Array:
        spaced = array.reshape([n for _, size in pairs for n in (1, size)])
        return np.broadcast_to(spaced, [n for pair in pairs for n in pair])

    output = result(tuple(count * size for count, size in pairs), input.dtype)
    return Computation(output, lambda plan, out: layout.copy(plan, plan[input], out, tiles))


@_moves("cat", "_cat_nop")
def _cat(tensors: Any, dim: int) -> Computation:
    if not (isinstance(tensors, tuple) and {type(item) for item in tensors} == {Tensor}):
        raise QdspTypeError(f"tensors is {tensors!r:.80}; give a list of tensors")
    # PyTorch passes over a tensor of shape (0,), whatever the others' shapes are.
    parts = [part for part in tensors if part.shape != (0,)] or [tensors[0]]
    axis = _axis_of(parts[0], dim)
    kinds = {(p.dtype, p.ndim, p.shape[:axis], p.shape[axis + 1 :]) for p in parts}
    listing = ", ".join(f"{part.dtype} {part.shape}" for part in parts[:8])
    require(len(kinds) == 1, f"tensors are {listing}; give ones that differ only along axis {axis}")
    dtype, _, before, after = kinds.pop()
    sizes = tuple(part.shape[axis] for part in parts)

    def emit(plan: Plan, out: Buffer) -> None:
        for part, section in zip(parts, layout.sections(axis, sizes), strict=True):
            layout.copy(plan, plan[part], out, into=section)

    return Computation(result((*before, sum(sizes), *after), dtype), emit)


@_moves("constant_pad_nd")
def _pad(input: Data, pad: Ints, value: Any) -> Computation:
    require(
        len(pad) in range(0, 2 * input.ndim + 1, 2) and min(pad, default=0) >= 0,
        f"pad is {pad}; give up to {input.ndim} pairs of numbers from 0 up",
    )
    filler = scalar("value", value, input.dtype)
    # The pairs run from the last axis to the first.
    pad += (0,) * (2 * input.ndim - len(pad))
    axes = list(zip(pad[-2::-2], input.shape, pad[::-2], strict=True))
    inside: Any = (*(slice(before, before + size) for before, size, _ in axes), ...)

    def emit(plan: Plan, out: Buffer) -> None:
        layout.copy_padded(plan, plan[input], filler, out, lambda array: array[inside])

    return Computation(result(tuple(map(sum, axes)), input.dtype), emit)
