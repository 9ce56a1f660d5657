"""What a device gave, tensor by tensor, as completely and precisely as it was printed."""

import zlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from qdsp.model.graph import Graph
from qdsp.tensor import Array, Tensor
from qdsp.tensor_files import samples
from qdsp.tensor_files.samples import SampleArray


@dataclass(frozen=True, eq=False)
class Dump:
    """The device's values of one tensor, from the first sample on."""

    role: Literal["input", "layer", "output"]
    # The number of the model's input, layer or output.
    index: int
    tensor: Tensor
    # Of shape (samples, *tensor.shape) and the tensor's type. Zeros stand for what is not known.
    values: SampleArray
    # How many leading values of each sample are known: all, fewer, or none if there are CRCs.
    length: int
    # The CRC-32 of each sample's bytes, where the device printed only that.
    crcs: Array | None = None
    # Where printing rounded the values: the least and the greatest that each may have been.
    bounds: tuple[Array, Array] | None = None

    @property
    def name(self) -> str:
        return f"{self.role}_{self.index}"

    @property
    def is_exact(self) -> bool:
        """Whether every value is known, so that a layer can be run on them."""
        return self.length == self.tensor.size and self.bounds is None

    def misses(self, rows: slice, computed: Array) -> Array:
        """Which of the `computed` samples' values the dump contradicts.

        The result has a row for each dumped sample among `rows`, and a column for each known
        value, or one column for the CRC. Floats are compared by value, since printing keeps
        neither the sign of a zero nor the bits of a NaN.
        """
        if self.crcs is not None:
            crcs = self.crcs[rows]
            found = [zlib.crc32(sample.tobytes()) for sample in computed[: len(crcs)]]
            return np.asarray(crcs != found).reshape(-1, 1)
        device = self.values[rows].reshape(-1, self.tensor.size)[:, : self.length]
        computed = computed.reshape(-1, self.tensor.size)[: len(device), : self.length]
        if self.bounds is None:
            agrees = device == computed
        else:
            agrees = (self.bounds[0][rows] <= computed) & (computed <= self.bounds[1][rows])
        return np.asarray(~(agrees | ((device != device) & (computed != computed))))


@dataclass(frozen=True)
class Reading:
    """One way to read a device's file."""

    # Inputs, then layers in running order, then outputs. Their numbers of samples may differ.
    dumps: tuple[Dump, ...]
    notes: tuple[str, ...]
    # What the k of a name `layer_<k>` was taken to count.
    numbering: Literal["layers", "layers from 1", "tensors"] = "layers"
    # A sign that the file is damaged: the error to raise if its values do not fit the model.
    doubt: str = ""


def read_dumps(
    given: Any, graph: Graph, count: int, *, match: str | None = None, radix: int | None = None
) -> list[Reading]:
    """Every reading of a device's file that suits the model's shapes, the plainest first."""
    firsts = {x.index: x.outputs[0] for x in graph.layers if x.outputs and x.outputs[0].size}
    found = samples.read_dumps(given, graph.outputs, firsts)
    dumps = [Dump("layer", k, firsts[k], v, firsts[k].size) for k, v in found.layers.items()]
    for i, (tensor, values) in enumerate(zip(graph.outputs, found.outputs, strict=False)):
        dumps.append(Dump("output", i, tensor, values, tensor.size))
    return [Reading(tuple(dumps), found.notes)]
