"""compare, explain and qdsp.testing on users' kernels, and the examples that ship."""

from fractions import Fraction

import numpy as np
import pytest

import qdsp
from qdsp.examples.biquad import biquad
from qdsp.examples.fir import fir
from qdsp.examples.gru import GATE_SCALE, STATE_SCALE, gru, random_layer
from qdsp.testing import assert_backends_agree
from tests.analysis.audit import audit, run_script
from tests.custom.kernels import built_in, dense, operands
from tests.oracles import steps as oracle

ARGS = (*operands(), 3, 2**30, -7, 3)
NOISE = np.random.default_rng(0).integers(-8000, 8000, 600, np.int16)
LOW_PASS = np.int16([64, 128, 64, -29743, 13615])


def audit_kernel(kernel, *args, backends=("reference", "hifi")):
    found = qdsp.compare(kernel, *args, backends=backends)
    return audit(found, *([kernel(*args, backend=backend)] for backend in backends))


def on_hifi(total, multiplier, shift):
    scaled = oracle.rescale_in_fixed_point(oracle.Target("hifi"), total, multiplier, shift)
    return oracle.clamp(scaled, np.int16)


def test_a_kernel_has_the_causes_and_arithmetic_of_the_operator():
    found = audit_kernel(dense, *ARGS)
    wanted = qdsp.compare(qdsp.quantized_linear, *ARGS[:4], 0, *ARGS[4:])
    assert found.causes == wanted.causes != {}
    for ours, theirs in zip(found.examples, wanted.examples, strict=True):
        assert [side[1:] for side in ours.steps] == [side[1:] for side in theirs.steps]
    assert "your kernel dense" in found._repr_html_()
    assert "the rules are borrowed" in str(found)


def test_an_overflow_is_not_taken_for_feedback():
    args = (np.int8([[9]]), np.int8([[1]]), np.int32([2**31 - 5]), 0, 2**30, -24, 0)
    (example,) = qdsp.compare(dense, *args).examples
    assert (example.cause, example.note) == ("accumulator_overflow", "")


def test_explain_and_the_assertion():
    found = qdsp.explain(dense, *ARGS, position=(7, 3), backends=("exact", "hifi"))
    assert found.values == tuple(built_in(*ARGS, backend=b)[7, 3] for b in ("exact", "hifi"))
    assert found.steps[0][0].value == str((ARGS[0][7].astype(int) - 3) @ ARGS[1][3].astype(int))
    assert_backends_agree(dense, *ARGS, max_lsb=1)
    with pytest.raises(AssertionError, match="double_rounding"):
        assert_backends_agree(dense, *ARGS)


def test_arguments_that_are_written_count_as_outputs_and_are_left_alone():
    @qdsp.kernel
    def backwards(dsp, x, out):
        for i in range(x.size - 1, -1, -1):
            out[i] = dsp.requantize(x[i], 2**30, -1, 0, -128, 127)
        out[0] += 1

    x, out = np.int8([5, 5, 8, 5, 7, 8, 9, 9]), np.zeros(8, np.int8)
    found = qdsp.compare(backwards, x, out=out)
    assert (found.total, found.causes, out.any()) == (8, {"double_rounding": 5}, False)
    changed_later, plain = found.examples[:2]
    assert "not the result of one" in changed_later.note
    assert (plain.position, plain.steps[1][0].value) == ((1,), "5")
    assert run_script(plain.script) == "[1, 2]"
    assert qdsp.explain(backwards, x, out, position=4).steps[1][0].value == "7"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda dsp: None, "returns nothing and changes no array"),
        (lambda dsp: 1j, "cannot be compared"),
        (lambda dsp: np.zeros(dsp.requantize(5, 2**30, -1, 0, 0, 9)), "depend on the arithmetic"),
    ],
)
def test_results_that_cannot_be_compared(function, message):
    with pytest.raises(qdsp.QdspError, match=message):
        qdsp.compare(qdsp.kernel(function))


def test_fir():
    taps = np.int16([3000, -9000, 16000, 500])
    sums = np.convolve(NOISE.astype(int), taps.astype(int), "valid").tolist()
    assert fir(NOISE, taps, backend="hifi").tolist() == [on_hifi(s, 2**30, -14) for s in sums]


@pytest.mark.parametrize("backend", ["exact", "hifi"])
def test_biquad(backend):
    x, y = [0, 0, *NOISE.tolist()], [0, 0]
    for n in range(2, len(x)):
        terms = (x[n], x[n - 1], x[n - 2], -y[-1], -y[-2])
        total = sum(c * term for c, term in zip(LOW_PASS.tolist(), terms, strict=True))
        y.append(on_hifi(total, 2**30, -13) if backend == "hifi" else round(Fraction(total, 2**14)))
    assert biquad(NOISE, LOW_PASS, backend=backend).tolist() == y[2:]


def test_causes_are_found_through_feedback():
    # The first sum is 0.49994, which double rounding carries up. Every later output echoes it.
    x, resonant = np.int16([8191, *[0] * 30]), np.int16([1, 0, 0, -30000, 15000])
    found = audit_kernel(biquad, x, resonant, backends=("exact", "hifi"))
    assert found.causes == {"double_rounding": found.mismatches}
    assert found.mismatches > 10
    assert [bool(example.note) for example in found.examples] == [False, True, True]


def test_gru():
    rng = np.random.default_rng(0)
    xs, layers = (
        rng.integers(-128, 128, (30, 5), np.int8),
        [random_layer(rng, 4, n) for n in (5, 4)],
    )
    state, expected = np.zeros(4, int), []
    for x in xs:
        a, b = (
            np.reshape([on_hifi(int(s), m, shift) for s in w.astype(int) @ v + bias], (3, 4))
            * GATE_SCALE
            for v, (w, bias, m, shift) in zip((x, state), layers, strict=True)
        )
        reset, update = 1 / (1 + np.exp(-(a + b)[:2]))
        new = (1 - update) * np.tanh(a[2] + reset * b[2]) + update * state * STATE_SCALE
        state = np.array([min(oracle.away(float(np.float32(v)) * 128), 127) for v in new])
        expected.append(state.tolist())
    assert gru(xs, *layers, backend="hifi").tolist() == expected
    assert gru.py_func(xs, *layers, backend="hifi").tolist() == expected
