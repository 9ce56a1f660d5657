"""A linear layer's weight, prepared once for many calls."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdsp.ops.checks import check_rank, check_type
from qdsp.ops.direct.arrays import as_array
from qdsp.tensor import Array, Shape, Tensor


class PackedWeight:
    """Made by `pack_weight`. `np.asarray` gives the weight back."""

    def __init__(self, weight: ArrayLike) -> None:
        values = as_array("weight", weight).copy()
        values.flags.writeable = False
        self._values = values
        self._tensor = Tensor(values.shape, values.dtype, value=values)
        check_type("weight", self._tensor, "int8", "uint8", "int16")
        check_rank("weight", self._tensor, "N, K")
        # The calls made with this weight. They go when it does.
        self._plans = Kept()

    @property
    def shape(self) -> Shape:
        return self._values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        # The packing depends on the CPU, so it is made anew.
        return pack_weight, (self._values,)

    def __repr__(self) -> str:
        return f"PackedWeight(shape={self.shape}, dtype={self.dtype})"


def pack_weight(weight: ArrayLike) -> PackedWeight:
    """A copy of weight[N, K] in the tuned kernel's layout, accepted wherever a linear weight is."""
    return weight if isinstance(weight, PackedWeight) else PackedWeight(weight)


KEPT_BYTES = 32 << 20
_KEPT_PLANS = 64


class Kept:
    def __init__(self) -> None:
        # Keys, plans and the bytes in the keys. Replaced as a whole, so threads need no lock.
        self.entries: tuple[tuple[Any, ...], tuple[Any, ...], int] = (), (), 0

    def add(self, key: Any, plan: Any, size: int) -> None:
        if size >= KEPT_BYTES:
            return
        keys, plans, total = self.entries
        if len(keys) >= _KEPT_PLANS or total + size >= KEPT_BYTES:
            keys, plans, total = (), (), 0
        self.entries = (key, *keys), (plan, *plans), total + size
