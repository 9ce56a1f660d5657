"""Connects to a Dask cluster, which is an optional extra."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import qdsp
from qdsp.cli.messages import note
from qdsp.errors import QdspValueError
from qdsp.model.model import Model, network_of

_CONNECT_SECONDS = 5


@contextmanager
def executor_at(address: str | None, model: Model) -> Iterator[Executor | None]:
    """The cluster's executor, or None if the work stays in this process."""
    if address is not None and not address.strip():
        raise QdspValueError("--scheduler is empty; give an address such as tcp://HOST:8786")
    if address is not None and network_of(model).state.carried:
        note(["The model keeps state, so its samples run here in order, not on the cluster."])
        address = None
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise QdspValueError(
            "--scheduler needs Dask; run pip install 'dask[distributed]'"
        ) from None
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
        _check_workers(client, address)
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, distributed.KilledWorker) as error:
            raise QdspValueError(
                f"the Dask cluster at {address} dropped the work ({error!r}); see its logs"
            ) from None


def _check_workers(client: Any, address: str) -> None:
    """Another version of qdsp might compute other bits."""
    versions = client.run(metadata.version, "qdsp", on_error="return")
    if not versions:
        raise QdspValueError(
            f"the Dask scheduler at {address} has no workers; start some with `dask worker`"
        )
    own = qdsp.__version__
    for worker, version in versions.items():
        if version != own:
            found = f"qdsp {version}" if isinstance(version, str) else "no qdsp"
            raise QdspValueError(f"the Dask worker {worker} has {found}; install qdsp {own} there")
