"""State, branches, dim orders, methods, bundles and external weights of ExecuTorch programs."""

import pickle
import random

import numpy as np
import pytest

import qdsp
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.pte import read_pte
from qdsp.formats.pte.bundle import bundled_cases, bundled_program
from tests.builders.pte import Call, Jump, Move, Value, build
from tests.support import DATA, assert_same_bits

PROGRAMS, CONTAINERS = DATA / "programs", DATA / "programs" / "containers"
EXTERNAL = (CONTAINERS / "external.pte").read_bytes()
WEIGHTS = (CONTAINERS / "_default_external_constant.ptd").read_bytes()
BUNDLE = (CONTAINERS / "bundle.bpte").read_bytes()


def add(x, y, out):
    return Call("aten::add.out", [x, y, 1], [out])


def write_back(buffer, value):
    return Call("aten::copy_", [buffer, value, False], [buffer])


@pytest.mark.parametrize(("name", "expected"), [("acc", [2, 4, 6]), ("acc_init", [4, 6, 8])])
def test_a_buffer_lasts_until_it_is_reset(name, expected):
    model, ones = qdsp.load(PROGRAMS / f"{name}.pte"), np.ones((3, 4), np.float32)
    assert [model.run(sample)[0] for sample in ones] == expected
    model.reset()
    assert model.run_batch(ones)[:, 0].tolist() == expected
    assert model.run_batch(ones, independent=True)[:, 0].tolist() == expected[:1] * 3
    assert pickle.loads(pickle.dumps(model)).run(ones[0])[0] == expected[0]
    assert ("no initial value" in model.resolve()[-1].note) == (name == "acc")


@pytest.mark.parametrize("name", ["kv", "kv_inplace"])
def test_a_cache_that_is_written_by_index(name):
    model = qdsp.load(PROGRAMS / f"{name}.pte")
    values, positions = np.float32([1, 10, 100]).reshape(3, 1, 1, 1), np.int64([[0], [3], [0]])
    assert model.run_batch(values.repeat(2, 3), positions)[:, 0, 0].tolist() == [1, 11, 110]
    with pytest.raises(IndexError, match="holds 4"):
        model.run(np.ones((1, 1, 2), np.float32), np.int64([4]))
    assert model.run(np.zeros((1, 1, 2), np.float32), np.int64([1]))[0, 0] == 110


def test_a_streaming_convolution_remembers_two_frames():
    model = qdsp.load(PROGRAMS / "stream.pte")
    frames = np.random.default_rng(0).normal(size=(5, 1, 4, 1)).astype(np.float32)

    def last(count):
        model.reset()
        return model.run_batch(frames[-count:])[-1].tolist()

    assert last(5) == last(3) != last(2)


def test_a_mutated_input_is_an_output_and_no_state():
    model, x = qdsp.load(PROGRAMS / "mutin.pte"), np.float32([0, 1, 2, 3])
    for _ in range(2):
        assert [output.tolist() for output in model.run(x)] == [[1, 2, 3, 4], [2, 4, 6, 8]]
    assert x.tolist() == [0, 1, 2, 3]
    assert [tensor.name for tensor in model.inputs + model.outputs] == [
        "input_0",
        "output_0",
        "output_1",
    ]


@pytest.mark.parametrize(
    "name", ["streaming", "cadence_streaming", "streaming_in_place", "branches"]
)
def test_compare_replays_layers_with_state_or_branches(name):
    model = qdsp.load(DATA / "exported" / f"{name}.pte")
    with np.load(DATA / "exported" / f"{name}.npz") as arrays:
        inputs = [arrays[f"input_{k}"] for k in range(len(model.inputs))]
    assert qdsp.compare(model, *inputs).output.mismatches == 0


def test_an_output_that_views_the_buffer_shows_its_new_contents():
    x, buffer, total, view = (
        Value((2,)),
        Value((2,), offset=64),
        Value((2,)),
        Value((1, 2), offset=64),
    )
    model = qdsp.load(build([add(buffer, x, total), write_back(buffer, total)], [x], [view]))
    ones = np.ones((2, 2), np.float32)
    assert model.run_batch(ones).tolist() == [[[1, 1]], [[2, 2]]]
    assert qdsp.compare(model, ones).output.mismatches == 0


def test_no_other_tensor_may_lie_in_a_buffer():
    x, buffer, total = Value((2,)), Value((2,), offset=64), Value((2,), offset=68)
    with pytest.raises(FormatError, match="lies in the memory of a mutable buffer"):
        read_pte(build([add(buffer, x, total), write_back(buffer, total)], [x], [total]))


