"""Cases computed in Python integers from the description of nnlib's arithmetic."""

import inspect

import numpy as np
import pytest

from qdsp import nnlib
from tests.support import assert_same_bits
from tests.vectors import recorded_cases, vector_names


@pytest.mark.filterwarnings("ignore::qdsp.errors.QdspWarning")
@pytest.mark.parametrize("name", vector_names("nnlib"))
def test_computed_cases(name):
    for number, case in enumerate(recorded_cases("nnlib", name)):
        function, wanted = getattr(nnlib, case["kernel"]), case["expected"]
        backend = f"hifi:rounding={case['rounding']},accumulate={case['accumulate']}"
        print(f"case {number} on {backend}, {case['tags']}")
        out = np.full(wanted.nbytes, 0x55, np.uint8).view(wanted.dtype)
        assert function(**{"p_out": out} | case["args"], backend=backend) == case["ret"]
        assert_same_bits(out, wanted)
        assert {*inspect.signature(function).parameters} == {"p_out", *case["args"], "backend"}
