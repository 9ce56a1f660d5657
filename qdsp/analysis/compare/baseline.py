"""Measures both backends against the float model, in real numbers."""

import copy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qdsp.analysis.compare.differences import decibels, top1
from qdsp.analysis.compare.results import Loss
from qdsp.analysis.subject import Subject
from qdsp.errors import QdspTypeError, naming, require
from qdsp.model.inputs import Batch
from qdsp.model.model import Model, runner_of
from qdsp.ops.direct.arrays import as_array
from qdsp.registry import get_backend
from qdsp.tensor import Array, Shape, Tensor

Source = Callable[[slice, list[Array]], list[Array]]


class WithReals(NamedTuple):
    """A baseline, and for each input the floats that it was quantized from, or None."""

    baseline: Any
    reals: Sequence[Any]


class Baseline:
    """Takes the chunks in order, so the float model may keep state."""

    def __init__(self, given: Any, subject: Subject, has_top1: bool) -> None:
        require(subject.kind == "model", "baseline is for a model; leave it out")
        self._subject, self._graph, self._has_top1 = subject, subject.network.graph, has_top1
        self._reals: Sequence[Any]
        given, self._reals = given if isinstance(given, WithReals) else (given, ())
        with naming("baseline"):
            if isinstance(given, Model):
                self._source = self._model(given)
            else:
                self._source = self._function(given) if callable(given) else self._stored(given)
        self._sums = [_Sums(), _Sums(), _Sums()]

    def add(self, rows: slice, outputs: Sequence[Sequence[Array]]) -> list[Array]:
        """`outputs` are those of each backend. Gives those of the baseline."""
        inputs = list(map(_real, self._subject.batch.read(rows), self._graph.inputs))
        for number, reals in enumerate(self._reals):
            if reals is not None:
                inputs[number] = np.reshape(reals[rows], inputs[number].shape)
        first, second = (list(map(_real, side, self._graph.outputs)) for side in outputs)
        expected = [
            array.reshape(like.shape)
            for array, like in zip(self._source(rows, inputs), first, strict=True)
        ]
        pairs = (expected, first), (expected, second), (first, second)
        for sums, pair in zip(self._sums, pairs, strict=True):
            sums.add(*pair)
        return expected

    def losses(self) -> list[Loss]:
        """Of each backend from the baseline, and of the second backend from the first."""
        return [sums.loss(self._has_top1) for sums in self._sums]

    def _model(self, model: Model) -> Source:
        _check_shapes("input", [t.shape for t in model.inputs], self._graph.inputs)
        self._check_outputs(
            [(t.shape, np.float32 if t.quantization else t.dtype) for t in model.outputs]
        )
        state = self._subject.network.state
        runner = runner_of(
            model, get_backend("reference"), bool(state.tensors and not state.carried)
        )
        carried = runner.network.state.fresh()

        def run(rows: slice, inputs: list[Array]) -> list[Array]:
            if rows.start in self._subject.batch.restarts:
                carried[:] = runner.network.state.fresh()
            with naming("baseline"):
                arrays = Batch(model.inputs, list(map(_for_input, inputs, model.inputs)))
                outputs, _ = runner(rows, arrays.read(slice(None)), carried)
            return list(map(_real, outputs, model.outputs))

        return run

    def _function(self, function: Callable[..., Any]) -> Source:
        # A torch module exists only if the user has imported torch.
        torch: Any = sys.modules.get("torch")
        is_module = torch is not None and isinstance(function, torch.nn.Module)
        for part in function.modules() if is_module else ():  # type: ignore[attr-defined]
            kind = type(part).__name__
            require(
                not (part.training and kind.startswith(("Dropout", "BatchNorm"))),
                f"its {kind} is in training mode, which gives other outputs; call .eval() first",
            )

        module, has_state = function, bool(self._subject.network.state.tensors)

        def run_one(number: int, sample: Sequence[Array]) -> list[Array]:
            nonlocal module
            if is_module:
                if has_state and self._subject.history(number).start == number:
                    # The module's buffers start afresh when the model's do, and the user's stay.
                    module = copy.deepcopy(function)
                with torch.no_grad():
                    result = module(*map(torch.tensor, sample))
            else:
                result = function(*map(np.array, sample))
            with naming("baseline"):
                arrays = [as_array("its result", item) for item in self._flattened(result)]
                self._check_outputs([(array.shape, array.dtype) for array in arrays])
            return [array.copy() for array in arrays]

        def run(rows: slice, inputs: list[Array]) -> list[Array]:
            results = map(run_one, range(rows.start, rows.stop), zip(*inputs, strict=True))
            return [np.stack(parts) for parts in zip(*results, strict=True)]

        return run

    def _stored(self, given: Any) -> Source:
        if isinstance(given, str | bytes) or hasattr(given, "__fspath__"):
            raise QdspTypeError(f"it is {given!r:.60}; give qdsp.load(...) of it, or its outputs")
        require(self._subject.seed is None, "outputs belong to given inputs; give the inputs too")
        count, arrays = self._subject.batch.count, []
        for array in self._flattened(given):
            array = array if hasattr(array, "shape") else as_array("it", array)
            # One sample may come without the axis that counts them.
            arrays.append(as_array("it", array)[None] if count == 1 else array)
            found = arrays[-1].shape[0] if arrays[-1].shape else 1
            require(found == count, f"it has {found} sample(s); give {count}, as the inputs have")
        heads = [as_array("it", array[:1]) for array in arrays]
        self._check_outputs([(head.shape[1:], head.dtype) for head in heads])
        return lambda rows, _inputs: [as_array("baseline", array[rows]) for array in arrays]

    def _flattened(self, result: Any) -> list[Any]:
        """One item for each output. An LSTM module gives (output, (hidden, cell))."""
        several = isinstance(result, list) and len(self._graph.outputs) > 1
        if not (isinstance(result, tuple) or several):
            return [result]
        return [array for item in result for array in self._flattened(item)]

    def _check_outputs(self, found: Sequence[tuple[Shape, Any]]) -> None:
        _check_shapes("output", [shape for shape, _ in found], self._graph.outputs)
        for number, ((_, dtype), tensor) in enumerate(zip(found, self._graph.outputs, strict=True)):
            is_real = np.dtype(dtype).kind not in "biu"
            if tensor.quantization and not is_real:
                raise QdspTypeError(
                    f"output {number} has type {dtype}; give real, unquantized values"
                )
            require(
                not is_real or tensor.quantization or tensor.dtype.kind not in "iu",
                f"the model's output {number} is {tensor.dtype} and has no scale, so it cannot be "
                "set against real numbers; export the model with its last dequantize",
            )


