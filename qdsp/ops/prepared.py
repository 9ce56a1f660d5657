"""Keeps the plans of direct calls, so that a repeated call costs microseconds."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qdsp.errors import QdspError, naming
from qdsp.ops.arrays import READABLE, as_array, as_data
from qdsp.ops.binding import PLAIN, Bound, bind
from qdsp.ops.catalog import check_overrides
from qdsp.ops.definition import Operator
from qdsp.ops.packed_weight import PackedWeight
from qdsp.ops.plan import Executable, Plan
from qdsp.ops.results import allocator
from qdsp.registry import Backend
from qdsp.tensor import Array, Tensor

# Constants are recognised by their bytes. The plans that are kept hold at most this many.
_KEPT_BYTES = 32 << 20
_HASHED_BYTES = 1024
_KEPT_PLANS = 64
_KERNEL_TYPES = frozenset(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4")))


class Prepared(NamedTuple):
    executable: Executable
    result: Tensor
    new_result: Callable[[], Array]


_recent: dict[Any, Prepared] = {}


def prepare(
    operator: Operator, args: tuple[Any, ...], backend: Backend
) -> tuple[Prepared, list[Array]]:
    """The plan, and the arrays that it takes before the result's."""
    form = _form(operator, *map(type, args))
    kept, arrays, key = _recent, [], [*args, form, backend.key]
    for position in form.data:
        value = args[position]
        if not (
            type(value) is np.ndarray
            and value.dtype in _KERNEL_TYPES
            and value.flags.num & READABLE == READABLE
        ):
            with naming(operator.name):
                value = as_data(operator.parameters[position].name, value)
        arrays.append(value)
        key[position] = value.shape, value.dtype
    for position in form.constants:
        value = args[position]
        if type(value) is np.ndarray and value.nbytes <= _HASHED_BYTES:
            key[position] = value.dtype, value.shape, value.tobytes()
        elif type(value) is PackedWeight:
            kept, key[position] = value._prepared, value._tensor
        else:
            key[position] = _Contents(value)
    frozen = tuple(key)
    found = kept.get(frozen)
    if found is None:
        found = _plan(bind(operator, args), backend)
        _keep(kept, frozen, found)
    return found, arrays


class _Form:
    """An operator and its arguments' types, which matter since 1, 1.0 and True are equal.

    It lists the positions of the arguments that cannot stand for themselves in a key.
    """

    def __init__(self, operator: Operator, *types: type) -> None:
        self.data: list[int] = []
        self.constants: list[int] = []
        for position, (parameter, cls) in enumerate(zip(operator.parameters, types, strict=True)):
            if parameter.is_data and cls is not type(None):
                self.data.append(position)
            elif not (cls in PLAIN or issubclass(cls, np.number | np.dtype)):
                self.constants.append(position)


_form = functools.cache(_Form)


class _Contents:
    """Any constant as a key. It is compared in full, but hashed by a sample of its bytes."""

    def __init__(self, value: Any) -> None:
        # What is no array, or too large to keep, equals nothing else.
        self.parts: tuple[Any, ...] = (object(), (), b"")
        self.size = _KEPT_BYTES
        with contextlib.suppress(QdspError):
            array = value if type(value) is np.ndarray else as_array("", value)
            if array.nbytes < _KEPT_BYTES and not array.dtype.hasobject:
                self.parts, self.size = (array.dtype, array.shape, array.tobytes()), array.nbytes

    def __hash__(self) -> int:
        return hash(self.parts[2][:: self.size // 61 + 1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Contents) and self.parts == other.parts


def _keep(kept: dict[Any, Any], key: tuple[Any, ...], found: Prepared) -> None:
    def size(*keys: tuple[Any, ...]) -> int:
        return sum(part.size for key in keys for part in key if type(part) is _Contents)

    if size(key) < _KEPT_BYTES:
        if len(kept) >= _KEPT_PLANS or size(key, *kept.copy()) >= _KEPT_BYTES:
            kept.clear()
        kept[key] = found


def _plan(bound: Bound, backend: Backend) -> Prepared:
    check_overrides(backend, 1)
    plan = Plan()
    (result,) = bound.call.outputs
    for tensor in (*bound.inputs, result):
        plan.operands[tensor] = plan.array(tensor.shape, tensor.dtype)
    with naming(bound.call.op):
        resolution = bound.computation.resolve(bound.call, backend)
        plan.add(bound.call, bound.computation, resolution, bound.call.op)
    return Prepared(plan.executable(), result, allocator(result))
