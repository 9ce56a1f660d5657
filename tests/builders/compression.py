"""Write compressed weights, in each of TFLite Micro's encodings.

Each encoder takes a constant Node, and gives the two inputs of a TFLM_DECODE that expands to it.
"""

import heapq
from collections import Counter

import flatbuffers
import numpy as np
import pytest

from tests.builders.tflite import constant


def _packed(bits):
    """From a text of 0 and 1, with some room after it, into which the interpreter looks."""
    return np.packbits([int(bit) for bit in bits + "0" * 64])


def _inputs(method, settings, bits, table):
    header = np.uint8([method, 1, 0, 0, 1, *settings, *[0] * (11 - len(settings))])
    return [constant(_packed(bits)), constant(np.concatenate([header, table.view("uint8")]))]


def _indexed(node, width):
    """The indices as bits, and a table for each scale, all of one length."""
    count = np.size(node.scale) if node.scale is not None else 1
    axis = node.axis if count > 1 else 0
    rows = np.moveaxis(node.value, axis, 0)
    tables, indices = zip(
        *(np.unique(row, return_inverse=True) for row in rows.reshape(count, -1)), strict=True
    )
    stride = max(map(len, tables))
    assert stride <= 1 << width
    indices = np.moveaxis(np.reshape(indices, rows.shape), 0, axis)
    bits = "".join(f"{index:0{width}b}" for index in indices.ravel())
    return bits, np.concatenate([np.resize(table, stride) for table in tables]), stride


def lookup_tables(node, width):
    bits, table, stride = _indexed(node, width)
    return _inputs(0, (width, stride), bits, table)


def pruned(node):
    zero = node.zero_point if node.scale is not None else 0
    zeros = np.reshape(zero, [-1 if k == node.axis else 1 for k in range(len(node.shape))])
    kept = node.value != zeros
    return _inputs(2, (), "".join(map(str, kept.ravel().astype(int))), node.value[kept])


def huffman(node, first_width, wide):
    values = node.value.ravel().tolist()
    heap = [(count, value, {value: ""}) for value, count in Counter(values).items()]
    heapq.heapify(heap)
    while len(heap) > 1:
        a, b = heapq.heappop(heap), heapq.heappop(heap)
        joined = {
            v: bit + code for bit, part in (("0", a), ("1", b)) for v, code in part[2].items()
        }
        heapq.heappush(heap, (a[0] + b[0], a[1], joined))
    codes, value_bits, table = heap[0][2], 27 if wide else 11, []

    def add_level(prefix, width):
        start = len(table)
        table.extend([0] * (1 << width))
        for index in range(1 << width):
            path = f"{prefix}{index:0{width}b}"
            value = next((v for v, code in codes.items() if path.startswith(code)), None)
            if value is None:
                table[start + index] = 1 << value_bits | len(table) - start - index
                add_level(path, 2)
            else:
                count, stored = len(codes[value]) - len(prefix), value % 256**node.value.itemsize
                table[start + index] = (16 + count) << value_bits | stored

    add_level("", first_width)
    bits = "".join(codes[value] for value in values)
    entries = np.array(table, "uint32" if wide else "uint16")
    return _inputs(1, (first_width - 1 << 4 | wide,), bits, entries)


def with_metadata(data, index, node, width):
    """The model, with that tensor of its first subgraph compressed in the older form."""
    schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    bits, table, _ = _indexed(node, width)
    model.buffers[model.subgraphs[0].tensors[index].buffer].data = _packed(bits)
    for contents in (table.tobytes(), _metadata(index, len(model.buffers), width)):
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(contents, "uint8")
    model.metadata = [schema.MetadataT()]
    model.metadata[0].name, model.metadata[0].buffer = (
        "COMPRESSION_METADATA",
        len(model.buffers) - 1,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _metadata(index, buffer, width):
    builder = flatbuffers.Builder()
    builder.StartObject(3)
    builder.PrependInt32Slot(0, index, 0)
    builder.PrependUint32Slot(1, buffer, 0)
    builder.PrependUint8Slot(2, width, 0)
    inner = builder.EndObject()
    # A subgraph's list of tensors, and then the root's list of subgraphs.
    for slot in (0, 1):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        inner = builder.EndObject()
    builder.Finish(inner)
    return bytes(builder.Output())
