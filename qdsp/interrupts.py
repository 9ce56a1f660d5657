"""Keeps Ctrl-C out of code that cannot recover from it."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Handle SIGINT and SIGTERM only when the block ends, so the block must be short.

    An exception at a random point leaves Numba's compiler, or an import, half done for good.
    """
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers = {number: found for number, found in handlers.items() if in_main and callable(found)}
    caught: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda received, _: caught.append(received))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
