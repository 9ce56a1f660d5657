"""Keeps the plans of direct calls, so that a repeated call costs microseconds."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from qdsp.errors import QdspError, naming
from qdsp.ops.catalog import check_overrides
from qdsp.ops.definition import Operator
from qdsp.ops.direct.arrays import READABLE, as_array, as_data
from qdsp.ops.direct.binding import PLAIN, Bound, bind
from qdsp.ops.direct.packed_weight import KEPT_BYTES, Kept, PackedWeight
from qdsp.planner.events import Executable
from qdsp.planner.layers import Node, plan_layers
from qdsp.registry import Backend
from qdsp.tensor import Array, Tensor

_KERNEL_TYPES = frozenset(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4")))


class Prepared(NamedTuple):
    executable: Executable
    result: Tensor


_recent = Kept()


def prepare(
    operator: Operator, args: tuple[Any, ...], backend: Backend
) -> tuple[Prepared, list[Array]]:
    """The plan, and the arrays that it takes before the result's."""
    form = _form(operator, *map(type, args))
    kept, arrays, key, size = _recent, [], [*args], 0
    for position in form.data:
        value = args[position]
        if not (
            type(value) is ndarray
            and value.dtype in _KERNEL_TYPES
            and value.flags.num & READABLE == READABLE
        ):
            with naming(operator.name):
                value = as_data(operator.parameters[position].name, value)
        arrays.append(value)
        key[position] = value.shape, value.dtype
    for position in form.constants:
        value = args[position]
        if type(value) is PackedWeight:
            kept, key[position] = value._plans, value._tensor
            continue
        if type(value) is not ndarray:
            try:
                value = as_array("", value)
            except QdspError:
                # Binding will judge what is no array. Its key matches none, and is not kept.
                key[position], size = None, KEPT_BYTES
                continue
        size += value.nbytes
        key[position] = value.dtype, value.shape, size < KEPT_BYTES and value.tobytes()
    # The form comes first, so that only arguments of one type are ever compared.
    whole_key = form, backend.key, key
    keys, plans, _ = kept.entries
    try:
        return plans[keys.index(whole_key)], arrays
    except ValueError:
        pass
    found = _plan(bind(operator, args), backend)
    kept.add(whole_key, found, size)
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


def _plan(bound: Bound, backend: Backend) -> Prepared:
    check_overrides(backend, 1)
    call, inputs = bound.call, tuple(bound.inputs)
    with naming(call.op):
        resolution = bound.computation.resolve(call, backend)
    node = Node(call, bound.computation, inputs, call.op)
    return Prepared(
        plan_layers([(node, resolution)], inputs, call.outputs, fusing=True).executable(),
        *call.outputs,
    )
