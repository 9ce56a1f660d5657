"""The desktop LiteRT interpreter, which is the oracle for the `litert` target."""

import copy

import flatbuffers
import numpy as np
import pytest

_RESOLVERS = {
    "xnnpack": "AUTO",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}


def with_intermediates(data, finer=1.0):
    """Give each LSTM the five tensors that converters add, and that LiteRT demands.

    Their scale is that of the output, divided by `finer`.
    """
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    graph = schema.Model.GetRootAs(data).Subgraphs(0)
    first = graph.Operators(0)
    if first.InputsLength() != 24 or first.IntermediatesLength():
        return data
    model = schema.ModelT.InitFromPackedBuf(data)
    tensors, lstm = model.subgraphs[0].tensors, model.subgraphs[0].operators[0]
    lstm.intermediates = list(range(len(tensors), len(tensors) + 5))
    intermediate = copy.deepcopy(tensors[lstm.outputs[0]])
    intermediate.quantization.scale = np.float32(intermediate.quantization.scale / finer)
    tensors += [intermediate] * 5
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Desktop:
    """A loaded model, whose state lasts from run to run. Skips the test without the interpreter."""

    def __init__(self, data, kernels):
        module = pytest.importorskip(
            "ai_edge_litert.interpreter", reason="ai-edge-litert, an oracle, is not installed"
        )
        data = with_intermediates(data)
        resolver = getattr(module.OpResolverType, _RESOLVERS[kernels])
        self._interpreter = module.Interpreter(
            model_content=data, experimental_op_resolver_type=resolver
        )
        self._interpreter.allocate_tensors()

    def run(self, *inputs):
        """One array, or a tuple if the model has several outputs."""
        interpreter = self._interpreter
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], np.array(array, order="C"))
        interpreter.invoke()
        outputs = tuple(
            interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
        )
        return outputs[0] if len(outputs) == 1 else outputs
