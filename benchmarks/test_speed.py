"""Times one runner on one work, once its result has been checked."""

import functools
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from benchmarks.results import Measurement
from benchmarks.work import Trial, Work


@functools.lru_cache(maxsize=8)
def checked_trial(work: Work, runner: str) -> Trial:
    trial = work.runners[runner]()
    if not work.in_child:
        trial.check(trial.call())
    return trial


def allocated_peak(call: Callable[[], object]) -> int:
    """The most that a call holds at once. A new thread has to allocate its workspace too."""
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# pytest would otherwise record a warning at every call, and that would be timed.
@pytest.mark.filterwarnings("ignore")
def test_speed(request: pytest.FixtureRequest, work: Work, runner: str) -> None:
    record = request.node.user_properties.append
    record(("entry", (work.name, runner)))
    trial = checked_trial(work, runner)
    benchmark: Any = request.getfixturevalue("benchmark")
    benchmark.group = work.name
    if work.in_child:
        result = benchmark.pedantic(trial.call, rounds=trial.rounds)
    else:
        result = benchmark(trial.call)
    trial.check(result)
    if benchmark.disabled:
        return
    seconds, peak = benchmark.stats["min"], None
    if trial.own_figures:
        seconds, peak = trial.own_figures(result)
    elif runner.startswith(("hifi", "reference")) and not work.in_child:
        peak = allocated_peak(trial.call)
    record(("measurement", Measurement([seconds / trial.samples], trial.macs, peak)))
