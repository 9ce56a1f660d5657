"""What is timed. A work is one problem; a runner is qdsp on a backend, or a peer."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

BACKENDS = ("hifi", "reference")


@dataclass(frozen=True)
class Trial:
    call: Callable[[], Any]
    # Given what `call` returned, fails if it is wrong.
    check: Callable[[Any], None]
    # Times and multiply-accumulates are per sample.
    samples: int = 1
    macs: int = 0
    # For work in a child process: how often to start it, and its own seconds and peak bytes.
    rounds: int = 1
    own_figures: Callable[[Any], tuple[float, int]] | None = None


@dataclass(frozen=True, eq=False)
class Work:
    name: str
    # Each sets its trial up, or skips with a reason.
    runners: Mapping[str, Callable[[], Trial]]
    # How many turns each runner gets.
    laps: int = 7
    in_child: bool = False


def twice_at_once(runner: Callable[[], Trial]) -> Trial:
    """Two whole calls that share no work: what the machine's second core gives."""
    trial, other = runner(), ThreadPoolExecutor(1)

    def call() -> Any:
        second = other.submit(trial.call)
        trial.call()
        return second.result()

    return replace(trial, call=call, samples=2 * trial.samples)