def test_a_buffer_that_the_method_never_writes():
    x, buffer, total = Value((2,)), Value((2,)), Value((2,))
    with pytest.warns(qdsp.QdspWarning, match="a buffer that this method never writes"):
        model = qdsp.load(build([add(buffer, x, total)], [x], [total]))
    assert model.run(np.float32([1, 2])).tolist() == [1, 2]


def test_a_concatenation_that_is_read_after_the_buffer_inside_it_is_written():
    buffer, x, window = Value((1,), offset=0), Value((1,), offset=4), Value((2,), offset=0)
    calls = [Call("aten::_cat_nop.out", [[buffer, x], 0], [window]), write_back(buffer, x)]
    model = qdsp.load(build(calls, [x], [window]))
    with pytest.warns(qdsp.DeviceWarning, match="this write changes that tensor too"):
        assert model.run_batch(np.float32([[1], [2]])).tolist() == [[0, 1], [1, 2]]


def guarded_lookup():
    """table[index] if every flag is set, and else the table's first row."""
    flags, table, index = Value((2,), "bool"), Value((2, 1)), Value((1,), "int64")
    taken, first, result = Value((1, 1)), Value((1, 1)), Value((1, 1))
    calls = [
        Jump(flags, 4),
        Call("aten::index_select.out", [table, 0, index], [taken]),
        Move(taken, result),
        Jump(False, 6),
        Call("aten::slice_copy.Tensor_out", [table, 0, 0, 1, 1], [first]),
        Move(first, result),
        Call("aten::neg.out", [result], [negated := Value((1, 1))]),
    ]
    return calls, [flags, table, index], [negated]


def test_only_the_chosen_branch_runs():
    model, table = qdsp.load(build(*guarded_lookup())), np.float32([[5], [7]])
    assert model.run(np.array([True, True]), table, np.int64([1])).item() == -7
    assert model.run(np.array([True, False]), table, np.int64([99])).item() == -5
    assert [(k.index, k.options["instruction"]) for k in model.layers] == [(0, 0), (1, 6)]


def test_a_view_of_the_result_of_a_branch():
    calls, inputs, _ = guarded_lookup()
    calls[2].target.offset = 256
    model = qdsp.load(build(calls, inputs, [Value((1,), offset=256)]))
    with pytest.warns(qdsp.DeviceWarning, match="loses track of where this result lies"):
        assert model.run(np.ones(2, bool), np.float32([[5], [7]]), np.int64([1])).tolist() == [7]


def test_a_result_of_a_branch_whose_memory_is_reused():
    calls, inputs, outputs = guarded_lookup()
    calls[2].source.offset = 256
    calls.insert(6, Call("aten::neg.out", [inputs[1]], [Value((2, 1), offset=256)]))
    model = qdsp.load(build(calls, inputs, outputs))
    with pytest.warns(qdsp.DeviceWarning, match="loses track of where this result lies"):
        assert model.run(np.ones(2, bool), np.float32([[5], [7]]), np.int64([1])).item() == -7


@pytest.mark.parametrize(
    ("position", "jump", "error", "message"),
    [
        (3, Jump(False, 0), UnsupportedError, "loops .* in layer 3"),
        (3, Jump(False, 8), FormatError, "out of the method"),
        (3, Jump(2.5, 6), FormatError, "no condition"),
        (5, Jump(True, 6), FormatError, "whose bytes no earlier layer provides"),
    ],
)
def test_jumps_that_are_no_branch(position, jump, error, message):
    calls, inputs, outputs = guarded_lookup()
    calls[position] = jump
    with pytest.raises(error, match=message):
        read_pte(build(calls, inputs, outputs))


def test_branches_nest_only_so_deep():
    flag = Value((), "bool")
    with pytest.raises(FormatError, match="branches inside each other"):
        read_pte(build([Jump(flag, 2000)] * 2000, [flag], [flag]))


def test_channels_last_tensors_keep_their_logical_shape():
    logical, order = (
        np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2),
        {3: np.uint8([0, 2, 3, 1])},
    )
    stored = Value(logical.shape, data=logical.transpose(0, 2, 3, 1), fields=order)
    (tensor,) = read_pte(build([], [], [stored])).outputs
    assert_same_bits(tensor.value, logical)
    assert tensor.dim_order == (0, 2, 3, 1)
    x, flat = Value(logical.shape, offset=0, fields=order), Value((12,), offset=0)
    with pytest.raises(UnsupportedError, match="channels-last tensor in another shape"):
        read_pte(build([], [x], [flat]))


