"""Rewrites a plan's calls so that a kernel writes its result where, and how, the next one reads it.

Each pass removes a copy whose source is scratch that nothing needs afterwards. None needs to know
which arguments a kernel writes: it only asks which calls mention a buffer at all.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from qdsp.kernels.conv import convolve
from qdsp.kernels.movement import copy_bytes, fill_gaps, pad_rows
from qdsp.native.arguments import Buffer, buffers_in, map_buffers
from qdsp.native.calls import Branch, KernelCall, Loop, Statement
from qdsp.tensor import Array

# A buffer that lives through more calls than this is left alone, which bounds the planning time.
_LONGEST_LIFE = 300


def optimize(statements: Sequence[Statement]) -> list[Statement]:
    """Run the passes on each stretch of calls that has no control flow in it."""
    uses = Counter(buffer.slot for buffer in _all_buffers(statements))

    def visit(statements: Sequence[Any]) -> Iterator[Any]:
        for are_calls, group in groupby(statements, lambda s: isinstance(s, KernelCall)):
            if are_calls:
                stretch = _Stretch(list(group), uses)
                _forward_copies(stretch)
                _fold_padding(stretch)
                yield from filter(None, stretch.calls)
                continue
            for statement in group:
                lists = {k: v for k, v in vars(statement).items() if isinstance(v, list)}
                yield replace(statement, **{k: list(visit(v)) for k, v in lists.items()})

    return list(visit(statements))


def _all_buffers(statements: Sequence[Statement]) -> Iterator[Buffer]:
    for statement in statements:
        yield from buffers_in(tuple(vars(statement).values()))
        if isinstance(statement, Branch):
            yield from _all_buffers(statement.then + statement.otherwise)
        elif isinstance(statement, Loop):
            yield from _all_buffers(statement.test + statement.body)


class _Stretch:
    """Calls that run in a row. One that is removed leaves None, so that indices stay valid."""

    def __init__(self, calls: list[Any], uses: Counter[int]) -> None:
        self.calls: list[Any] = [None] * len(calls)
        self._buffers: list[list[Buffer]] = [[] for _ in calls]
        self._users: dict[int, set[int]] = defaultdict(set)
        for index, call in enumerate(calls):
            self.put(index, call)
        here = Counter(buffer.slot for buffers in self._buffers for buffer in buffers)
        self._local = {slot for slot in here if here[slot] == uses[slot]}

    def put(self, index: int, call: KernelCall | None) -> None:
        for buffer in self._buffers[index]:
            self._users[buffer.slot].discard(index)
        self.calls[index], self._buffers[index] = call, [*buffers_in(call.args)] if call else []
        for buffer in self._buffers[index]:
            self._users[buffer.slot].add(index)

    def makers(self, index: int, source: Any, target: Buffer) -> list[int]:
        """The calls that use `source` before the one at `index` copies it to `target`.

        It is empty unless they could all use `target` instead, and nothing else would notice.
        """
        if not (isinstance(source, Buffer) and source.is_scratch and source.slot in self._local):
            return []
        *earlier, last = sorted(self._users[source.slot])
        if last != index or not earlier or index - earlier[0] > _LONGEST_LIFE:
            return []
        meanwhile = [buffer for buffers in self._buffers[earlier[0] : index] for buffer in buffers]
        inside = all(source.holds(buffer) for buffer in meanwhile if buffer.slot == source.slot)
        free = target.slot != source.slot and not any(map(target.overlaps, meanwhile))
        return earlier if inside and free else []


def _forward_copies(stretch: _Stretch) -> None:
    """Compute a value where it would be copied to: a reshape, part of a concatenation, or state."""
    for index, call in enumerate(stretch.calls):
        if call.kernel is copy_bytes and (makers := stretch.makers(index, *call.args)):
            for maker in makers:
                old = stretch.calls[maker]
                args = map_buffers(partial(_moved, *call.args), old.args)
                stretch.put(maker, replace(old, args=args))
            stretch.put(index, None)


def _moved(source: Buffer, target: Buffer, buffer: Buffer) -> Buffer:
    if buffer.slot != source.slot:
        return buffer
    return replace(buffer, slot=target.slot, offset=buffer.offset - source.offset + target.offset)


def _fold_padding(stretch: _Stretch) -> None:
    """Let a padded copy be written by what made its input: a convolution, or another such copy."""
    # The last goes first, so that two paddings become one before a convolution takes that over.
    for index in reversed(range(len(stretch.calls))):
        pad = stretch.calls[index]
        if not (pad and pad.kernel is pad_rows):
            continue
        makers = stretch.makers(index, pad["x"], pad["out"])
        calls = [stretch.calls[maker] for maker in makers]
        if len(calls) == 1 and (both := _both_paddings(calls[0], pad)):
            stretch.put(makers[0], both)
            stretch.put(index, None)
        elif calls and _can_write_padded(calls, pad):
            for maker, call in zip(makers, calls, strict=True):
                stretch.put(maker, _writing_padded(call, pad))
            gaps = tuple(pad[name] for name in ("starts", "length", "fill", "out"))
            stretch.put(index, KernelCall(fill_gaps, gaps) if _has_gaps(pad) else None)


def _has_gaps(pad: KernelCall) -> bool:
    return bool(pad["starts"].size * pad["length"] < pad["out"].size)


def _padded_index(pad: KernelCall, index: Any) -> Array:
    """Where the copy puts the value at that index of its input."""
    row, column = np.divmod(index, pad["length"])
    return pad["starts"][row] + column


def _both_paddings(first: KernelCall, pad: KernelCall) -> KernelCall | None:
    """One call for two, if the first only moves whole rows, and they agree on the filler."""
    x = pad["x"]
    if first.kernel is not pad_rows or first["offset"] or first["x"].dtype != first["out"].dtype:
        return None
    if (first["out"].nbytes, first["out"].dtype.itemsize) != (x.nbytes, x.dtype.itemsize):
        return None
    stored = np.array([first["fill"]]).astype(first["out"].dtype).view(x.dtype)
    fill, offset, own = (
        np.array(v).astype(pad["out"].dtype) for v in (stored, pad["offset"], [pad["fill"]])
    )
    splits = (first["starts"] % pad["length"] + first["length"] > pad["length"]).any()
    fill += offset
    if splits or (_has_gaps(pad) and fill.tobytes() != own.tobytes()):
        return None
    starts = _padded_index(pad, first["starts"])
    return pad.changed(
        x=first["x"].view(x.dtype), starts=starts, length=first["length"], fill=fill.item()
    )


def _targets(call: KernelCall, x: Buffer) -> tuple[Array, int]:
    """The indices in `x` at which a convolution's rows start, and at which its output ends."""
    first = (call["out"].offset - x.offset) // x.dtype.itemsize
    return call["targets"] + first, first + call["out"].size


