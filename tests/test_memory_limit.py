"""Planning refuses a layer whose working memory is absurd, before it takes any."""

import tracemalloc

import numpy as np
import pytest

import qdsp
from tests.builders.tflite import Node, Op, build, constant


def test_a_huge_resize_is_refused_before_anything_is_allocated():
    x, y = Node((1, 2, 2, 1), "int8", 0.5), Node((1, 20000, 20000, 1), "int8", 0.5)
    resize = Op("RESIZE_BILINEAR", [x, constant([20000, 20000])], [y], align_corners=False)
    model = qdsp.load(build(resize))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"layer 0 .* bytes of working memory.* 2,147,483,648"):
            model.run(np.zeros(x.shape, np.int8))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
