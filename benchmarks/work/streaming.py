"""Wake-word models that carry state from one invocation to the next."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pytest

import qdsp
from benchmarks.work import BACKENDS, Trial, Work, peers
from benchmarks.work.checks import follows, same_bits
from benchmarks.work.models import Recording
from qdsp.tensor import Array
from tests.support import AUDIO_MODELS

_FOLDER = AUDIO_MODELS / "microwakeword"
_WORDS = ("alexa", "hey_jarvis", "okay_nabu")


@cache
def _recording(word: str) -> Recording:
    """The features of the word's clips, one after another, and TFLite Micro's scores for them."""
    if not _FOLDER.is_dir():
        pytest.skip("the third-party models in ../shared/models/audio are absent")
    file, pipeline = (
        (_FOLDER / f"{word}.tflite").read_bytes(),
        qdsp.AudioPipeline(_FOLDER / f"{word}.json"),
    )
    rows = np.concatenate(
        [pipeline.features(clip) for clip in sorted(_FOLDER.glob(f"{word}_*.wav"))]
    )
    (tensor,) = qdsp.load(file).inputs
    inputs = np.resize(rows, (1000, *tensor.shape))
    return Recording(file, inputs, np.array([*map(peers.tflite_micro(file), inputs)]))


def _trial(word: str, runner: str, whole_stream: bool) -> Trial:
    """A timed call finds whatever state the last one left, so a fresh model is what is checked."""
    file, inputs, outputs = _recording(word)

    def loaded() -> tuple[Callable[..., Any], Callable[[], Any]]:
        """What runs one invocation, and what runs them all in the way that is timed."""
        model, samples = qdsp.load(file), list(inputs)

        def own(x: Array) -> Any:
            return model.run(x, backend=runner)

        one = peers.litert(file) if runner == "litert" else own
        if whole_stream and runner != "litert":
            return one, partial(model.run_batch, inputs, backend=runner)
        return one, lambda: list(map(one, samples))

    @cache
    def check() -> None:
        (follows if runner == "litert" else same_bits)(outputs)(loaded()[1]())

    one, every = loaded()
    if whole_stream:
        return Trial(every, lambda _: check(), len(inputs))
    return Trial(partial(one, inputs[0]), lambda _: check())


def _work(name: str, word: str, whole_stream: bool) -> Work:
    runners = (*BACKENDS, "litert")
    return Work(f"{name}_{word}", {r: partial(_trial, word, r, whole_stream) for r in runners})


INVOCATIONS = tuple(_work("run", word, False) for word in _WORDS)
STREAMS = tuple(_work("run_batch", word, True) for word in _WORDS)
