"""Damaged and unsupported ExecuTorch programs get a clear error."""

import random
import tracemalloc

import numpy as np
import pytest

from qdsp import limits
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.pte import read_pte
from tests.builders.pte import Call, Value, build, number
from tests.support import DATA

PROGRAM = (DATA / "executorch" / "embed4.pte").read_bytes()


def relu_of(x, **options):
    """A program whose one layer reads `x`, which is not its input."""
    given, y = Value((4,), offset=0), Value((4,), offset=64)
    return build([Call("aten::relu.out", [x], [y])], [given], [y], **options)


def passing(x):
    return build([], [x], [x])


def instruction(tag, body):
    x = Value((1,))
    return build([{0: number("u1", tag), 1: body}], [x], [x])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("delegate", "the delegate 'XnnpackBackend' .* in layer 0"),
        ("dynamic", "dynamic shapes .* in layer 0"),
    ],
)
def test_exported_features_that_are_missing(name, message):
    with pytest.raises(UnsupportedError, match=message):
        read_pte((DATA / "exported" / f"refused_{name}.pte").read_bytes())


def test_all_missing_features_are_named_at_once():
    x, dynamic = Value((2,)), Value((2,), fields={8: number("i1", 1)})
    complex_valued = Value((2,), fields={0: number("i1", 9)})
    offset = Value((2,), fields={1: number("i4", 1)})
    calls = [Call("aten::relu.out", [x], [y]) for y in (complex_valued, offset, *[dynamic] * 14)]
    message = (
        "scalar type 9 .* in layer 0; storage offsets .* in layer 1; "
        "dynamic shapes .* in layers 2, 3, .*, 13 and 2 more; outputs that are not tensors"
    )
    with pytest.raises(UnsupportedError, match=message):
        read_pte(build(calls, [x], [dynamic, 3]))


UNSUPPORTED = {
    "version ET13": PROGRAM.replace(b"ET12", b"ET13"),
    r"several methods \('a', 'b'\)": relu_of(Value((4,)), methods=("a", "b")),
    "storage offsets .* at its inputs": passing(Value((2,), fields={1: number("i4", 1)})),
}
DAMAGED = {
    "not an ExecuTorch program": b"",
    "no method": relu_of(Value((4,)), methods=()),
    "no outputs": build([], [Value((1,))], []),
    "no header that locates": PROGRAM.replace(b"eh00", b"\0\0\0\0"),
    "refers to value -1": relu_of(Value((4,), offset=0), plan={4: np.int32([-1])}),
    "refers to operator 0 but has 0": instruction(1, {}),
    "refers to delegate 0 but has 0": instruction(2, {}),
    "instruction of unknown kind 9": instruction(9, {}),
    "value 0 is of unknown kind 77": relu_of(1, plan={2: [{0: number("u1", 77), 1: {}}]}),
    "in a list of another kind": relu_of((1, (2,))),
    "operator named": relu_of(1, plan={6: [{0: "aten::\x1b[2J"}]}),
    "refers to constant 5": relu_of(Value((4,), is_planned=False, fields={5: number("u4", 5)})),
    "needs 400 bytes and has 16": relu_of(Value((100,), data=[1, 2, 3, 4])),
    "refers to memory arena 7": passing(Value((4,), fields={6: {0: number("u4", 7)}})),
    "past the end of memory arena 1": relu_of(Value((4,)), plan={8: np.int64([0, 70])}),
    r"shape \(-1, 4\)": passing(Value((-1, 4))),
    r"dim order \[0, 0\]": passing(Value((2, 2), fields={3: np.uint8([0, 0])})),
    "writes to its constant": passing(Value((1,), data=[0])),
    "9 axes": passing(Value((1,) * 9)),
    "bytes in tensor 0": passing(Value((0, 2**30, 2**30))),
    "bytes to compute": build([], [Value((2**27,), offset=0) for _ in range(5)], [np.int8([1])]),
}


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_unsupported(message):
    with pytest.raises(UnsupportedError, match=message):
        read_pte(UNSUPPORTED[message])


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged(message):
    with pytest.raises(FormatError, match=message):
        read_pte(DAMAGED[message])


@pytest.mark.parametrize(
    "x",
    [
        pytest.param(Value((4,), is_planned=False), id="nowhere"),
        pytest.param(Value((4,), offset=4), id="past the end of what was written"),
        pytest.param(Value((2,), offset=1), id="between two items"),
        pytest.param(Value((4,), "int32", offset=0), id="written as another type"),
    ],
)
def test_bytes_that_no_layer_provides(x):
    with pytest.raises(FormatError, match="layer 0 reads tensor 0, whose bytes no earlier layer"):
        read_pte(relu_of(x))


def test_a_tensor_that_was_partly_overwritten():
    x, y = Value((4,), offset=0), Value((4,), offset=8)
    with pytest.raises(FormatError, match="output list reads tensor 0"):
        read_pte(build([Call("aten::relu.out", [x], [y])], [x], [x]))


def test_too_many_layers():
    x = Value((1,))
    with pytest.raises(FormatError, match="20,001 layers, and the limit is 20,000"):
        read_pte(build([{}] * (limits.MAX_LAYERS + 1), [x], [x]))


def test_a_long_list_that_is_used_many_times():
    long_list = {0: number("u1", 8), 1: {0: np.zeros(10_000)}}
    with pytest.raises(FormatError, match="arguments and list items"):
        read_pte(build([], [], [], plan={2: [long_list], 4: np.zeros(10_000, "i4")}))


def test_misaligned_constants_that_overlap():
    first = {5: number("u4", 1)}
    aliases = [Value((1000 - k,), is_planned=False, fields=first) for k in range(1, 9)]
    with pytest.raises(FormatError, match="misaligned and overlap"):
        read_pte(build([], [], [np.zeros(1000, "f4"), *aliases], misalign=1))


def test_declaring_a_huge_tensor_allocates_nothing():
    data = passing(Value((2**27,)))
    tracemalloc.start()
    try:
        assert read_pte(data).inputs[0].nbytes == 2**29
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_every_truncation_is_noticed():
    for size in [*range(64), *range(64, len(PROGRAM), 97), len(PROGRAM) - 1]:
        with pytest.raises(FormatError, match=r"truncated|not an ExecuTorch program"):
            read_pte(PROGRAM[:size])


@pytest.mark.filterwarnings("ignore:.*never writes")
def test_changed_bytes_give_a_graph_or_a_clear_error():
    draw, refusals = random.Random(0), []
    flatbuffer_size = int.from_bytes(PROGRAM[16:24], "little")
    for _ in range(300):
        data = bytearray(PROGRAM)
        for _ in range(3):
            data[draw.randrange(flatbuffer_size)] = draw.choice([0, 1, 7, 127, 128, 255])
        try:
            read_pte(bytes(data))
        except (FormatError, UnsupportedError) as error:
            refusals.append(str(error))
    assert 100 < len(refusals) < 300
    assert all(message.startswith(("it ", "its ")) for message in refusals)
