"""Well-formed ExecuTorch programs become the right graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdsp.formats.pte import read_pte
from qdsp.formats.pte.memory import Arena
from qdsp.tensor import Tensor
from tests.builders.pte import Call, Value, build
from tests.support import DATA, assert_same_bits

SAMPLES = sorted((DATA / "executorch").glob("*.pte"))


def exported(name):
    return read_pte((DATA / "exported" / f"{name}.pte").read_bytes())


def one_layer(name, *args, **options):
    x, y = Value((2,)), Value((2,))
    return read_pte(build([Call(name, [x, *args], [y])], [x], [y], **options)).layers[0]


def relu(x, y):
    return Call("aten::relu.out", [x], [y])


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_tensors_are_those_that_the_runtime_recorded(path):
    graph = read_pte(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as arrays:
        recorded = {name: (array.shape[1:], array.dtype) for name, array in arrays.items()}
    tensors = {f"op_{layer.index}": layer.outputs[0] for layer in graph.layers}
    tensors |= {tensor.name: tensor for tensor in graph.inputs + graph.outputs}
    assert {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()} == recorded


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cadence::quantized_relu.per_tensor_out", ("quantized_relu", "per_tensor", "")),
        ("cadence::quantize_per_tensor_asym16u.out", ("quantize_per_tensor", "", "asym16u")),
        (
            "cadence::quantized_conv2d_nhwc_depthwise_asym8sxsym8s_asym8s.per_tensor_out",
            ("quantized_conv2d_nhwc", "per_tensor", "depthwise_asym8sxsym8s_asym8s"),
        ),
        (
            "cadence::quantized_conv2d_nchw_dilated_asym8uxsym8u_asym8u.out",
            ("quantized_conv2d_nchw", "", "dilated_asym8uxsym8u_asym8u"),
        ),
        ("cadence::quantized_depthwise_conv1d_nlc.out", ("quantized_depthwise_conv1d_nlc", "", "")),
        ("quantized_decomposed::embedding_4bit.dtype_out", ("embedding_4bit", "dtype", "")),
        ("quantized_decomposed::add.out", ("quantized_decomposed::add", "", "")),
        ("aten::pow.Tensor_Scalar_out", ("aten::pow", "Tensor_Scalar", "")),
        ("aten::div.out_mode", ("aten::div", "mode", "")),
    ],
)
def test_operator_names(name, expected):
    layer = one_layer(name)
    assert (layer.op, layer.overload, layer.suffix) == expected


def test_arguments_keep_their_order_and_types():
    args = (None, -(2**40), 0, 0.25, True, False, "tanh", (3, -1), (), (0.5, 1.5))
    assert repr(one_layer("my::op.out", *args).args[1:]) == repr(args)


@pytest.mark.parametrize("misalign", [0, 1, 2])
@pytest.mark.parametrize("layout", ["segment", "short header", "inline"])
def test_constants_are_aligned_and_read_only_in_every_layout(layout, misalign):
    arrays = [np.arange(-3, 3, dtype=dtype).reshape(2, 3) for dtype in ("i1", "i2", "f4", "i8")]
    layer = one_layer("my::op.out", *arrays, layout=layout, misalign=misalign)
    for tensor, array in zip(layer.args[1:], arrays, strict=True):
        assert_same_bits(tensor.value, array)
        flags = tensor.value.flags
        assert (flags.aligned, flags.c_contiguous, flags.writeable) == (True, True, False)


def test_forward_or_the_only_method_is_read():
    assert one_layer("aten::relu.out", methods=("reset", "forward")).op == "aten::relu"
    assert one_layer("aten::relu.out", methods=("encode",)).op == "aten::relu"


def test_several_outputs_are_not_among_the_arguments():
    norm = next(layer for layer in exported("encoder").layers if "layer_norm" in layer.op)
    assert (len(norm.args), norm.args[-1]) == (5, 1e-5)
    assert [output.shape for output in norm.outputs] == [(1, 5, 8), (1, 5, 1), (1, 5, 1)]


def test_a_list_of_outputs_is_not_among_the_arguments():
    split = next(layer for layer in exported("movement").layers if "split" in layer.op)
    assert split.args[1:] == ((1, 3), 2)
    assert [output.shape for output in split.outputs] == [(2, 3, 1), (2, 3, 3)]


def test_unplanned_inputs_and_outputs():
    graph = exported("unplanned")
    assert graph.layers[0].args == (graph.inputs[0], (4, 6))
    assert graph.outputs == graph.layers[-1].outputs


def test_integer_edges_get_their_quantization():
    graph = exported("integer_edges")
    assert (graph.inputs[0].scale, graph.inputs[0].zero_point) == (0.05, 3)
    assert (graph.outputs[0].scale, graph.outputs[0].zero_point) == (0.1, 5)


def test_an_input_that_is_dequantized_in_two_ways_has_no_quantization():
    x, outputs = Value((2,), "int8"), [Value((2,)), Value((2,))]
    calls = [
        Call("cadence::dequantize_per_tensor.out", [x, scale, 0, -128, 127, 1], [output])
        for scale, output in zip((0.5, 0.25), outputs, strict=True)
    ]
    assert read_pte(build(calls, [x], outputs)).inputs[0].quantization is None


def test_each_write_makes_a_fresh_tensor():
    x, y = Value((2,)), Value((2,))
    graph = read_pte(build([relu(x, y), relu(y, x), relu(x, y)], [x], [y]))
    chain = [graph.inputs[0], *(layer.outputs[0] for layer in graph.layers)]
    assert len(set(chain)) == 4
    assert [layer.args[0] for layer in graph.layers] + list(graph.outputs) == chain


def test_an_unwritten_value_views_what_was_last_written_there():
    x, first, second = Value((8,), offset=0), Value((8,), offset=32), Value((8,), offset=32)
    whole, part = Value((2, 4), offset=32), Value((2,), offset=40)
    graph = read_pte(build([relu(x, first), relu(x, second)], [x], [whole, part]))
    holder = graph.layers[1].outputs[0]
    assert [output.view_of for output in graph.outputs] == [(holder, 0), (holder, 8)]


def test_a_nop_slice_leaves_its_source_whole():
    layers = exported("cadence_nop").layers
    joined = layers[2].outputs[0]
    assert [arg.view_of for arg in layers[5].args] == [(joined, 32), (joined, 0)]
    assert layers[7].args[0] is joined


def test_outputs_may_be_inputs_constants_or_empty():
    x, table = Value((2,)), np.float32([1, 2])
    graph = read_pte(build([], [x], [x, table, Value((0, 3))]))
    assert graph.outputs[0] is graph.inputs[0]
    assert_same_bits(graph.outputs[1].value, table)
    assert graph.outputs[2].value.shape == (0, 3)


def test_an_input_that_the_exporter_fixed_is_left_out():
    x = Value((2,))
    assert [tensor.shape for tensor in read_pte(build([], [3, x], [x])).inputs] == [(2,)]


def test_a_dim_order_that_moves_only_axes_of_one_is_row_major():
    x = Value((2, 1, 3, 4), fields={3: np.uint8([0, 2, 3, 1])})
    assert read_pte(build([], [x], [x])).inputs[0].shape == (2, 1, 3, 4)


spans = st.tuples(st.integers(0, 12), st.integers(1, 6))


@given(st.lists(spans, max_size=8))
def test_an_arena_agrees_with_a_byte_by_byte_record(writes):
    arena, owners = Arena(), {}
    for start, size in writes:
        tensor = Tensor((size,), np.dtype("int8"))
        arena.write(start, tensor)
        owners |= dict.fromkeys(range(start, start + size), (tensor, start))
    for start, size in np.ndindex(18, 6):
        owner, *others = {owners.get(byte) for byte in range(start, start + size + 1)}
        expected = (owner[0], start - owner[1]) if owner and not others else None
        assert arena.holder(start, size + 1) == expected
