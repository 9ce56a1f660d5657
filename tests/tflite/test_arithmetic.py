import pytest

import qdsp
from tests.builders.micro import Micro
from tests.builders.random_ops import FORMS, random_case
from tests.builders.tflite import build
from tests.support import assert_same_bits


@pytest.mark.parametrize("form", FORMS)
def test_reference_equals_the_interpreter(form):
    for seed in range(15):
        op, inputs = random_case(form, seed)
        data = build(op)
        assert_same_bits(qdsp.load(data).run(*inputs), Micro(data).run(*inputs))
