"""Runs one operator on arrays. The plan is kept, so that a repeated call costs microseconds."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qdsp.errors import QdspError, QdspTypeError, QdspValueError
from qdsp.ops.arrays import as_array, as_data, check_out
from qdsp.ops.catalog import operators
from qdsp.ops.definition import OPERATORS, Computation, Ints, Operator, Parameter
from qdsp.ops.packed_weight import PackedWeight
from qdsp.ops.plan import Executable, Plan, add_tallies
from qdsp.ops.threads import check_threads, map_on_threads
from qdsp.registry import Backend, BackendLike, Call, current_backend
from qdsp.tensor import Array, Tensor

# A constant up to this size is recognised by its bytes. A larger one is planned at every call.
_KEYED_BYTES = 1 << 18
_KEPT_PLANS = 64
_PLAIN = frozenset({int, float, bool, str, type, type(None)})
_QUANTIZATION = ("zero_point", "scale", "multiplier", "shift")
_KERNEL_TYPES = frozenset(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4")))


Function = TypeVar("Function", bound=Callable[..., Array])


class Bound(NamedTuple):
    """A checked call. `inputs` pairs each Data argument with its array."""

    call: Call
    computation: Computation
    # In the operator's order, as a model's layer would hold them.
    args: tuple[Any, ...]
    inputs: dict[Tensor, Array]


# The functions that users call, by name.
PUBLIC: dict[str, Callable[..., Array]] = {}
_UNKNOWN = object()
_recent: dict[Any, tuple[Executable, Tensor]] = {}


def public(function: Function) -> Function:
    """Mark the function that users call for the operator of the same name."""
    PUBLIC[function.__name__] = function
    return function


def run(operator: Operator, args: tuple[Any, ...], backend: BackendLike, out: Any) -> Array:
    executable, result, arrays = prepare(operator, args, current_backend(backend))
    if out is None:
        out = np.empty(result.shape, result.dtype)
    else:
        check_out("out", out, result)
        if not out.flags.carray or any(np.may_share_memory(out, array) for array in arrays):
            out[...] = run(operator, args, backend, None)
            return out
    arrays.append(out)
    executable.run(arrays)
    return out


def run_by_rows(
    operator: Operator, args: tuple[Any, ...], backend: BackendLike, out: Any, threads: int
) -> Array:
    """`run` on several threads, for an operator that maps each row of its one input alone."""
    check_threads(threads)
    chosen = current_backend(backend)
    whole, result, (data,) = prepare(operator, args, chosen)
    if out is not None:
        check_out("out", out, result)
    if not (result.size and data.size):
        return run(operator, args, chosen, out)
    rows = data.reshape(-1, data.shape[-1])
    values = np.empty((len(rows), result.shape[-1]), result.dtype)
    count = min(threads, len(rows))
    parts = zip(np.array_split(rows, count), np.array_split(values, count), strict=True)
    work = [(prepare(operator, (part[0], *args[1:]), chosen)[0], part) for part in parts]
    tallies = map_on_threads(lambda job: job[0].program.run(job[1]), work, count)
    whole.report(functools.reduce(add_tallies, tallies))
    if out is None:
        return values.reshape(result.shape)
    out[...] = values.reshape(result.shape)
    return out


def prepare(
    operator: Operator, args: tuple[Any, ...], backend: Backend
) -> tuple[Executable, Tensor, list[Array]]:
    """The executable, its result, and the arrays that it takes before the result's."""
    # The types are part of the key because 1, 1.0 and True are equal.
    types = tuple(map(type, args))
    kept, arrays, key = _recent, [], [*args, operator, backend.key, types]
    for position, parameter in _needing_a_key(operator, types):
        value = args[position]
        if parameter.is_data:
            if not _is_ready(value):
                with naming(operator.name):
                    value = as_data(parameter.name, value)
            arrays.append(value)
            key[position] = value.shape, value.dtype
        elif type(value) is PackedWeight:
            kept, key[position] = value._prepared, value._tensor
        else:
            key[position] = _identify(parameter, value)
    frozen = tuple(key)
    found = kept.get(frozen)
    if found is None:
        found = _plan(bind(operator, args), backend)
        if len(kept) >= _KEPT_PLANS:
            kept.clear()
        if not any(part is _UNKNOWN for part in frozen):
            kept[frozen] = found
    return found[0], found[1], arrays


