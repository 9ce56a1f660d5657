"""The micro frontend's own C code, which the package pymicro-features holds."""

import ctypes
import platform
from ctypes import POINTER, byref, c_float, c_int, c_size_t, c_uint16

import numpy as np
import pytest

# The fields of FrontendConfig in order, by the names that qdsp.MicroFrontend gives them.
_FIELDS = {
    "window_size_ms": c_size_t,
    "window_step_ms": c_size_t,
    "num_channels": c_int,
    "upper_band_limit": c_float,
    "lower_band_limit": c_float,
    "unused": c_int,
    "smoothing_bits": c_int,
    "even_smoothing": c_float,
    "odd_smoothing": c_float,
    "min_signal_remaining": c_float,
    "enable_pcan": c_int,
    "pcan_strength": c_float,
    "pcan_offset": c_float,
    "gain_bits": c_int,
    "enable_log": c_int,
    "scale_shift": c_int,
}


class _Config(ctypes.Structure):
    _fields_ = list(_FIELDS.items())


class _Output(ctypes.Structure):
    _fields_ = [("values", POINTER(c_uint16)), ("size", c_size_t)]


def _package(name):
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) >= (2, 41):
        pytest.skip("the oracle's tables come from log1pf, which this C library rounds otherwise")
    return pytest.importorskip(name, reason="pymicro-features, the oracle, is not installed")


def c_features(settings, samples):
    """uint16 [rows, channels] for any settings, or None if the library refuses them."""
    library = ctypes.CDLL(_package("micro_features_cpp").__file__)
    library.FrontendProcessSamples.restype = _Output
    config = _Config(*(getattr(settings, name, 0) for name in _FIELDS))
    state, read, rows = (ctypes.c_int64 * 256)(), c_size_t(), []
    if not library.FrontendPopulateState(byref(config), state, settings.sample_rate):
        return None
    while len(samples):
        sound = (samples.ctypes.data_as(ctypes.c_void_p), c_size_t(len(samples)))
        output = library.FrontendProcessSamples(state, *sound, byref(read))
        rows += [output.values[: output.size]] if output.size else []
        samples = samples[read.value :]
    library.FrontendFreeStateContents(state)
    return np.array(rows, np.uint16).reshape(-1, settings.num_channels)


def wake_word_features(samples):
    """int8 [rows, 40] through the package's own interface, scaled as ESPHome does."""
    frontend = _package("pymicro_features").MicroFrontend()
    pieces = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    rows = [frontend.process_samples(piece.tobytes()).features for piece in pieces]
    values = np.rint(np.array(rows[2:]) * 25.6).astype(int)
    return np.minimum((256 * values + 333) // 666 - 128, 127).astype(np.int8)
