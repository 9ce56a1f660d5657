"""What is compared: a model and its samples, or an operator call as a model of one layer."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from qdsp.analysis.kernel_call import KernelCall
from qdsp.analysis.random_samples import RandomSamples
from qdsp.custom import Kernel
from qdsp.errors import QdspTypeError, QdspValueError, require, whole_number
from qdsp.model.graph import Graph, Layer
from qdsp.model.inputs import Batch
from qdsp.model.model import Model, load_options_of, network_of, path_of
from qdsp.model.network import Network
from qdsp.ops.catalog import operators
from qdsp.ops.direct.binding import Bound, bind_function
from qdsp.registry import Backend
from qdsp.registry.backend import current_backend

_RANDOM_SAMPLES = 100


@dataclass(frozen=True)
class Subject:
    name: str
    kind: Literal["model", "operator"]
    network: Network
    batch: Batch
    # The seed, if the samples are random.
    seed: int | None = None
    # The model's file, if it came from one.
    path: str | None = None
    # What else `load` was given.
    load_options: Mapping[str, Any] = field(default_factory=dict)

    def history(self, sample: int) -> slice:
        """The samples that must run, from fresh state, to reach that one."""
        if not self.network.state.carried:
            return slice(sample, sample + 1)
        return slice(max((k for k in self.batch.restarts if k <= sample), default=0), sample + 1)


def subject_of(
    subject: Any,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    backends: Sequence[Backend],
    samples: Any = None,
    seed: Any = None,
    independent: bool = False,
) -> Subject:
    if "backend" in kwargs:
        raise QdspTypeError("backend is for one run; give backends=('reference', 'hifi')")
    if kwargs.get("out") is not None and not isinstance(subject, Kernel):
        raise QdspTypeError("out is for one run, and a comparison makes several; leave it out")
    if (args or not isinstance(subject, Model)) and (samples is not None or seed is not None):
        raise QdspValueError("samples and seed are for a model without inputs; leave them out")
    if isinstance(subject, Model):
        if kwargs:
            raise QdspTypeError(f"there is no argument {next(iter(kwargs))!r} for a model")
        return _model(subject, args, samples, seed, independent)
    if isinstance(subject, Kernel):
        network = KernelCall(subject, args, kwargs, backends).network()
        batch = Batch(network.graph.inputs, [np.zeros((1, 1), np.uint8)])
        return Subject(subject.__name__, "operator", network, batch)
    if not _may_be_operator(subject):
        raise QdspTypeError(
            f"the subject is {subject!r:.80}; give a model from qdsp.load, an operator such as "
            "qdsp.quantized_linear, or a function made with @qdsp.kernel"
        )
    return call_subject(bind_function(subject, *args, **kwargs))


def _may_be_operator(subject: Any) -> bool:
    if isinstance(subject, str):
        return subject.removesuffix(".per_tensor").removesuffix(".default").isidentifier()
    if inspect.isfunction(getattr(subject, "py_func", subject)):
        return subject.__name__ in operators("executorch")
    return callable(subject)


def call_subject(bound: Bound) -> Subject:
    call, inputs = bound.call, tuple(bound.inputs)
    layer = Layer(0, call.op, bound.args, call.outputs, overload=call.overload)
    network = Network(Graph("executorch", (layer,), inputs, call.outputs, {}), {})
    batch = Batch(inputs, [array[None] for array in bound.inputs.values()])
    return Subject(call.op, "operator", network, batch)


def _model(
    model: Model, inputs: Sequence[Any], samples: Any, seed: Any, independent: bool
) -> Subject:
    network = network_of(model).independent(independent)
    if len(inputs) == 1 and isinstance(inputs[0], tuple):
        # Unless it is one input's samples, a tuple holds an array for each input.
        inputs = inputs[0] if len(model.inputs) > 1 or len(inputs[0]) == 1 else inputs
    if not inputs:
        count = whole_number("samples", _RANDOM_SAMPLES if samples is None else samples, 1, 2**40)
        seed = whole_number("seed", 0 if seed is None else seed, 0, 2**63 - 1)
        inputs = [RandomSamples(network, k, count, seed) for k in range(len(model.inputs))]
    batch = Batch(model.inputs, inputs, or_one=True)
    require(batch.count, "the inputs hold no samples; give at least one")
    return Subject(
        model.name, "model", network, batch, seed, path_of(model), load_options_of(model)
    )


def backend_pair(backends: Any) -> tuple[Backend, Backend]:
    if not isinstance(backends, tuple | list) or len(backends) != 2:
        raise QdspValueError(f"backends is {backends!r}; give two, as in ('reference', 'hifi')")
    return current_backend(backends[0]), current_backend(backends[1])
