"""The interface of a target: a table from calls to rules. It owns no loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from qdsp.registry.rules import Rules
from qdsp.tensor import Tensor

Options = Mapping[str, str]
# "definition" is for a target that stands for no real runtime.
Evidence = Literal["recorded", "read from source", "inferred", "not modelled", "definition"]


@dataclass(frozen=True, eq=False)
class Call:
    """An operator with checked arguments, and without the data."""

    op: str
    runtime: Literal["executorch", "tflite", "nnlib"]
    # By the operator's argument names.
    args: Mapping[str, Any]
    outputs: tuple[Tensor, ...]
    # As in a model's layer. A lone operator is layer 0.
    index: int = 0
    overload: str = ""
    suffix: str = ""
    # Defaults that the call's origin sets, such as the revision of a .pte file.
    defaults: Options = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.args[name]


@dataclass(frozen=True)
class Resolution:
    """What a call stands for on a target, and how well that is known."""

    function: str
    evidence: Evidence
    rules: Rules = field(repr=False)
    note: str = ""
    # Upstream defects that the call meets, and arguments that nnlib would reject. Each is a
    # sentence, and each becomes a DeviceWarning.
    defects: tuple[str, ...] = ()
    rejections: tuple[str, ...] = ()
    # Whether the device's result is unknown if the left shift overflows.
    shift_undetermined: bool = False
    # Filled in by the registry: the configuration that answered, with every option spelled out.
    backend: str = ""

    @property
    def on_nnlib(self) -> bool:
        return self.function.startswith("xa_nn_")

    def with_rules(self, **changes: Any) -> "Resolution":
        return replace(self, rules=replace(self.rules, **changes))

    def with_defect(self, sentence: str) -> "Resolution":
        return replace(self, defects=(*self.defects, sentence))

    def with_rejection(self, sentence: str) -> "Resolution":
        return replace(self, rejections=(*self.rejections, sentence))


class Target(ABC):
    """Subclass this, then name the class in the entry-point group `qdsp.targets`."""

    # Each option's values, the default first.
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    @abstractmethod
    def resolve(self, call: Call, options: Options) -> Resolution:
        """`options` holds a value for every option of this target."""
