"""Write .tflite files for tests, with the schema's own generated code.

x, y = Node((1, 4), "int8", 0.5, -3), Node((1, 4), "int8", 0.25)
data = build(Op("LEAKY_RELU", [x], [y], alpha=0.2))
"""

import importlib
from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

# The tables that are not named after their operator, as LEAKY_RELU's LeakyReluOptions is.
OPTION_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), "Pool2DOptions"),
    "L2_NORMALIZATION": "L2NormOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"), "ReducerOptions"),
    "MAXIMUM": "MaximumMinimumOptions",
    "MINIMUM": "MaximumMinimumOptions",
}
ENUMS = {
    "mode": tflite.MirrorPadMode,
    "padding": tflite.Padding,
    "fused_activation_function": tflite.ActivationFunctionType,
    "weights_format": tflite.FullyConnectedOptionsWeightsFormat,
    "output_type": tflite.TensorType,
    "quantized_bias_type": tflite.TensorType,
}


@dataclass(eq=False)
class Node:
    """A tensor. Give a sequence as `scale` to quantize it per index along `axis`."""

    shape: tuple
    dtype: object
    scale: object = None
    # None leaves the zero points out of the file.
    zero_point: object = 0
    axis: int = 0
    value: object = None
    is_variable: bool = False
    name: str = ""
    # More fields of the Tensor table, or other values for them, by their schema names.
    fields: dict = field(default_factory=dict)


def constant(value, scale=None, zero_point=0, axis=0):
    """A constant tensor. Python integers become int32, as shapes and axes are."""
    array = np.asarray(value, getattr(value, "dtype", "int32"))
    return Node(array.shape, array.dtype, scale, zero_point, axis, array)


class Op:
    """An operator: a builtin name or "CUSTOM:<name>", with options by their schema names.

    An omitted input is None. Enums are strings. Without options there is no options table.
    """

    def __init__(self, name, inputs, outputs, **options):
        self.name, self.inputs, self.outputs, self.options = name, inputs, outputs, options


class Subgraph:
    """Give one as the value of an option such as `body_subgraph_index`.

    By default its inputs are what no operator writes, and its outputs the last operator's.
    """

    def __init__(self, *ops, inputs=None, outputs=None):
        written = [node for op in ops for node in op.outputs]
        mentioned = [node for op in ops for node in (*op.inputs, *op.outputs) if node is not None]
        self.ops, self.outputs = ops, ops[-1].outputs if outputs is None else outputs
        self.nodes = list(dict.fromkeys([*mentioned, *(inputs or ()), *(outputs or ())]))
        unwritten = [n for n in self.nodes if n.value is None and n not in written]
        self.inputs = [n for n in unwritten if not n.is_variable] if inputs is None else inputs


def build(*ops, inputs=None, outputs=None, old_codes=False, buffers_after=False):
    """The file. `inputs` and `outputs` are as for Subgraph.

    Tensors are numbered in order of first mention. `old_codes` writes operator codes as old
    converters did; `buffers_after` stores constants after the flatbuffer, as for huge models.
    """
    graphs = [Subgraph(*ops, inputs=inputs, outputs=outputs)]
    for graph in graphs:
        values = (value for op in graph.ops for value in op.options.values())
        graphs += {v: None for v in values if isinstance(v, Subgraph) and v not in graphs}
    if not buffers_after:
        return _model(graphs, old_codes, start=None)
    start = len(_model(graphs, old_codes, start=2))
    values = [node.value for graph in graphs for node in graph.nodes if node.value is not None]
    return _model(graphs, old_codes, start) + b"".join(value.tobytes() for value in values)


