"""Connects to a Dask cluster, which is an optional extra."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from qdsp.errors import QdspValueError

_CONNECT_SECONDS = 5


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    if not address.strip():
        raise QdspValueError("--scheduler is empty; give an address such as tcp://HOST:8786")
    try:
        import distributed
    except ImportError:
        raise QdspValueError("--scheduler needs Dask; run pip install 'qdsp[dask]'") from None
    # Dask logs a traceback for each error that it also raises.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise QdspValueError(
            f"cannot reach a Dask scheduler at {address} ({error}); start one with "
            "`dask scheduler`, and give the address that it prints"
        ) from None
    with client:
        if not client.nthreads():
            raise QdspValueError(
                f"the Dask scheduler at {address} has no workers; start some with `dask worker`"
            )
        yield client.get_executor(pure=False)
