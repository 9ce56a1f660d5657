"""The three kinds of answer for a layer of TFLite Micro's HiFi build."""

from dataclasses import replace
from typing import Any

from qdsp.registry import Call, Options, Resolution

from ..reference import tflite as reference
from .fixed_point import nnlib


def falls_back(call: Call, options: Options) -> Resolution:
    """The device itself runs the portable kernel."""
    note = "the device runs the reference kernel here"
    return replace(reference.resolve(call, options), evidence="read from source", note=note)


def not_modelled(call: Call, options: Options) -> Resolution:
    note = "what the device runs here is not known; qdsp used the reference arithmetic"
    return replace(reference.resolve(call, options), evidence="not modelled", note=note)


def on_nnlib(function: str, call: Call, options: Options, **kernel: Any) -> Resolution:
    """As `nnlib`. The wrapper derives its multipliers as the portable kernel does."""
    portable = reference.resolve(call, options)
    resolution = replace(nnlib(function, options, **kernel), defects=portable.defects)
    return resolution.with_rules(multiplier=portable.rules.multiplier, floats=portable.rules.floats)


def same_arithmetic(function: str, call: Call, options: Options) -> Resolution:
    """xa_nn_<function>, which follows the portable kernel's formula."""
    portable = reference.resolve(call, options)
    return replace(portable, function=f"xa_nn_{function}", evidence="read from source")
