"""With defects=fixed, nnlib's functions give what the portable arithmetic gives, and no warning."""

import numpy as np
import pytest

import qdsp
from qdsp import nnlib


def unbiased_pair(backend):
    out, matrix, vector = np.zeros(8, np.int8), np.ones(32, np.int8), np.ones(4, np.int8)
    operands = (out, matrix, matrix, vector, vector, None, 8, 4, 4, 4, 4)
    nnlib.xa_nn_matXvec_sym8sxasym8s_asym8s(*operands, 0, 0, 2**30, 0, 0, backend=backend)
    return out.tolist()


def negative_multiplier(backend):
    out, operands = np.zeros(1, np.int16), (np.int8([100]), np.int16([100]), np.int64([0]), 1, 1)
    nnlib.xa_nn_fully_connected_sym8sxsym16s_sym16s(out, *operands, -(2**30), 0, backend=backend)
    return out.tolist()


def large_zero_bias(backend):
    out, function = np.zeros(1, np.int8), nnlib.xa_nn_elm_requantize_asym16s_asym8s
    function(out, np.int16([30000]), 0, 5, 20, 2**31 - 1, 1, backend=backend)
    return out.tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("call", "intended"),
    [(unbiased_pair, [4] * 8), (negative_multiplier, [-5000]), (large_zero_bias, [127])],
)
def test_fixed(call, intended):
    with pytest.warns(qdsp.DeviceWarning):
        assert call("hifi") != intended
    assert call("hifi:defects=fixed") == intended
