"""Machine code on disk.

Numba's own cache watches one source file per kernel and pickles argument types. This one is keyed
on every source that can shape the code, and holds plain object files. A file that is missing,
damaged or cannot be written is a miss and nothing worse.
"""

import contextlib
import hashlib
import os
import struct
import sys
from pathlib import Path

import llvmlite
import numba
import platformdirs

from qdsp.files import atomic_write
from qdsp.simd.isa import ISA, MACHINE

_PACKAGE = Path(__file__).resolve().parent.parent
_COMPILED_FOLDERS = ("arith", "kernels", "native", "simd")


def _environment_digest() -> str | None:
    sources = sorted(path for f in _COMPILED_FOLDERS for path in (_PACKAGE / f).rglob("*.py"))
    settings = (numba.config.BOUNDSCHECK, numba.config.OPT, numba.config.LOOP_VECTORIZE)
    versions = (sys.hexversion, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((versions, settings, MACHINE, ISA.name)).encode())
    for path in sources:
        digest.update(path.read_bytes())
    # Without sources, as in a frozen application, staleness could not be seen.
    return digest.hexdigest()[:24] if sources else None


# Taken at import, so that it describes the sources that this process runs.
_DIGEST = _environment_digest()


def covers(module: str) -> bool:
    """Whether the key would notice an edit to that module. Other code is never cached."""
    return _DIGEST is not None and module.startswith(tuple(f"qdsp.{f}." for f in _COMPILED_FOLDERS))


def folder() -> Path:
    shared = os.environ.get("NUMBA_CACHE_DIR")
    default = Path(shared, "qdsp") if shared else platformdirs.user_cache_path("qdsp")
    return Path(os.environ.get("QDSP_CACHE_DIR") or default)


def _path(key: str) -> Path:
    return folder() / str(_DIGEST) / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.code"


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(f"{_DIGEST}{key}".encode() + body).digest()


def read(key: str) -> list[bytes] | None:
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    checksum, body = data[:32], data[32:]
    if checksum != _checksum(key, body):
        return None
    parts = []
    while body:
        (size,) = struct.unpack_from("<Q", body)
        parts.append(body[8 : 8 + size])
        body = body[8 + size :]
    return parts


def write(key: str, parts: list[bytes]) -> None:
    body = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(_checksum(key, body) + body)
