"""What the command says beside its results. All of it goes to standard error."""

import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from qdsp.errors import QdspWarning
from qdsp.text import printable


def say(message: str) -> None:
    print("qdsp:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def note(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say(f"note: {sentence}")


def escaping_streams() -> None:
    """A character that the terminal lacks is printed as an escape, and stops nothing."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each distinct warning once, on a line of its own and without a source location."""
    seen: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            say(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", QdspWarning)
        warnings.showwarning = show
        yield
