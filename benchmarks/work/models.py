"""Whole networks, against LiteRT, TFLite Micro and ExecuTorch."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import qdsp
from benchmarks.work import BACKENDS, Trial, Work, peers, twice_at_once
from benchmarks.work.checks import Check, follows, same_bits
from qdsp.tensor import Array
from tests.support import DATA, TFLITE_MODELS

_TINY = ("kws", "resnet8", "vww", "anomaly")
_NARROW = {"classes": 12, "explicit_pads": True}
# Networks with random weights: a function of tests.builders.networks, and its arguments.
_BUILT: dict[str, tuple[str, dict[str, Any]]] = {
    "mobilenet_v2": ("mobilenet_v2", {}),
    "temporal_40": ("temporal_network", {}),
    "temporal_32": ("temporal_network", {"channels": 32, "blocks": 5}),
    "mobilenet_59x49": ("mobilenet_v2", {"image": (59, 49, 1), "width": 0.15, **_NARROW}),
    "mobilenet_49x40": ("mobilenet_v2", {"image": (49, 40, 1), "width": 0.35, **_NARROW}),
}
_KEYWORD = tuple(_BUILT)[1:]
_BUILT |= {
    f"{name}_{dtype}": (_BUILT[name][0], _BUILT[name][1] | {"dtype": dtype})
    for name in ("temporal_40", "mobilenet_49x40")
    for dtype in ("int16", "float32")
}
# So that every batch takes tens of milliseconds, as a small data set would.
_REPEATS = {"anomaly": 25}
_PRODUCTS = ("conv", "linear", "fully_connected")


class Recording(NamedTuple):
    """A model, samples, and what the real runtime's reference kernels made of them."""

    file: bytes
    inputs: Array
    outputs: Array


def path_of(name: str) -> Path:
    program = DATA / "executorch" / f"{name}.pte"
    if program.exists():
        return program
    if not TFLITE_MODELS.is_dir():
        pytest.skip("the third-party models in ../shared/models/tflite are absent")
    return TFLITE_MODELS / f"{name}.tflite"


@cache
def recording(name: str) -> Recording:
    if name in _BUILT:
        peers.peer("tflite")
        function, arguments = _BUILT[name]
        return _on_noise(getattr(peers.peer("tests.builders.networks"), function)(**arguments))
    if name == "resnet8_float":
        return _on_noise(
            (path_of(name).parent.with_name("tflite-more") / f"{name}.tflite").read_bytes()
        )
    path = path_of(name)
    with np.load(path.with_suffix(".npz")) as arrays:
        return Recording(path.read_bytes(), arrays["input_0"], arrays["output_0"])


def _on_noise(file: bytes) -> Recording:
    (tensor,) = qdsp.load(file).inputs
    x = (
        np.random.default_rng(0)
        .normal(0, 2 / (tensor.scale or 1), tensor.shape)
        .astype(tensor.dtype)
    )
    return Recording(file, x[None], peers.tflite_micro(file)(x)[None])


def _macs(model: qdsp.Model) -> int:
    """Each output of a product uses its channel's share of the weights. Channels come last."""
    products: list[Any] = [x for x in model.layers if any(p in x.op.lower() for p in _PRODUCTS)]
    return sum(x.outputs[0].size // x.outputs[0].shape[-1] * x.args[1].size for x in products)


def _check(backend: str, expected: Array) -> Check:
    # On int8 .tflite models, hifi gives the reference's bits. On the others it may round otherwise.
    differs = backend == "hifi" and expected.dtype != np.int8
    return follows(expected) if differs else same_bits(expected)


def _run(name: str, backend: str) -> Trial:
    file, inputs, outputs = recording(name)
    model = qdsp.load(file)
    x = inputs[0]
    return Trial(
        lambda: model.run(x, backend=backend), _check(backend, outputs[0]), macs=_macs(model)
    )


def _data_set(name: str) -> Recording:
    file, *arrays = recording(name)
    return Recording(file, *(np.concatenate([array] * _REPEATS.get(name, 1)) for array in arrays))


def _run_batch(name: str, backend: str, threads: int = 1) -> Trial:
    file, inputs, outputs = _data_set(name)
    model = qdsp.load(file)
    call = partial(model.run_batch, inputs, backend=backend, threads=threads)
    return Trial(call, _check(backend, outputs), len(inputs), _macs(model))


def _peer_run(name: str, load: Callable[..., Any], check: Callable[[Array], Check]) -> Trial:
    file, inputs, outputs = recording(name)
    return Trial(partial(load(file), inputs[0]), check(outputs[0]))


def _litert_batch(name: str) -> Trial:
    file, inputs, outputs = _data_set(name)
    run, samples = peers.litert(file), list(inputs)
    return Trial(lambda: list(map(run, samples)), follows(outputs), len(inputs))


def _executorch(name: str) -> Trial:
    file, inputs, outputs = recording(name)
    return Trial(peers.executorch(file, inputs[0]), same_bits(outputs[0]))


def _compare(name: str) -> Trial:
    file, inputs, outputs = recording(name)

    def check(comparison: Any) -> None:
        assert (comparison.total, comparison.mismatches) == (outputs.size, 0)

    return Trial(partial(qdsp.compare, qdsp.load(file), inputs), check)


def _compare_with_exact(name: str) -> Trial:
    """Unlike the default pair, these two differ in every layer, so there is much to explain."""
    file, inputs, outputs = recording(name)
    model = qdsp.load(file)
    mismatches = np.count_nonzero(model.run_batch(inputs, backend="exact") != outputs)

    def check(comparison: Any) -> None:
        assert comparison.mismatches == mismatches > 0

    return Trial(partial(qdsp.compare, model, inputs, backends=("exact", "hifi")), check)


def _single(name: str) -> Work:
    runners = {backend: partial(_run, name, backend) for backend in BACKENDS}
    if name == "kws_dscnn":
        runners["executorch"] = partial(_executorch, name)
        # The same architecture, since ExecuTorch's wheel cannot run a Cadence program.
        runners["litert_on_kws"] = partial(_peer_run, "kws", peers.litert, follows)
    else:
        runners["litert"] = partial(_peer_run, name, peers.litert, follows)
    if name in _TINY[:3]:
        runners["tflite_micro"] = partial(_peer_run, name, peers.tflite_micro, same_bits)
    return Work(f"run_{name}", runners)


def _batch(name: str) -> Work:
    runners = {backend: partial(_run_batch, name, backend) for backend in BACKENDS}
    runners["hifi_2_threads"] = partial(_run_batch, name, "hifi", threads=2)
    runners["hifi_twice_at_once"] = partial(twice_at_once, runners["hifi"])
    runners["litert"] = partial(_litert_batch, name)
    return Work(f"run_batch_{name}", runners)


SINGLES = tuple(map(_single, _TINY))
BATCHES = tuple(map(_batch, _TINY))
PROGRAM = _single("kws_dscnn")
MOBILENET = _single("mobilenet_v2")
KEYWORDS = tuple(map(_single, _KEYWORD))
WIDER_TYPES = tuple(
    map(
        _single,
        ("resnet8_float", *(name for name in _BUILT if name.endswith(("int16", "float32")))),
    )
)
COMPARISON = Work(
    "compare_resnet8",
    {
        "hifi_with_reference": partial(_compare, "resnet8"),
        "hifi_with_exact": partial(_compare_with_exact, "resnet8"),
    },
    laps=2,
)
