"""The tables that the micro frontend computes at start-up.

Every operation is in float32, in the C code's order: tables computed in double give other
features. No float32 function of the host is called, so the tables are the same everywhere.
"""

import math

import numpy as np

from qdsp.errors import require
from qdsp.tensor import Array

_F = np.float32
WEIGHT_BITS = 12
# The coefficients of fdlibm's log1pf: its series, and ln 2 in two parts.
_SERIES = np.array(
    [0.66666669, 0.40000001, 0.28571430, 0.22222199, 0.18183573, 0.15313838, 0.14798199], _F
)
_LN_2_HIGH, _LN_2_LOW = _F(6.9313812256e-01), _F(9.0580006145e-06)


def hann_window(size: int) -> Array:
    angles = _F(2 * math.pi) / _F(size) * (np.arange(size, dtype=_F) + _F(0.5))
    return _to_weights(_F(0.5) - _F(0.5) * np.cos(angles.astype(float)).astype(_F))


def mel_bank(
    sample_rate: int, fft_length: int, channels: int, lower: float, upper: float
) -> tuple[Array, ...]:
    """The five tables of the `filter_bank` kernel. The weights are indexed by bin."""
    bins = fft_length // 2 + 1
    hertz_per_bin = _F(0.5) * _F(sample_rate) / _F(bins - 1)
    low, high = _mel(np.array([lower, upper], _F))
    edges = low + (high - low) / _F(channels + 1) * np.arange(channels + 2, dtype=_F)
    mels = _mel(np.arange(bins, dtype=_F) * hertz_per_bin)
    first = int(_F(1.5) + _F(lower) / hertz_per_bin)
    ends = np.maximum(np.searchsorted(mels, edges[1:], "right"), first)
    require(
        ends[-1] < bins,
        f"upper_band_limit is {upper:g}; give less than half the sample rate of {sample_rate}",
    )
    starts = np.array([first, *ends[:-1]])
    band = np.repeat(np.arange(channels + 1), ends - starts)
    share = np.zeros(bins, _F)
    used = slice(first, ends[-1])
    share[used] = (edges[band + 1] - mels[used]) / (edges[band + 1] - edges[band])
    places = (table.astype(np.int16) for table in (starts, starts, ends - starts))
    return _to_weights(share), _to_weights(_F(1) - share), *places


def gain_table(strength: float, offset: float, gain_bits: int, input_bits: int) -> Array:
    """PCAN's table: the gains of 0 and 1, then a parabola for each further bit length."""

    def gain(noise: int) -> int:
        base = _F(noise) / _F(2**input_bits) + _F(offset)
        with np.errstate(divide="ignore", over="ignore"):
            power = _F(np.float64(base) ** -np.float64(_F(strength)))
            return int(np.minimum(_F(2**gain_bits) * power + _F(0.5), 32767))

    table = [gain(0), gain(1)]
    for start in (2**bits for bits in range(1, 32)):
        first, middle, last = gain(start), gain(start * 3 // 2), gain(min(2 * start, 2**32 - 1))
        linear = 4 * (middle - first) - (last - first)
        table += (first, linear, last - first - linear, 0)
    return np.array(table).astype(np.int16)


def _to_weights(shares: Array) -> Array:
    return np.floor(shares * _F(2**WEIGHT_BITS) + _F(0.5)).astype(np.int16)


def _mel(hertz: Array) -> Array:
    return _F(1127) * _log1p(hertz / _F(700))


def _log1p(x: Array) -> Array:
    """For x >= 0, by the method of fdlibm, as in glibc 2.36.

    That is not always correctly rounded. A log1p that is would change two of microWakeWord's
    filter weights by 1, and with them about 1 feature in 60,000.
    """
    one, half, small = _F(1), _F(0.5), x < _F(0.41422)
    total = one + x
    mantissa, exponent = np.frexp(total)
    lost = np.where(exponent > 1, one - (total - x), x - (total - one)) / total
    is_low = mantissa < _F(0.70710701)
    k = np.where(small, 0, exponent - is_low).astype(_F)
    f = np.where(small, x, np.where(is_low, mantissa + mantissa, mantissa) - one)
    s, half_square, series = f / (_F(2) + f), half * f * f, _F(0)
    for coefficient in _SERIES[::-1]:
        series = s * s * (coefficient + series)
    correction = s * (half_square + series) + np.where(small, _F(0), k * _LN_2_LOW + lost)
    return np.asarray(k * _LN_2_HIGH - (half_square - correction - f))
