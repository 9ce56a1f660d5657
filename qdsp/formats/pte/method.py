"""The instructions of a method, as kernel calls on declared tensors."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qdsp import limits
from qdsp.errors import UnsupportedError
from qdsp.formats.flatbuffer import Table, check_limit
from qdsp.formats.pte.container import Container, check_index, corrupt
from qdsp.formats.pte.values import DYNAMIC_SHAPES, MUTABLE_STATE, TensorSpec, Values

_KERNEL_CALL, _DELEGATE_CALL = 1, 2
_CONTROL_FLOW = "control flow (export it without torch.cond and loops)"
# Move, jump and free.
_OTHER_INSTRUCTIONS = {3: _CONTROL_FLOW, 4: _CONTROL_FLOW, 5: DYNAMIC_SHAPES}
_TYPE_SUFFIX = re.compile(r"(.+?)_((?:depthwise_|dilated_)?a?sym\d+[su]\w*)")
_PLACES_SHOWN = 12


@dataclass(frozen=True)
class Instruction:
    op: str
    overload: str
    suffix: str
    args: tuple[Any, ...]
    outputs: tuple[TensorSpec, ...]


@dataclass(frozen=True)
class Method:
    calls: tuple[Instruction, ...]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def read_method(data: bytes) -> Method:
    """Decode the method, or name all the features that it needs and qdsp lacks."""
    container = Container(data)
    plan = container.method()
    values = Values(container, plan)
    obstacles: dict[str, list[int]] = defaultdict(list)
    calls = []
    for number, instruction in enumerate(_instructions(plan)):
        tag, body = instruction.scalar(0, "B"), instruction.table(1)
        if body is None:
            raise corrupt(f"its layer {number} is empty")
        if tag == _KERNEL_CALL:
            calls.append(_call(plan, body, values))
            features = _call_obstacles(calls[-1])
        else:
            features = [_instruction_obstacle(plan, tag, body)]
        for feature in dict.fromkeys(features):
            obstacles[feature].append(number)

    # The exporter fixes an input that is a number, so only tensors are left to give.
    inputs, outputs = _specs(values.listed(plan, 3)), values.listed(plan, 4)
    for spec in inputs + _specs(outputs):
        for feature in spec.obstacles:
            obstacles.setdefault(feature, [])
    if not all(isinstance(output, TensorSpec) for output in outputs):
        obstacles.setdefault("outputs that are not tensors (return only tensors)", [])
    if obstacles:
        listing = "; ".join(f"{feature} {_where(at)}" for feature, at in obstacles.items())
        raise UnsupportedError(f"it uses what qdsp cannot run: {listing}")
    if not outputs:
        raise corrupt("it has no outputs")
    return Method(tuple(calls), inputs, outputs)


def _instructions(plan: Table) -> Iterator[Table]:
    check_limit(plan.length(5), limits.MAX_LAYERS, "chains of layers")
    check_limit(sum(chain.length(2) for chain in plan.tables(5)), limits.MAX_LAYERS, "layers")
    for chain in plan.tables(5):
        yield from chain.tables(2)


def _call(plan: Table, body: Table, values: Values) -> Instruction:
    operator = plan.item(6, check_index(body.scalar(0, "i"), plan.length(6), "operator"))
    name, overload = operator.text(0, 200), operator.text(1, 80)
    if not re.fullmatch(r"[\w:.]+ \w*", f"{name} {overload}", re.ASCII):
        raise corrupt(f"it has an operator named {name!r} with the overload {overload!r}")
    op, suffix = _plain_name(name)
    overload = "_".join(word for word in overload.split("_") if word not in ("out", "default"))
    return Instruction(op, overload, suffix, *_split_outputs(values.listed(body, 1)))


def _plain_name(name: str) -> tuple[str, str]:
    """The operator's name in qdsp, and its type suffix."""
    namespace, _, plain = name.partition("::")
    if namespace == "cadence":
        typed = _TYPE_SUFFIX.fullmatch(plain)
        return (typed[1], typed[2]) if typed else (plain, "")
    if namespace == "quantized_decomposed" and plain.startswith("embedding_"):
        return plain, ""
    return name, ""


def _split_outputs(values: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[TensorSpec, ...]]:
    """The last value is the result. An out variant lists its outputs just before it, too."""
    args, outputs = values[:-1], _specs(values[-1:])
    for repeated in (outputs, (outputs,)):
        if outputs and args[-len(repeated) :] == repeated:
            return args[: -len(repeated)], outputs
    return args, outputs


def _specs(values: tuple[Any, ...]) -> tuple[TensorSpec, ...]:
    """The tensors among values, those in lists included."""
    lists = (value if isinstance(value, tuple) else (value,) for value in values)
    return tuple(item for items in lists for item in items if isinstance(item, TensorSpec))


def _call_obstacles(call: Instruction) -> list[str]:
    features = [feature for spec in _specs(call.args) + call.outputs for feature in spec.obstacles]
    # This is how the exporter writes a buffer back.
    return [*features, MUTABLE_STATE] if call.op == "aten::copy_" else features


def _instruction_obstacle(plan: Table, tag: int, body: Table) -> str:
    if tag == _DELEGATE_CALL:
        delegate = plan.item(7, check_index(body.scalar(0, "i"), plan.length(7), "delegate"))
        return f"the delegate {delegate.text(0, 80)!r} (export it without a partitioner)"
    if tag not in _OTHER_INSTRUCTIONS:
        raise corrupt(f"it has an instruction of unknown kind {tag}")
    return _OTHER_INSTRUCTIONS[tag]


def _where(layers: list[int]) -> str:
    if not layers:
        return "at its inputs or outputs"
    shown, hidden = ", ".join(map(str, layers[:_PLACES_SHOWN])), len(layers) - _PLACES_SHOWN
    return f"in layer{'s' * (len(layers) > 1)} {shown}" + f" and {hidden} more" * (hidden > 0)
