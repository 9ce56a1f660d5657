"""Plans the feature steps whose kernels need tables."""

import numpy as np

from qdsp.kernels.features import logarithm, subtract_noise
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner.plan import Plan

_POINTS = np.arange(129) / 128
# In Q16, how far log2 lies above the straight line from 1 to 2.
_LOG2_ABOVE_CHORD = np.round(65536 * (np.log2(1 + _POINTS) - _POINTS)).astype(np.int32)


def scaled_log(plan: Plan, x: Operand, shift: int, scale: int, highest: int, out: Buffer) -> None:
    """out = min(scale * ln(x * 2^shift), highest), in TFLite Micro's fixed point."""
    plan.call(logarithm, x, shift, _LOG2_ABOVE_CHORD, scale, highest, out)


def spectral_subtraction(
    plan: Plan,
    x: Operand,
    rows: Operand,
    estimate: Buffer,
    results: tuple[Buffer, Buffer],
    *,
    even: tuple[int, int],
    odd: tuple[int, int],
    smoothing_bits: int,
    fraction_bits: int,
    min_signal_remaining: int,
    clamping: bool = False,
) -> None:
    """The results are x without its noise, and the noise, for the first rows[0] rows.

    `even` and `odd` channels each have the weights of the new signal and of the old estimate.
    """
    weights = np.resize(np.array([even, odd], np.uint32), (estimate.size, 2)).T.copy()
    settings = (smoothing_bits, fraction_bits, min_signal_remaining, clamping)
    plan.call(subtract_noise, x, rows, weights[0], weights[1], settings, estimate, *results)
