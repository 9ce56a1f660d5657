"""All operators. A module in one of the operator packages registers its own by being imported."""

import functools
import importlib
import pkgutil

from qdsp.ops.definition import OPERATORS, Operator, Runtime

_PACKAGES = {"executorch": ("executorch", "aten"), "tflite": ("tflite",)}


@functools.cache
def _import_packages(runtime: str) -> None:
    for name in _PACKAGES[runtime]:
        package = importlib.import_module(f"qdsp.ops.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def operators(runtime: Runtime | None = None) -> dict[str, Operator]:
    """By name: those of one runtime, or of all."""
    runtimes = [runtime] if runtime else list(_PACKAGES)
    for name in runtimes:
        _import_packages(name)
    return {name: found for name, found in OPERATORS.items() if found.runtime in runtimes}