def _can_write_padded(calls: list[KernelCall], pad: KernelCall) -> bool:
    x, out = pad["x"], pad["out"]
    for call in calls:
        mentions = [buffer for buffer in buffers_in(call.args) if buffer.slot == x.slot]
        if call.kernel is not convolve or mentions != [call["out"]]:
            return False
        if not call["narrowing"]:
            encodes = call["out"].dtype == x.dtype == out.dtype and not pad["offset"]
        else:
            # To be widened, the bytes must be read with the sign that they were written with.
            as_written = x.dtype == (np.uint8 if call["narrowing"].offset else np.int8)
            encodes = x.dtype.itemsize == 1 and (
                out.dtype.itemsize == 1 or (as_written and out.dtype == np.int16)
            )
        if not encodes:
            return False
    # A row of a tile is stored in one piece, so none may run on past a gap.
    rows = np.concatenate([_targets(call, x)[0] for call in calls])
    return x.size == pad["starts"].size * pad["length"] and (
        np.unique(rows[rows % pad["length"] == 0]).size == pad["starts"].size
    )


def _writing_padded(call: KernelCall, pad: KernelCall) -> KernelCall:
    targets, end = _targets(call, pad["x"])
    narrowing = call["narrowing"]
    return call.changed(
        narrowing=narrowing and narrowing._replace(offset=narrowing.offset + pad["offset"]),
        targets=_padded_index(pad, targets),
        out=pad["out"].ravel()[: int(_padded_index(pad, end - 1)) + 1],
    )
