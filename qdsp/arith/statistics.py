"""Layer norm's mean and inverse deviation, from the integer sums of a row and of its squares.

These steps work on scalars. `scale` and `eps` are float64.
"""

from typing import Any, NamedTuple

import numpy as np

from qdsp.arith.stage import step


@step
class Float64Statistics(NamedTuple):
    scale: float
    eps: float
    length: int

    def apply(self, total: int, squares: int) -> tuple[Any, Any]:
        mean = total / self.length
        # Taken about an integer near the mean, so that nothing cancels.
        near = np.int64(np.rint(mean))
        spread = (squares - 2 * near * total + self.length * near * near) / self.length
        variance = (spread - (mean - near) * (mean - near)) * self.scale * self.scale
        return mean * self.scale, 1.0 / np.sqrt(variance + self.eps)


@step
class MixedStatistics(NamedTuple):
    """Each is computed in float64 and kept in float32."""

    scale: float
    eps: float
    length: int

    def apply(self, total: int, squares: int) -> tuple[Any, Any]:
        mean = np.float32(self.scale * total / self.length)
        square = squares * self.scale * self.scale / self.length
        variance = np.float32(square - np.float64(mean * mean))
        return mean, np.float32(1.0 / np.sqrt(np.float64(variance) + self.eps))


@step
class Float32Statistics(NamedTuple):
    scale: float
    eps: float
    length: int

    def apply(self, total: int, squares: int) -> tuple[Any, Any]:
        scale, length = np.float32(self.scale), np.float32(self.length)
        mean = scale * np.float32(total) / length
        variance = np.float32(squares) * (scale * scale) / length - mean * mean
        return mean, np.float32(1) / np.sqrt(variance + np.float32(self.eps))
