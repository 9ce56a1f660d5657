"""Paths and assertions that all tests share."""

from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
TFLITE_MODELS = ROOT.parent / "shared" / "models" / "tflite"
AUDIO_MODELS = TFLITE_MODELS.with_name("audio")

needs_audio_models = pytest.mark.skipif(
    not AUDIO_MODELS.is_dir(), reason="third-party models in ../shared/models/audio are absent"
)
needs_tflite_models = pytest.mark.skipif(
    not TFLITE_MODELS.is_dir(), reason="third-party models in ../shared/models/tflite are absent"
)


def assert_same_bits(actual, expected):
    __tracebackhide__ = True
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"i{expected.dtype.itemsize}"
    np.testing.assert_array_equal(np.array(actual).view(bits), np.array(expected).view(bits))