@functools.cache
def _needing_a_key(operator: Operator, types: tuple[type, ...]) -> list[tuple[int, Parameter]]:
    """The arguments that cannot stand for themselves in a key, with their positions."""
    return [
        (position, parameter)
        for position, (parameter, cls) in enumerate(zip(operator.parameters, types, strict=True))
        if cls is not type(None)
        and (parameter.is_data or not (cls in _PLAIN or issubclass(cls, np.number | np.dtype)))
    ]


def _is_ready(value: Any) -> bool:
    if type(value) is not np.ndarray or value.dtype not in _KERNEL_TYPES:
        return False
    flags = value.flags
    return flags.c_contiguous and flags.aligned


def _identify(parameter: Parameter, value: Any) -> Any:
    """Something hashable that only an equal argument gives, or _UNKNOWN."""
    if type(value) is not np.ndarray:
        try:
            value = as_array(parameter.name, value)
        except QdspError:
            return _UNKNOWN
    if value.nbytes > _KEYED_BYTES or value.dtype.hasobject:
        return _UNKNOWN
    return value.dtype, value.shape, value.tobytes()


def _plan(bound: Bound, backend: Backend) -> tuple[Executable, Tensor]:
    check_overrides(backend, 1)
    plan = Plan()
    (result,) = bound.call.outputs
    for tensor in (*bound.inputs, result):
        plan.operands[tensor] = plan.array(tensor.shape, tensor.dtype)
    with naming(bound.call.op):
        resolution = bound.computation.resolve(bound.call, backend)
        plan.add(bound.call, bound.computation, resolution, bound.call.op)
    return plan.executable(), result


def check_overrides(backend: Backend, layer_count: int) -> None:
    """An override that can match nothing is a mistake, and must not pass in silence."""
    for key in backend.overrides:
        if isinstance(key, int) and key >= layer_count:
            raise QdspValueError(f"overrides names layer {key}; give 0 to {layer_count - 1}")
        if isinstance(key, str) and key not in operators():
            known = ", ".join(sorted(operators()))
            raise QdspValueError(f"overrides names the operator {key!r}; the operators are {known}")


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Put `place` before the message of any qdsp error."""
    try:
        yield
    except QdspError as error:
        raise type(error)(f"{place}: {error}") from None


def bind(operator: Operator, args: tuple[Any, ...]) -> Bound:
    inputs: dict[Tensor, Array] = {}
    with naming(operator.name):
        pairs = list(zip(operator.parameters, args, strict=True))
        values = tuple(_as_argument(parameter, value, inputs) for parameter, value in pairs)
        per_tensor = not any(
            parameter.name.endswith(_QUANTIZATION) and isinstance(value, Tensor) and value.ndim
            for parameter, value in zip(operator.parameters, values, strict=True)
        )
        overload = "per_tensor" if per_tensor else ""
        named, computation = operator.bind(values, {}, overload)
    call = Call(operator.name, operator.runtime, named, computation.outputs, overload=overload)
    return Bound(call, computation, values, inputs)


def bind_function(function: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Bound:
    """Check a call of a public operator, given as the function or its name, without running it."""
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    operators("executorch")
    found = PUBLIC.get(name.partition(".")[0].replace("linear_per_tensor", "linear"))
    if found is None:
        raise QdspTypeError(f"op is {function!r}; give one of {', '.join(sorted(PUBLIC))}")
    try:
        arguments = inspect.signature(found).bind(*args, **kwargs)
    except TypeError as error:
        raise QdspTypeError(f"{name}: {error}") from None
    arguments.apply_defaults()
    operator = OPERATORS[found.__name__]
    return bind(operator, tuple(arguments.arguments[p.name] for p in operator.parameters))


def _as_argument(parameter: Parameter, value: Any, inputs: dict[Tensor, Array]) -> Any:
    name = parameter.name
    if value is None:
        return None
    if parameter.is_data:
        array = as_data(name, value)
        tensor = Tensor(array.shape, array.dtype, name)
        inputs[tensor] = array
        return tensor
    if isinstance(value, PackedWeight):
        return value._tensor
    if parameter.kind is Tensor:
        array = as_data(name, value).copy()
    elif type(value) in _PLAIN or parameter.kind is Any:
        return value
    else:
        array = as_array(name, value).copy()
        if parameter.kind == Ints:
            return tuple(array.ravel().tolist())
    return Tensor(array.shape, array.dtype, name, array)
