"""Turns statements into a flat list of instructions: kernel calls and conditional jumps."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qdsp.native.arguments import Buffer, Operand, flatten, locate
from qdsp.native.calls import Branch, KernelCall, Loop, Statement, Stop
from qdsp.native.scratch import place_scratch
from qdsp.tensor import Array

_FALSE = np.zeros(1, np.uint8)
# What even the smallest call costs, in the units of `KernelCall.work`.
_CALL_WORK = 256


class Instruction(NamedTuple):
    # None for a jump. Its words are then the condition's slot and offset, and the number of the
    # instruction to go on with if that is false.
    kernel: Any
    # Of the arguments, as `flatten` gives them.
    types: Any
    words: list[int]
    work: int


class Assembly:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self.instructions: list[Instruction] = []
        # The arrays whose addresses are in the words.
        self.constants: list[Array] = []
        self._stops: list[Instruction] = []
        # The first and last instruction of each loop.
        self._loops: list[tuple[int, int]] = []
        self._add(statements)
        for jump in self._stops:
            self._land(jump)
        self.scratch_bytes = place_scratch([each.words for each in self.instructions], self._loops)

    def _add(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            match statement:
                case KernelCall(kernel, args, work):
                    words: list[Any] = []
                    types = flatten(args, words, self.constants)
                    work += _CALL_WORK + sum(a.size for a in args if isinstance(a, Buffer))
                    self.instructions.append(Instruction(kernel, types, words, work))
                case Branch(condition, then, otherwise):
                    skip = self._jump_unless(condition)
                    self._add(then)
                    leave = self._jump_unless(_FALSE)
                    self._land(skip)
                    self._add(otherwise)
                    self._land(leave)
                case Loop(test, condition, body):
                    first = len(self.instructions)
                    self._add(test)
                    leave = self._jump_unless(condition)
                    self._add(body)
                    self._jump_unless(_FALSE).words.append(first)
                    self._loops.append((first, len(self.instructions) - 1))
                    self._land(leave)
                case Stop(unless):
                    self._stops.append(self._jump_unless(unless))

    def _jump_unless(self, condition: Operand) -> Instruction:
        """A jump that still lacks its last word, the destination."""
        self.instructions.append(Instruction(None, None, [*locate(condition, self.constants)], 1))
        return self.instructions[-1]

    def _land(self, jump: Instruction) -> None:
        jump.words.append(len(self.instructions))

    def digest(self) -> bytes:
        """Constants count by their contents, not by where they lie."""
        digest = hashlib.sha256()
        addresses = {array.ctypes.data for array in self.constants}
        for kernel, types, words, _ in self.instructions:
            numbers = [None if word in addresses else word for word in words]
            digest.update(repr((id(kernel), hash(types), numbers)).encode())
        for array in self.constants:
            digest.update(array.ravel().view(np.uint8).data)
        return digest.digest()
