"""Work that needs a process of its own: start-up time, and memory at the scale of a data set."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.work import Trial, Work
from benchmarks.work.models import path_of, recording
from tests.support import ROOT, assert_same_bits

FEW, MANY = "10000_samples", "100000_samples"
_SCALE_MODEL = "mlp"


@cache
def scratch_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="qdsp-benchmarks-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def _help() -> Trial:
    def check(text: str) -> None:
        assert "compare" in text

    return Trial(partial(python, "-m", "qdsp", "--help"), check, rounds=7)


def _run_resnet8(empty_cache: bool) -> Trial:
    _, inputs, outputs = recording("resnet8")
    source, result = scratch_folder() / "picture.npy", scratch_folder() / "classes.npy"
    np.save(source, inputs[0])
    result.unlink(missing_ok=True)
    command = ("-m", "qdsp", "run", path_of("resnet8"), source, "-b", "hifi", "-o", result)

    def check(_text: str) -> None:
        assert_same_bits(np.load(result).ravel(), outputs[0].ravel())

    if empty_cache:
        folder = tempfile.mkdtemp(dir=scratch_folder())
        return Trial(partial(python, *command, QDSP_CACHE_DIR=folder), check)
    python(*command)
    return Trial(partial(python, *command), check, rounds=5)


@cache
def _data_set(count: int) -> Path:
    """The recorded samples, over and over."""
    path, inputs = scratch_folder() / f"{count}.npy", recording(_SCALE_MODEL).inputs
    np.save(path, np.resize(inputs, (count, *inputs.shape[1:])))
    return path


def _at_scale(function: str, source: str, count: int) -> Trial:
    arguments = (function, source, path_of(_SCALE_MODEL), _data_set(count))
    # Compiling takes time and memory of its own, so an earlier process fills the cache.
    python("-m", "benchmarks.work.at_scale", *arguments[:3], _data_set(1000))

    def call() -> Any:
        return json.loads(python("-m", "benchmarks.work.at_scale", *arguments))

    def check(found: Any) -> None:
        assert found["samples"] == count

    return Trial(call, check, count, own_figures=lambda x: (x["seconds"], x["peak_bytes"]))


def _scale(function: str, source: str) -> Work:
    trial = partial(_at_scale, function, source)
    runners = {FEW: partial(trial, 10_000), MANY: partial(trial, 100_000)}
    return Work(f"scale_{function}_{source}", runners, laps=3, in_child=True)


COLD_START, WARM_START, HELP = (
    Work(name, {"command": trial}, laps=1, in_child=True)
    for name, trial in (
        ("start_resnet8_empty_cache", partial(_run_resnet8, empty_cache=True)),
        ("start_resnet8", partial(_run_resnet8, empty_cache=False)),
        ("start_help", _help),
    )
)
SCALE = tuple(_scale(f, source) for f in ("run_batch", "compare") for source in ("chunked", "mmap"))
