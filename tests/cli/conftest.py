from typing import NamedTuple

import numpy as np
import pytest

from qdsp.cli import main
from tests.builders.small_cnn import images, small_cnn


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def words(self):
        """Standard output, however it was wrapped."""
        return " ".join(self.out.split())


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `qdsp ...` in a folder that holds cnn.tflite and its 40 samples, images.npy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QDSP_BACKEND", raising=False)
    (tmp_path / "cnn.tflite").write_bytes(small_cnn())
    np.save("images.npy", images(40))

    def run(*args, status=0):
        capsys.readouterr()
        outcome = Outcome(main(list(map(str, args))), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err
        return outcome

    return run
