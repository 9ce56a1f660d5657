"""Finds a bad output path before the work starts."""

import os
from contextlib import suppress

from qdsp.errors import FileError
from qdsp.files import PathLike, as_path, atomic_write


class _Abandoned(Exception):
    """Ends a trial write before it replaces anything."""


def check_writable(path: PathLike, *sources: str | None) -> None:
    """`sources` are the files that the command reads, none of which may be replaced."""
    target = as_path(path)
    if os.path.isdir(target):
        raise FileError(f"cannot write {path}: it is a folder; name a file in it")
    if os.path.isfile(target):
        if any(source and os.path.exists(source) and target.samefile(source) for source in sources):
            raise FileError(f"cannot write {path}: the command reads it; choose another name")
    elif os.path.exists(target):
        return  # A trial would end a pipe for its reader.
    with suppress(_Abandoned), atomic_write(target):
        raise _Abandoned
