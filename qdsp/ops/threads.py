"""Runs pieces of work on threads. Programs release the GIL, so plain threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from numbers import Integral
from typing import Any, TypeVar

from qdsp.errors import QdspTypeError
from qdsp.ops.checks import check_range

Result = TypeVar("Result")
_MOST_THREADS = 1024


def check_threads(threads: Any) -> None:
    if not isinstance(threads, Integral) or isinstance(threads, bool):
        raise QdspTypeError(f"threads is {threads!r}; give an integer")
    check_range("threads", threads, 1, _MOST_THREADS)


def map_in_order(
    function: Callable[[Any], Result], items: Iterable[Any], executor: Executor, ahead: int
) -> Iterator[Result]:
    """Like `executor.map`, but with at most `ahead` items in flight, so memory stays flat."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_on_threads(
    function: Callable[[Any], Result], items: Iterable[Any], threads: int
) -> Iterator[Result]:
    """The pool lives for one call, so a forked child inherits none."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads, "qdsp") as pool:
        yield from map_in_order(function, items, pool, 4 * threads)
