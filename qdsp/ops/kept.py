"""A few plans under their keys. Comparing keys is quicker than hashing the constants in them."""

from typing import Any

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
