import contextlib
import tracemalloc

import numpy as np
import pytest
import tflite

from qdsp import limits
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.tflite.reader import read_tflite
from qdsp.formats.tflite.schema import OPERATORS, OPTIONS, TYPES
from qdsp.tensor import Quantization
from tests.builders.tflite import Node, Op, build, constant
from tests.support import TFLITE_MODELS, assert_same_bits, needs_tflite_models

WEIGHTS = np.arange(-4, 4, dtype="int8").reshape(1, 2, 2, 2)
BIAS = np.array([7, -(2**40)], "int64")


def node(**changes):
    return Node(**{"shape": (1, 4), "dtype": "int8", "scale": 0.5} | changes)


def relu(x):
    return build(Op("RELU", [x], [node()]))


def small_model(**layout):
    x = Node((1, 3, 3, 2), "int16", 0.5, None, name="x", fields={"shape_signature": (-1, 3, 3, 2)})
    middle, y = Node((1, 3, 3, 2), "int16", 0.25), node(zero_point=-3)
    operands = [x, constant(WEIGHTS, [0.5, 2], axis=3), constant(BIAS, [0.25, 1], axis=3)]
    return build(
        Op("DEPTHWISE_CONV_2D", operands, [middle], stride_w=2, padding="VALID"),
        Op("SVDF", [middle, None, node(is_variable=True)], [y]),
        **layout,
    )


@pytest.mark.parametrize("layout", [{}, {"old_codes": True}, {"buffers_after": True}])
def test_graph_is_as_built(layout):
    graph = read_tflite(small_model(**layout))
    depthwise, svdf = graph.layers
    x, weights, bias = depthwise.args
    assert [(layer.index, layer.op) for layer in graph.layers] == [
        (0, "DEPTHWISE_CONV_2D"),
        (1, "SVDF"),
    ]
    assert (graph.inputs, graph.outputs) == ((x,), svdf.outputs)
    assert (x.name, x.shape, x.dtype, x.scale, x.zero_point) == ("x", (1, 3, 3, 2), "int16", 0.5, 0)
    assert_same_bits(weights.value, WEIGHTS)
    assert_same_bits(bias.value, BIAS)
    assert bias.value.flags.aligned
    assert weights.quantization == Quantization((0.5, 2), (0, 0), 3)
    assert bias.quantization.axis == 0
    assert svdf.args[:2] == (graph.tensors[3], None)
    assert svdf.args[2].is_state
    assert svdf.outputs[0].zero_point == -3
    assert depthwise.options == {
        "padding": "VALID",
        "stride_w": 2,
        "stride_h": 0,
        "depth_multiplier": 0,
        "fused_activation_function": "NONE",
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
    }


@pytest.mark.parametrize(
    ("enum", "names"), [(tflite.BuiltinOperator, OPERATORS), (tflite.TensorType, TYPES)]
)
def test_codes_are_the_schemas(enum, names):
    codes = {name: code for name, code in vars(enum).items() if name.isupper()}
    assert {name: names.index(name) for name in codes} == codes


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_has_the_schemas_slot_and_default(name):
    def read(**options):
        return read_tflite(build(Op(name, [node()], [node()], **options))).layers[0].options

    for field in filter(None, OPTIONS[name][1]):
        others = {"i": -70000, "f": 0.75, "?": not field.default, "[i]": (2, -1)}
        value = field.enum[1] if field.enum else others[field.code]
        assert read(**{field.name: value}) == read() | {field.name: value}
        assert read(**{field.name: read()[field.name]}) == read()


def test_operators_that_cannot_run_still_load():
    handle, x, y = node(fields={"type": tflite.TensorType.RESOURCE}), node(), node()
    ops = Op("VAR_HANDLE", [], [handle]), Op("CUSTOM:My\nOp", [handle], [x]), Op("WHILE", [x], [y])
    assert [layer.op for layer in read_tflite(build(*ops)).layers] == [
        "VAR_HANDLE",
        "CUSTOM:My?Op",
        "WHILE",
    ]


def test_an_empty_tensor_is_a_constant():
    assert read_tflite(relu(constant([]))).layers[0].args[0].value.shape == (0,)


