"""Other runtimes, each on one thread and called in its fastest way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytest

from qdsp.tensor import Array


def peer(module: str) -> Any:
    return pytest.importorskip(module, reason=f"{module.partition('.')[0]} is not installed")


def torch_on_one_thread() -> Any:
    torch = peer("torch")
    torch.set_num_threads(1)
    return torch


def onnx_runtime(
    chain: Sequence[tuple[str, Sequence[Any]]], x: Array, out: Array, bound: bool = True
) -> Callable[[], Array]:
    """Run operators in a row, each with its constants.

    With `bound`, `x` and `out` are bound once. Without, a call takes an array and makes one.
    """
    runtime, onnx = peer("onnxruntime"), peer("onnx")
    helper, nodes = onnx.helper, []
    constants: list[Any] = []
    for step, (operator, values) in enumerate(chain):
        names = [f"constant_{step}_{number}" for number in range(len(values))]
        constants += map(onnx.numpy_helper.from_array, map(np.asarray, values), names)
        nodes.append(helper.make_node(operator, [f"x{step}", *names], [f"x{step + 1}"]))
    first, last = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in (("x0", x), (f"x{len(chain)}", out))
    )
    graph = helper.make_graph(nodes, "benchmark", [first], [last], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    if not bound:
        names, feed = [last.name], {first.name: x}
        return lambda: session.run(names, feed)[0]
    binding = session.io_binding()
    binding.bind_cpu_input(first.name, x)
    binding.bind_output(last.name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)

    def call() -> Array:
        session.run_with_iobinding(binding)
        return out

    return call


def litert(model: bytes) -> Callable[[Array], Array]:
    """LiteRT as it comes, which is with XNNPACK."""
    interpreter = peer("ai_edge_litert.interpreter").Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def run(x: Array) -> Array:
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return run


def tflite_micro(model: bytes) -> Callable[[Array], Array]:
    interpreter = peer("tflite_micro").runtime.Interpreter.from_bytes(model, arena_size=1 << 24)

    def run(x: Array) -> Array:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        return interpreter.get_output(0).copy()

    return run


def executorch(program: bytes, *inputs: Array) -> Callable[[], Any]:
    torch = torch_on_one_thread()
    bindings = peer("executorch.extension.pybindings.portable_lib")
    # Registers the quantized kernels, which needs the bindings loaded first.
    peer("executorch.kernels.quantized")
    bindings._unsafe_reset_threadpool(1)
    loaded = peer("executorch.runtime").Runtime.get().load_program(program)
    try:
        method = loaded.load_method("forward")
    except RuntimeError:
        pytest.skip("the installed ExecuTorch runtime lacks this program's kernels")
    tensors = [torch.from_numpy(array) for array in inputs]
    # The method reads the program's memory, so the call holds on to both.
    return lambda _program=loaded: method.execute(tensors)[0]  # type: ignore[misc]
