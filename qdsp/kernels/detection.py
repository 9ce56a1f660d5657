"""The end of an SSD detector: boxes from anchors, then non-maximum suppression.

A box is four floats: top, left, bottom, right. The scores have a row per box, whose last `classes`
values count; one before them is the background's.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.simd.jit import INLINE, KERNEL
from qdsp.tensor import Array


class Suppression(NamedTuple):
    """The least score of a detection, and the greatest overlap that two may have."""

    score: Any
    overlap: Any


class Detections(NamedTuple):
    """The operator's outputs, which start as zeros."""

    boxes: Any
    classes: Any
    scores: Any
    found: Any


@njit(**KERNEL)
def decode_boxes(codes: Array, anchors: Array, scales: Array, empty: Array, boxes: Array) -> None:
    """A code and an anchor each begin with y, x, height, width. `empty` counts the flat sides."""
    length = codes.size // (boxes.size // 4)
    for box in range(boxes.size // 4):
        for axis in range(2):
            code, at = box * length + axis, 4 * box + axis
            size = np.float64(anchors[at + 2])
            center = np.float32(codes[code] / scales[axis] * size + anchors[at])
            half = np.float32(0.5 * math.exp(codes[code + 2] / scales[axis + 2]) * size)
            boxes[at], boxes[at + 2] = center - half, center + half
            empty[0] += boxes[at] >= boxes[at + 2]


@njit(**INLINE)
def _intersection_over_union(boxes: Array, a: int, b: int) -> Any:
    zero = np.float32(0)
    height = min(boxes[a + 2], boxes[b + 2]) - max(boxes[a], boxes[b])
    width = min(boxes[a + 3], boxes[b + 3]) - max(boxes[a + 1], boxes[b + 1])
    first = (boxes[a + 2] - boxes[a]) * (boxes[a + 3] - boxes[a + 1])
    second = (boxes[b + 2] - boxes[b]) * (boxes[b + 3] - boxes[b + 1])
    shared = max(height, zero) * max(width, zero)
    return zero if first <= 0 or second <= 0 else shared / (first + second - shared)


@njit(**INLINE)
def _take_best(boxes: Array, candidates: Array, limits: Suppression) -> int:
    """The first box with the best score, or -1. It and those that it hides become NaN."""
    best = -1
    for box in range(candidates.size):
        if candidates[box] >= limits.score and (best < 0 or candidates[box] > candidates[best]):
            best = box
    for box in range(candidates.size if best >= 0 else 0):
        if box == best or _intersection_over_union(boxes, 4 * best, 4 * box) > limits.overlap:
            candidates[box] = np.nan
    return best


@njit(**INLINE)
def _write(out: Detections, slot: int, boxes: Array, box: int, label: Any, score: Any) -> None:
    out.classes[slot], out.scores[slot] = label, score
    for side in range(4):
        out.boxes[4 * slot + side] = boxes[4 * box + side]


@njit(**INLINE)
def _insert(
    out: Detections, first: int, end: int, boxes: Array, box: int, label: int, score: Any
) -> None:
    """Into the slots from `first` on, which are sorted by score. Slot `end` is free, if any."""
    slot = end
    while slot > first and score > out.scores[slot - 1]:
        slot -= 1
        if slot + 1 < out.scores.size:
            _write(out, slot + 1, out.boxes, slot, out.classes[slot], out.scores[slot])
    if slot < out.scores.size:
        _write(out, slot, boxes, box, label, score)


@njit(**KERNEL)
def suppress_by_class(
    boxes: Array,
    scores: Array,
    classes: int,
    per_class: int,
    limits: Suppression,
    candidates: Array,
    out: Detections,
) -> None:
    """Keeps up to `per_class` boxes of each class, and then the best of all those."""
    length, count = scores.size // candidates.size, 0
    for label in range(classes):
        column = length - classes + label
        for box in range(candidates.size):
            candidates[box] = scores[box * length + column]
        for _ in range(min(per_class, out.scores.size)):
            box = _take_best(boxes, candidates, limits)
            if box < 0:
                break
            _insert(out, 0, count, boxes, box, label, scores[box * length + column])
            count = min(count + 1, out.scores.size)
    out.found[0] = count


@njit(**KERNEL)
def suppress_at_once(
    boxes: Array,
    scores: Array,
    classes: int,
    per_box: int,
    limits: Suppression,
    candidates: Array,
    out: Detections,
) -> None:
    """Each box competes with its best score, and then reports its `per_box` best classes."""
    length, count = scores.size // candidates.size, 0
    for box in range(candidates.size):
        row = (box + 1) * length - classes
        candidates[box] = scores[row]
        for at in range(row, row + classes):
            candidates[box] = max(candidates[box], scores[at])
    while count + per_box <= out.scores.size:
        box = _take_best(boxes, candidates, limits)
        if box < 0:
            break
        end = count + per_box
        own = Detections(out.boxes[: 4 * end], out.classes[:end], out.scores[:end], out.found)
        for label in range(classes):
            score = scores[(box + 1) * length - classes + label]
            _insert(own, count, min(count + label, end), boxes, box, label, score)
        count = end
    out.found[0] = count
