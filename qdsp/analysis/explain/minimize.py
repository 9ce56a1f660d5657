"""Cuts an operator call down to the row, window or element that one output value needs.

These are proposals. A smaller call may take another path on a target, so each must be tried.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Arguments = dict[str, Any]
Position = tuple[int, ...]
Proposals = Iterator[tuple[Arguments, Position]]


def smaller_calls(op: str, args: Arguments, position: Position) -> Proposals:
    """Arguments and the position of the value in their result, the smallest call first."""
    if op in _MINIMIZERS:
        yield from _MINIMIZERS[op](args, position)
    elif "conv" in op:
        yield from _window(op.rpartition("_")[2], args, position)


def _row(args: Arguments, position: Position) -> Proposals:
    *row, output = position
    # A target may use the first channel's multiplier for all.
    for channels in ([output], [0, output]):
        names = ("weight", "bias", "out_multiplier", "out_shift")
        own = {n: args[n][channels] for n in names if np.ndim(args[n]) and len(args[n]) > 1}
        yield args | own | {"src": args["src"][tuple(row)][None]}, (0, len(channels) - 1)


def _row_and_column(args: Arguments, position: Position) -> Proposals:
    *batch, row, column = position
    right = args["Y"][tuple(batch)]
    right = right[column] if args["transposed"] else right[:, column]
    operands = {"X": args["X"][(*batch, row)][None], "Y": right[None]}
    yield args | operands | {"bias": None, "transposed": True}, (0, 0)


def _element(args: Arguments, position: Position) -> Proposals:
    names = [name for name in ("input", "X", "Y") if name in args]
    arrays = np.broadcast_arrays(*(args[name] for name in names))
    # A vector unit may treat a pair differently from a lone value.
    for count in (1, 2):
        own = {name: np.repeat(a[position], count) for name, a in zip(names, arrays, strict=True)}
        yield args | own, (0,)


def _last_axis(args: Arguments, position: Position) -> Proposals:
    name = "X" if "X" in args else "input"
    if position:
        row = args[name][tuple(slice(k, k + 1) for k in position[:-1])]
        yield args | {name: row}, (*[0] * (row.ndim - 1), position[-1])


def _window(layout: str, args: Arguments, position: Position) -> Proposals:
    image, weight = args["input"], args["weight"]
    if weight.ndim < image.ndim:
        weight = weight.transpose(2, 0, 1)[..., None]
    axis = 1 if layout.startswith("nc") else image.ndim - 1
    output, space = position[axis], np.delete(position, [0, axis])
    image, kernel = (np.moveaxis(a, axis, -1) for a in (image, weight))
    inputs = kernel.shape[-1]
    group = output // (len(kernel) // args["groups"])
    patch = image[position[0], ..., group * inputs : (group + 1) * inputs]
    zero_point = np.ravel(args["input_zero_point"])[0]
    for k, place in enumerate(space):
        stride, padding, dilation = (
            np.resize(args[name], 2)[k - len(space)] for name in ("stride", "padding", "dilation")
        )
        cells = place * stride - padding + np.arange(kernel.shape[k + 1]) * dilation
        outside = (cells < 0) | (cells >= patch.shape[k])
        patch = patch.take(cells, axis=k, mode="clip")
        np.moveaxis(patch, k, 0)[outside] = zero_point
    bias = None if args["bias"] is None else args["bias"][[output]]
    operands = {"input": np.moveaxis(patch[None], -1, axis), "weight": weight[[output]]}
    geometry = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    yield args | operands | geometry | {"bias": bias}, (0,) * len(position)


_MINIMIZERS: dict[str, Callable[[Arguments, Position], Proposals]] = {
    "quantized_linear": _row,
    "quantized_fully_connected": _row,
    "quantized_matmul": _row_and_column,
    "quantized_layer_norm": _last_axis,
    "quantized_softmax": _last_axis,
    "quantize_per_tensor": _element,
    "dequantize_per_tensor": _element,
    "requantize": _element,
    "quantized_add": _element,
    "quantized_mul": _element,
    "quantized_relu": _element,
}
