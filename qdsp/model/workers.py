"""Spreads the chunks of a batch over threads, processes or a cluster, and keeps their order."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import qdsp
from qdsp.errors import QdspTypeError, QdspValueError, require
from qdsp.model.inputs import Batch
from qdsp.ops.direct.arrays import as_array
from qdsp.parallel import PIECES_PER_THREAD, check_threads, map_in_order, map_on_threads
from qdsp.tensor import Array

Result = TypeVar("Result")
Job = Callable[[slice, list[Array]], Result]

# An executor does not tell its size. This many chunks keep a small cluster busy.
_CHUNKS_IN_FLIGHT = 32
_KEPT_JOBS = 4


@dataclass(frozen=True)
class Workers:
    threads: int = 1
    executor: Executor | None = None

    @classmethod
    def checked(cls, threads: Any, executor: Any, *, in_order: bool = False) -> "Workers":
        """With `in_order` each chunk needs the one before it, so the calling thread takes all."""
        check_threads(threads)
        if executor is not None and not isinstance(executor, Executor):
            raise QdspTypeError(
                f"executor is {executor!r:.80}; give a concurrent.futures.Executor, such as a Dask "
                "client's get_executor()"
            )
        if executor is not None and threads != 1:
            raise QdspValueError(f"threads is {threads} beside an executor; give one of the two")
        return cls() if in_order else cls(threads, executor)

    @property
    def chunks_wanted(self) -> int:
        """How many chunks it takes to keep all workers busy."""
        if self.executor is not None:
            return _CHUNKS_IN_FLIGHT
        return 1 if self.threads == 1 else PIECES_PER_THREAD * self.threads

    def map(self, job: Job[Result], batch: Batch, size: int) -> Iterator[tuple[slice, Result]]:
        """(rows, job(rows, inputs)) for each chunk. With an executor, `job` may be pickled.

        Only the calling thread reads the batch, which need not be safe for threads.
        """
        return self.map_items(functools.partial(_on_chunk, job), batch.chunks(size))

    def map_items(self, job: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        """job(item) for each, in order. With an executor, the job and the items may be pickled."""
        if self.executor is None:
            return map_on_threads(job, items, self.threads)
        return map_in_order(_Task(job), items, self.executor, _CHUNKS_IN_FLIGHT)


def _on_chunk(job: Job[Result], chunk: tuple[slice, list[Array]]) -> tuple[slice, Result]:
    rows, inputs = chunk
    # What comes over a network may be misaligned.
    return rows, job(rows, [as_array("a chunk", array) for array in inputs])


class _Task:
    """A job that is pickled once, and that each process unpickles and prepares once."""

    def __init__(self, job: Callable[[Any], Any] | None, parcel: bytes = b"") -> None:
        self._job, self._parcel, self._version = job, parcel, qdsp.__version__

    def __call__(self, item: Any) -> Any:
        require(
            self._version == qdsp.__version__,
            f"a worker has qdsp {qdsp.__version__}, which may compute other bits; install qdsp "
            f"{self._version} there",
        )
        # Opened here and not on arrival, so that an error reaches the caller and spares the pool.
        return (self._job or _open(self._parcel))(item)

    def __reduce__(self) -> tuple[Any, ...]:
        self._parcel = self._parcel or pickle.dumps(self._job)
        return _Task, (None, self._parcel), {"_version": self._version}


@functools.lru_cache(_KEPT_JOBS)
def _open(parcel: bytes) -> Any:
    return pickle.loads(parcel)
