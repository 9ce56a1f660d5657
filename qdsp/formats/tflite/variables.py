"""The resource variables of a .tflite file, which all its subgraphs share by name."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from qdsp.errors import UnsupportedError
from qdsp.formats.flatbuffer import Table
from qdsp.formats.tflite.options import options_table
from qdsp.formats.tflite.tensors import TensorReader
from qdsp.tensor import Tensor

_VAR_HANDLE_OPTIONS = 111


class Variables:
    """As in TFLite Micro, the first assignment in the file sets a variable's size and fill."""

    def __init__(self) -> None:
        # By container and name.
        self.tensors: dict[tuple[str, str], Tensor] = {}

    def add_assigned(self, operators: Iterable[tuple[str, Table]], reader: TensorReader) -> None:
        """Add those that one subgraph assigns."""
        handles = {}
        for name, table in operators:
            if name == "VAR_HANDLE" and table.length(2):
                handles[table.numbers(2, "i4")[0]] = table
            elif name == "ASSIGN_VARIABLE" and table.length(1) == 2:
                handle, value = table.numbers(1, "i4").tolist()
                if handle in handles and (key := self._key(handles[handle])) not in self.tensors:
                    self.tensors[key] = _variable(key[1], reader.read(value, computed=False))

    def named_by(self, var_handle: Table) -> Tensor:
        key = self._key(var_handle)
        if key not in self.tensors:
            raise UnsupportedError(
                f"the variable {key[1]!r} is never assigned, so TFLite Micro gives it no memory; "
                "convert the model with the variable's initial value"
            )
        return self.tensors[key]

    def _key(self, var_handle: Table) -> tuple[str, str]:
        """An absent container matches any."""
        options = options_table(var_handle, _VAR_HANDLE_OPTIONS, "a VAR_HANDLE")
        container, name = (options.text(0), options.text(1)) if options else ("", "")
        alike = (
            key
            for key in self.tensors
            if key[1] == name and (key[0] == container or not key[0] or not container)
        )
        return next(alike, (container, name))


def _variable(name: str, like: Tensor) -> Tensor:
    """Every byte starts as the low byte of the zero point, also in wider types."""
    fill = bytes([(like.zero_point or 0) & 255]) * like.dtype.itemsize
    initial = np.frombuffer(fill, like.dtype).reshape(()) if any(fill) else None
    return replace(like, name=name, value=None, is_state=True, initial=initial)
