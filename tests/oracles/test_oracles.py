"""The oracles earn their trust on recorded vectors and on worked examples."""

import numpy as np
import pytest

from tests import oracles
from tests.oracles import Target, steps
from tests.support import assert_same_bits
from tests.vectors import recorded_cases, vector_names

OPERATOR_FILES = sorted(set(vector_names("executorch")) - {"quantize_tensor_multiplier"})
DOUBLE, SINGLE = Target("hifi"), Target("hifi", rounding="single")


@pytest.mark.parametrize("name", OPERATOR_FILES)
def test_oracle_gives_the_recorded_bits(name):
    for case in recorded_cases("executorch", name):
        oracle = getattr(oracles, case["op"].split(".")[0])
        with np.errstate(over="ignore"):
            actual = oracle(Target(case["backend"], case["revision"]), **case["args"])
        assert_same_bits(actual, case["expected"])


@pytest.mark.parametrize(
    ("total", "multiplier", "shift", "wrapping", "saturating", "single"),
    [
        (1000, 1518500250, -4, 44, 44, 44),
        (3, 2**30, 0, 2, 2, 2),
        (-3, 2**30, 0, -1, -1, -1),
        (5, 2**30, -1, 2, 2, 1),
        (-6, 2**30, -1, -2, -2, -1),
        (2**30, 100, 1, -100, 100, 100),
        (2**30, 100, 2, 0, 100, 200),
    ],
)
def test_fixed_point_rescale(total, multiplier, shift, wrapping, saturating, single):
    rescale = steps.rescale_in_fixed_point
    assert rescale(DOUBLE, total, multiplier, shift, steps.wrap) == wrapping
    assert rescale(DOUBLE, total, multiplier, shift, steps.sat32) == saturating
    assert rescale(SINGLE, total, multiplier, shift) == single


def test_fixed_point_rescale_with_ties_down():
    actual = [
        steps.rescale_in_fixed_point(DOUBLE, total, 2**30, -1, steps.sat32, steps.ties_down)
        for total in (-6, -5, -2, -1, 1, 2, 5)
    ]
    assert actual == [-2, -2, -1, -1, 0, 1, 1]
