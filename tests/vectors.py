"""The recorded cases in tests/data/vectors."""

import json
from functools import cache

import ml_dtypes
import numpy as np

from tests.support import DATA

VECTORS = DATA / "vectors"


def vector_names(folder):
    names = sorted(path.stem for path in (VECTORS / folder).glob("*.npz"))
    assert names, f"no vectors in {VECTORS / folder}"
    return names


@cache
def recorded_cases(folder, name):
    """Each case of one file, with its arrays added to `args` and its result as `expected`."""
    with np.load(VECTORS / folder / f"{name}.npz") as file:
        cases = json.loads(file["cases"].item())
        for key in set(file.files) - {"cases"}:
            number, argument = key.split("/")
            case, array = cases[int(number)], file[key]
            if "bfloat16-as-uint16" in case["tags"] and array.dtype == np.uint16:
                array = array.view(ml_dtypes.bfloat16)
            array.flags.writeable = False
            (case if argument == "expected" else case["args"])[argument] = array
    return cases
