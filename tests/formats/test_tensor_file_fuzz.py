"""Damaged tensor files give samples or a qdsp error. QDSP_FUZZ_CASES sets how many are tried."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest

from qdsp.errors import QdspError
from qdsp.formats.c_array import model_bytes
from qdsp.tensor import Tensor
from qdsp.tensor_files.samples import read_labels, read_samples
from tests.formats.tensor_files import FORMS, INT8, put

CASES = int(os.environ.get("QDSP_FUZZ_CASES", "1500"))
TENSORS = [INT8, Tensor((3,), np.dtype(np.float32)), Tensor((1,), np.dtype(np.int16))]
PIECES = [bytes([byte]) for byte in b"[]{}(),;:=*#\"'\\\n\t -.0e\0\xff"]
PIECES += [b"0x", b"nan", b"1e999", b"9" * 40, b"/*", b"\xff" * 4]


def mutated(data, rng):
    data = bytearray(data.encode() if isinstance(data, str) else data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), data[other : other + 20], b""])
        data[at : at + rng.choice([0, len(piece), len(piece), 1, 8, len(data)])] = piece
    return bytes(data)


@pytest.mark.filterwarnings("error")
def test_mutations_raise_only_qdsp_errors(tmp_path):
    loaded = 0
    for case in range(CASES):
        rng = random.Random(case)
        name, tensor = rng.choice(list(FORMS)), rng.choice(TENSORS)
        data = mutated(FORMS[name], rng)
        path = put(tmp_path, name, data)
        with suppress(QdspError):
            array = np.asarray(read_samples(path, [tensor]).arrays[0])
            assert (array.shape[1:], array.dtype) == (tensor.shape, tensor.dtype), case
            loaded += 1
        with suppress(QdspError):
            assert read_labels(path, 18).shape == (18,), case
        with suppress(QdspError):
            model_bytes(data)
    assert 0 < loaded < CASES
