"""Calls from users' threads and from forked children give the recorded bits."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qdsp
from tests.executorch.calls import HIFI, example, expected, noise
from tests.plugins import run_python
from tests.support import DATA, assert_same_bits

FORKING = """
import multiprocessing, threading

def work():
    x, weight = np.full((64, 8), 2, np.int8), np.full((5, 8), 3, np.int8)
    y = qdsp.quantized_linear(x, weight, out_multiplier=2**30, backend="hifi", threads=2)
    assert (y == 24).all()

def compile_more():
    for dtype in ("int8", "uint8", "int16"):
        qdsp.quantize_per_tensor(np.float32([1]), 0.5, dtype=dtype)

work()
qdsp.quantize_per_tensor
busy = threading.Thread(target=compile_more)
busy.start()
busy.join(0.2)
child = multiprocessing.get_context("fork").Process(target=lambda: (work(), compile_more()))
child.start()
child.join(200)
child.kill()
print(child.exitcode)
"""


def test_threads_share_a_model_from_its_first_run():
    model = qdsp.load(DATA / "executorch" / "cnn_pool.pte")
    with np.load(DATA / "executorch" / "cnn_pool.npz") as recorded:
        inputs, outputs = recorded["input_0"], recorded["output_0"]

    def work(number):
        if number % 3:
            return np.stack([model.run(x) for x in inputs])
        return model.run_batch(inputs, threads=2)

    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(work, range(60)):
            assert_same_bits(result, outputs)


def test_threads_share_a_packed_weight_and_the_kept_plans():
    op, args = "quantized_linear", example("quantized_linear", src=noise((200, 6)))
    wanted, packed = expected(op, HIFI, args), qdsp.pack_weight(args["weight"])

    def work(rows):
        weight = packed if rows % 2 else args["weight"]
        changes = {"src": args["src"][:rows], "weight": weight}
        assert_same_bits(qdsp.quantized_linear(**args | changes, backend="hifi"), wanted[:rows])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [*range(1, 201)] * 3))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_forked_while_a_thread_compiles(tmp_path):
    assert run_python(FORKING, tmp_path, QDSP_CACHE_DIR=tmp_path) == "0"