def _check_shapes(role: str, shapes: Sequence[Shape], tensors: Sequence[Tensor]) -> None:
    """Axes of size 1 do not matter, but the order of the others does."""
    count = len(tensors)
    require(len(shapes) == count, f"it has {len(shapes)} {role}(s); give {count}, as the model has")
    for number, (shape, tensor) in enumerate(zip(shapes, tensors, strict=True)):
        require(
            [n for n in shape if n != 1] == [n for n in tensor.shape if n != 1],
            f"{role} {number} has shape {tuple(shape)}; give {tensor.shape}, as the model has",
        )


def _parameters(tensor: Tensor) -> tuple[Array, Array]:
    """The scales and zero points, shaped to broadcast."""
    assert tensor.quantization
    found = tensor.quantization
    shape = (-1, *[1] * (tensor.ndim - 1 - found.axis)) if len(found.scales) > 1 else ()
    return np.reshape(found.scales, shape), np.reshape(found.zero_points, shape)


def _real(array: Array, tensor: Tensor) -> Array:
    if tensor.quantization is None or tensor.dtype.kind not in "iu":
        return array
    scales, zero_points = _parameters(tensor)
    return ((array - zero_points.astype(np.float64)) * scales).astype(np.float32)


def _for_input(reals: Array, tensor: Tensor) -> Array:
    """A baseline may itself be quantized, such as the 16-bit form of an 8-bit model."""
    reals = reals.reshape(len(reals), *tensor.shape)
    if tensor.quantization is None or tensor.dtype.kind not in "iu":
        return reals
    (scales, zero_points), limits = _parameters(tensor), np.iinfo(tensor.dtype)
    steps = np.rint(reals / scales) + zero_points
    return np.clip(steps, limits.min, limits.max).astype(tensor.dtype)


@dataclass
class _Sums:
    signal: float = 0.0
    noise: float = 0.0
    max_abs: float = 0.0
    not_finite: int = 0
    top1_changes: int = 0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, expected: Sequence[Array], actual: Sequence[Array]) -> None:
        for pair in zip(expected, actual, strict=True):
            wanted, found = (array.astype(np.float64) for array in pair)
            gaps = np.abs(found - wanted)
            finite = np.isfinite(gaps)
            self.signal += float(np.square(wanted[finite]).sum())
            self.noise += float(np.square(gaps[finite]).sum())
            self.max_abs = max(self.max_abs, float(gaps[finite].max(initial=0)))
            self.not_finite += int(np.count_nonzero(~finite & (found != wanted)))
        if expected[0].size:
            self.top1_changes += int(np.count_nonzero(top1(expected[0]) != top1(actual[0])))

    def loss(self, has_top1: bool) -> Loss:
        changes = self.top1_changes if has_top1 else None
        return Loss(decibels(self.signal, self.noise), changes, self.max_abs, self.not_finite)
