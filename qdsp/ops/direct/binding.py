"""Binds the arguments of a direct call, as users give them, to an operator."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from qdsp.errors import QdspTypeError, naming
from qdsp.ops.catalog import operators
from qdsp.ops.definition import OPERATORS, Computation, Ints, Operator, Parameter
from qdsp.ops.direct.arrays import as_array, as_data, check_out
from qdsp.ops.direct.packed_weight import PackedWeight
from qdsp.registry import Call
from qdsp.tensor import Array, Tensor

# Types that need no conversion.
PLAIN = frozenset({int, float, bool, str, type, type(None)})
_QUANTIZATION = ("zero_point", "scale", "multiplier", "shift")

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


def public(function: Function) -> Function:
    """Mark the function that users call for the operator of the same name."""
    PUBLIC[function.__name__] = function
    return function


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
    bound = bind(operator, tuple(arguments.arguments[p.name] for p in operator.parameters))
    if kwargs.get("out") is not None:
        check_out("out", kwargs["out"], *bound.call.outputs)
    return bound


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
    elif type(value) in PLAIN or parameter.kind is Any:
        return value
    else:
        array = as_array(name, value).copy()
        if parameter.kind == Ints:
            return tuple(array.ravel().tolist())
    return Tensor(array.shape, array.dtype, name, array)
