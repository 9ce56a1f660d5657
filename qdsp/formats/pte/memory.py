"""Which tensor each byte of the memory plan holds, as the instructions go by."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from qdsp.tensor import Tensor


class _Span(NamedTuple):
    start: int
    end: int
    tensor: Tensor
    # Where the tensor starts. It lies before `start` once its head is overwritten.
    origin: int


class Arena:
    def __init__(self) -> None:
        # In order, and without overlaps.
        self._spans: list[_Span] = []

    def write(self, start: int, tensor: Tensor) -> None:
        end = start + tensor.nbytes
        first = bisect_right(self._spans, start, key=lambda span: span.end)
        last = bisect_left(self._spans, end, key=lambda span: span.start)
        hit = self._spans[first:last]
        head = [span._replace(end=start) for span in hit[:1] if span.start < start]
        tail = [span._replace(start=end) for span in hit[-1:] if span.end > end]
        self._spans[first:last] = [*head, _Span(start, end, tensor, start), *tail]

    def overlaps(self, start: int, size: int) -> bool:
        """Whether any of these bytes has been written."""
        first = bisect_right(self._spans, start, key=lambda span: span.end)
        return first < len(self._spans) and self._spans[first].start < start + size

    def holder(self, start: int, size: int) -> tuple[Tensor, int] | None:
        """The one tensor that holds all these bytes, and their offset in it."""
        position = bisect_right(self._spans, start, key=lambda span: span.start) - 1
        if position < 0 or self._spans[position].end < start + size:
            return None
        span = self._spans[position]
        return span.tensor, start - span.origin