def test_int4_has_its_first_value_in_the_low_nibble():
    packed = node(
        shape=(3,), value=np.array([0x7F, 0x08], "u1"), fields={"type": tflite.TensorType.INT4}
    )
    assert read_tflite(relu(packed)).layers[0].args[0].value.tolist() == [-1, 7, -8]


SHARED = node()
REFUSALS = {
    "not a .tflite model": b"",
    "truncated": small_model()[:200],
    "truncated or corrupt": small_model(buffers_after=True)[:-1],
    "9 axes": relu(node(shape=(1,) * 9)),
    "limit is 536,870,912 bytes": relu(node(shape=(0, 2**30, 2**30))),
    "bytes of computed tensors": build(
        Op("PACK", [node(shape=(2**29,)) for _ in range(5)], [node()])
    ),
    "needs 4 bytes and its buffer has 3": relu(node(value=np.zeros(3, "int8"))),
    "in buffer 9": relu(node(value=WEIGHTS, fields={"buffer": 9})),
    "scale nan": relu(node(scale=np.nan)),
    "scale -1": relu(node(scale=-1)),
    "3 scales along axis 1": relu(node(scale=[1, 1, 1], axis=1)),
    "4 scales along axis 5": relu(node(scale=[1] * 4, axis=5)),
    "read by layer 0 but nothing": build(Op("RELU", [SHARED], [SHARED])),
    "an output but nothing": build(
        Op("RELU", [constant([1])], [node()]), inputs=[], outputs=[node()]
    ),
    "gets a value twice": build(*[Op("RELU", [node()], [SHARED])] * 2),
    "is a variable and also": build(Op("RELU", [node()], [node(is_variable=True)])),
    "no outputs": build(Op("RELU", [node()], [])),
    "unknown padding 2": build(Op("CONV_2D", [node()], [node()], padding=2)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_damage_is_named(message):
    with pytest.raises(FormatError, match=message):
        read_tflite(REFUSALS[message])


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"type": 99}, "unknown type 99"), ({"shape": (-1, 4)}, "fixed input shapes")],
)
def test_unsupported_tensors_are_named(fields, message):
    with pytest.raises(UnsupportedError, match=message):
        read_tflite(relu(node(fields=fields)))


@pytest.mark.parametrize("limit", ["MAX_LAYERS", "MAX_TENSORS", "MAX_MODEL_BYTES"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(FormatError, match=r"the limit is 1$"):
        read_tflite(small_model())


def test_one_buffer_cannot_be_copied_without_end():
    fields = {"type": tflite.TensorType.INT4, "buffer": 1}
    views = [node(shape=(100_000 - k,), fields=fields) for k in range(200)]
    data = build(Op("PACK", [constant(np.zeros(50_000, "int8")), *views], [node()]), inputs=[])
    tracemalloc.start()
    with pytest.raises(FormatError, match="over and over"):
        read_tflite(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


def test_mutations_load_or_raise_a_clear_error():
    rng, data, loaded = np.random.default_rng(0), np.frombuffer(small_model(), "u1"), 0
    for _ in range(2000):
        mutant = data.copy()
        mutant[rng.integers(len(data), size=2)] = rng.choice([0, 1, 4, 127, 128, 255], 2)
        with contextlib.suppress(FormatError, UnsupportedError):
            read_tflite(mutant.tobytes())
            loaded += 1
    assert 100 < loaded < 1900


@needs_tflite_models
@pytest.mark.parametrize("path", sorted(TFLITE_MODELS.glob("*.tflite")), ids=lambda path: path.stem)
def test_real_models_read_as_the_generated_code_reads_them(path):
    data = path.read_bytes()
    graph, model = read_tflite(data), tflite.Model.GetRootAs(data)
    assert len(graph.layers) == model.Subgraphs(0).OperatorsLength()
    for index, tensor in graph.tensors.items():
        stored = model.Subgraphs(0).Tensors(index)
        assert tensor.shape == tuple(map(stored.Shape, range(stored.ShapeLength())))
        assert tensor.is_state == stored.IsVariable()
        if tensor.value is not None:
            assert tensor.value.tobytes() == model.Buffers(stored.Buffer()).DataAsNumpy().tobytes()
