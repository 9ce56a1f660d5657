"""A program before it is compiled: kernel calls, and the control flow around them.

These are plain objects, so that a pass can read and rewrite them. A condition is a Buffer whose
first byte is 0 for false.
"""

from dataclasses import dataclass, replace
from typing import Any

from qdsp.native.arguments import Buffer


@dataclass(frozen=True, eq=False)
class KernelCall:
    kernel: Any
    # Buffers, constant arrays, numbers, and tuples of those.
    args: tuple[Any, ...]
    # Roughly how many operations it takes, where that is far more than the size of its arrays.
    work: int = 0

    def __getitem__(self, name: str) -> Any:
        """The argument that the kernel has that name for."""
        return self.args[self.kernel.__code__.co_varnames.index(name)]

    def changed(self, **arguments: Any) -> "KernelCall":
        named = zip(self.kernel.__code__.co_varnames, self.args, strict=False)
        return replace(self, args=tuple(arguments.get(name, old) for name, old in named))


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Buffer
    then: "list[Statement]"
    otherwise: "list[Statement]"


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs `test`, and for as long as that leaves `condition` true, `body` and `test` again."""

    test: "list[Statement]"
    condition: Buffer
    body: "list[Statement]"


@dataclass(frozen=True, eq=False)
class Stop:
    """Skips all that is left of this sample's program, unless the condition is true."""

    unless: Buffer


Statement = KernelCall | Branch | Loop | Stop