def _model(graphs, old_codes, start):
    builder = flatbuffers.Builder()
    names = list(dict.fromkeys(op.name for graph in graphs for op in graph.ops))
    buffers, subgraphs = [_table(builder, "Buffer")], []
    for graph in graphs:
        first_buffer = len(buffers)
        for node in graph.nodes:
            if node.value is None:
                buffers.append(_table(builder, "Buffer"))
            elif start is None:
                builder.Prep(16, node.value.nbytes)  # the interpreter reads constants in place
                buffers.append(_table(builder, "Buffer", data=node.value.tobytes()))
            else:
                buffers.append(_table(builder, "Buffer", offset=start, size=node.value.nbytes))
                start += node.value.nbytes
        subgraphs.append(_subgraph(builder, graph, graphs, names, first_buffer))
    model = _table(
        builder,
        "Model",
        version=3,
        operator_codes=_tables(builder, [_code(builder, name, old_codes) for name in names]),
        subgraphs=_tables(builder, subgraphs),
        buffers=_tables(builder, buffers),
    )
    builder.Finish(model, b"TFL3")
    return bytes(builder.Output())


def _subgraph(builder, graph, graphs, names, first_buffer):
    index = {node: i for i, node in enumerate(graph.nodes)} | {None: -1}

    def indices(some):
        return [index[node] for node in some]

    operators = [
        _table(
            builder,
            "Operator",
            opcode_index=names.index(op.name),
            inputs=indices(op.inputs),
            outputs=indices(op.outputs),
            **_options(builder, op, graphs),
        )
        for op in graph.ops
    ]
    tensors = [_tensor(builder, node, i, first_buffer + i) for i, node in enumerate(graph.nodes)]
    return _table(
        builder,
        "SubGraph",
        tensors=_tables(builder, tensors),
        inputs=indices(graph.inputs),
        outputs=indices(graph.outputs),
        operators=_tables(builder, operators),
    )


def _tensor(builder, node, index, buffer):
    type_name = "resource" if str(node.dtype) == "resource" else np.dtype(node.dtype).name
    fields = {
        "shape": node.shape,
        "type": getattr(tflite.TensorType, type_name.upper()),
        "buffer": buffer,
        "name": node.name or f"t{index}",
        "is_variable": node.is_variable,
    }
    if node.scale is not None:
        scales = np.atleast_1d(np.asarray(node.scale, "float32"))
        found = {"scale": scales, "quantized_dimension": node.axis}
        if node.zero_point is not None:
            found["zero_point"] = np.zeros(len(scales), "int64") + node.zero_point
        fields["quantization"] = _table(builder, "QuantizationParameters", **found)
    return _table(builder, "Tensor", **(fields | node.fields))


def _code(builder, name, old_codes):
    builtin, _, custom = name.partition(":")
    code = getattr(tflite.BuiltinOperator, builtin)
    return _table(
        builder,
        "OperatorCode",
        deprecated_builtin_code=min(code, 127),
        builtin_code=0 if old_codes else code,
        **({"custom_code": custom} if custom else {}),
    )


def _options(builder, op, graphs):
    if not op.options:
        return {}
    if op.name.startswith("CUSTOM:"):
        return {"custom_options": bytes(flexbuffers.Dumps(op.options))}
    tables = {name.lower(): name for name in vars(tflite.BuiltinOptions)}
    table = OPTION_TABLES.get(op.name) or tables[op.name.replace("_", "").lower() + "options"]
    fields = {
        key: getattr(ENUMS[key], value) if isinstance(value, str) and key in ENUMS else value
        for key, value in op.options.items()
    }
    fields |= {key: graphs.index(v) for key, v in fields.items() if isinstance(v, Subgraph)}
    return {
        "builtin_options_type": getattr(tflite.BuiltinOptions, table),
        "builtin_options": _table(builder, table, **fields),
    }


def _table(builder, table, /, **fields):
    module = importlib.import_module(f"tflite.{table}")
    # A table's strings and vectors must be written before it is started.
    values = {key: _value(builder, value) for key, value in fields.items()}
    module.Start(builder)
    for key, value in values.items():
        getattr(module, "Add" + key.title().replace("_", ""))(builder, value)
    return module.End(builder)


def _value(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        return builder.CreateByteVector(value)
    if isinstance(value, list | tuple):
        return builder.CreateNumpyVector(np.array(value, "int32"))
    return builder.CreateNumpyVector(value) if isinstance(value, np.ndarray) else value


def _tables(builder, offsets):
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()
