"""`qdsp.load` and the command, on the containers that ExecuTorch writes."""

import numpy as np
import pytest

import qdsp
from qdsp.cli import main
from tests.builders.small_cnn import small_cnn
from tests.support import DATA

FOLDER = DATA / "programs" / "containers"
EXTERNAL, WEIGHTS = FOLDER / "external.pte", FOLDER / "_default_external_constant.ptd"


@pytest.mark.parametrize(
    "data", [WEIGHTS, [str(WEIGHTS)], WEIGHTS.read_bytes()], ids=["path", "list", "bytes"]
)
def test_weights_in_another_file(data):
    recorded = np.load(EXTERNAL.with_suffix(".npz"))
    outputs = qdsp.load(EXTERNAL, data=data).run(recorded["input_0"])
    # The recording is PyTorch's, which sums in another order.
    np.testing.assert_allclose(outputs, recorded["float_0"], rtol=1e-5)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (EXTERNAL, {}, "--data"),
        (WEIGHTS, {}, "give it as data="),
        (FOLDER / "methods.pte", {"method": "absent"}, "absent"),
        (FOLDER / "methods.pte", {"method": 3}, "method is 3"),
        (small_cnn(), {"method": "forward"}, "leave out method"),
    ],
    ids=range(5),
)
def test_refusals(source, options, message):
    with pytest.raises(qdsp.QdspError, match=message):
        qdsp.load(source, **options)


@pytest.mark.parametrize("command", ["check", "compare"])
def test_the_command_takes_them(command):
    assert main([command, str(EXTERNAL), "--data", str(WEIGHTS)]) == 0
    assert main([command, str(FOLDER / "bundle.bpte")]) == 0
    assert main([command, str(FOLDER / "methods.pte"), "--method", "absent"]) == 2
