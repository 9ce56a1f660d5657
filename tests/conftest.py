import signal

import pytest
from hypothesis import HealthCheck, settings

from qdsp.registry import catalog

# A first example may compile a kernel, so none has a deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _forget_registered_targets():
    """So that no test depends on which ones ran before it."""
    yield
    for name in catalog._loaded.keys() - catalog._installed().keys():
        del catalog._loaded[name]
        catalog.parsed.clear()
