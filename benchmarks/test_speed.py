"""Times one runner on one work, once its result has been checked."""

import functools
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any

import pytest

from benchmarks.results import Measurement
from benchmarks.work import Trial, Work
from qdsp.analysis.benchmark import time_calls

_LAP_SECONDS = 0.04


@functools.lru_cache(maxsize=16)
def checked_trial(work: Work, runner: str) -> Trial:
    trial = work.runners[runner]()
    if not work.in_child:
        trial.check(trial.call())
    return trial


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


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
    if request.config.getoption("check_only"):
        trial.check(trial.call())
        return
    if work.in_child:
        # There is no warm-up, since a cold start must stay cold.
        seconds, result = min((timed(trial.call) for _ in range(trial.rounds)), key=itemgetter(0))
    else:
        seconds, result = time_calls([trial.call], _LAP_SECONDS)[0].fastest, trial.call()
    trial.check(result)
    peak = None
    if trial.own_figures:
        seconds, peak = trial.own_figures(result)
    elif runner.startswith(("hifi", "reference")) and not work.in_child:
        peak = allocated_peak(trial.call)
    record(("measurement", Measurement([seconds / trial.samples], trial.macs, peak)))