def test_a_choice_of_method():
    data = (CONTAINERS / "methods.pte").read_bytes()
    shapes = [read_pte(data, method=name).outputs[0].shape for name in ("encode", "decode")]
    assert shapes == [(1, 2), (1, 3)]
    with pytest.raises(UnsupportedError, match=r"\('decode', 'encode'\); choose one with method="):
        read_pte(data)
    with pytest.raises(ValueError, match="no method 'forward'; give one of 'decode', 'encode'"):
        read_pte(data, method="forward")
    assert read_pte((CONTAINERS / "method_plus_const.pte").read_bytes()).outputs[0].shape == (1, 2)


def test_external_weights():
    model = qdsp.load(EXTERNAL, data=WEIGHTS)
    with np.load(CONTAINERS / "external.npz") as arrays:
        np.testing.assert_allclose(model.run(arrays["input_0"]), arrays["float_0"], rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "separate .ptd file; give that with data= or --data"),
        ([EXTERNAL], "the .ptd file: it is not ExecuTorch's external data"),
        ([WEIGHTS[:-20]], "the .ptd file: .* truncated"),
        ([WEIGHTS, WEIGHTS], "two .ptd files hold 'bias'"),
        ([WEIGHTS.replace(b"bias", b"gain")], "it needs 'bias'"),
        (
            [WEIGHTS.replace(np.int32([2, 2, 4]).tobytes(), np.int32([2, 4, 2]).tobytes())],
            r"\(4, 2\)",
        ),
    ],
)
def test_the_wrong_external_weights(data, message):
    with pytest.raises(qdsp.QdspError, match=message):
        read_pte(EXTERNAL, data=data)


def test_a_bundle_holds_a_program_and_its_cases():
    cases, inner = bundled_cases(BUNDLE), qdsp.load(bundled_program(BUNDLE))
    outputs = qdsp.load(BUNDLE).run_batch(cases["input_0"])
    assert_same_bits(outputs, inner.run_batch(cases["input_0"]))
    assert np.linalg.norm(outputs - cases["output_0"]) < 0.05 * np.linalg.norm(outputs)
    with pytest.raises(UnsupportedError, match="version BP09"):
        read_pte(BUNDLE.replace(b"BP08", b"BP09"))


@pytest.mark.parametrize(
    ("seed", "read"),
    [(WEIGHTS, lambda data: read_pte(EXTERNAL, data=[data])), (BUNDLE, bundled_cases)],
    ids=["ptd", "bpte"],
)
def test_fuzz_containers(seed, read):
    draw, refused = random.Random(0), 0
    for _ in range(500):
        data = bytearray(seed)
        for _ in range(3):
            data[draw.randrange(len(data))] = draw.choice([0, 1, 7, 127, 128, 255])
        try:
            read(bytes(data))
        except qdsp.QdspError:
            refused += 1
    assert 50 < refused < 500


def test_a_scale_reaches_every_tensor_that_holds_the_same_values():
    layers = qdsp.load(PROGRAMS / "conv1d_pad.pte").layers
    found = [(layer.outputs[0].scale, layer.outputs[0].zero_point) for layer in layers]
    before, after, nothing = layers[0].args[1:3], layers[5].args[1:3], (None, None)
    # Layer 2 permutes the weight, of which the file states only the zero point.
    assert found == [before, before, (None, 0), after, after, nothing]
    assert layers[3].args[2].scale == layers[3].args[9]


def test_the_output_of_a_linear_layer_gets_its_scale_from_its_reader():
    *_, linear, dequantize, _ = qdsp.load(PROGRAMS / "stream.pte").layers
    assert (linear.outputs[0].scale, linear.outputs[0].zero_point) == dequantize.args[1:3]


def test_a_zero_point_is_given_where_the_file_states_no_scale():
    _, linear, relu, *_ = qdsp.load(DATA / "executorch" / "mlp.pte").layers
    tensors = linear.outputs[0], linear.weights["weight"], relu.outputs[0]
    assert [(t.scale, t.zero_point) for t in tensors] == [(None, 7), (None, -1), (None, -128)]


def test_scales_per_channel():
    x, y = Value((2, 3)), Value((2, 3), "int8")
    args = [x, np.float64([0.5, 1, 2]), np.int64([1, 0, -1]), -1, -128, 127, 1]
    call = Call("quantized_decomposed::quantize_per_channel.out", args, [y])
    found = read_pte(build([call], [x], [y])).outputs[0].quantization
    assert (found.scales, found.zero_points, found.axis) == ((0.5, 1, 2), (1, 0, -1), 1)
