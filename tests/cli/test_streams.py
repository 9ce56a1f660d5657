"""The exit status when standard output or error cannot be written."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from qdsp.cli import main

LINES = ["compare cnn.tflite images.npy", "check cnn.tflite", "run cnn.tflite images.npy"]
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")


@pytest.mark.parametrize("line", [*LINES, "identify cnn.tflite images.npy y.npy"])
def test_a_closed_pipe(command, monkeypatch, line):
    command("run", "cnn.tflite", "images.npy", "-o", "y.npy")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(line.split()) == 141


@pytest.mark.parametrize("line", LINES)
def test_a_closed_stream(command, monkeypatch, line):
    monkeypatch.setattr(sys, "stderr", None)
    assert main(line.split()) == 0
    monkeypatch.setattr(sys, "stdout", None)
    assert main(line.split()) == 2


@needs_full_device
@pytest.mark.parametrize(
    ("stream", "line", "status"),
    [("stderr", LINES[2], 0), ("stderr", "check absent.tflite", 2), ("stdout", LINES[1], 2)],
)
def test_a_full_stream(command, monkeypatch, stream, line, status):
    with open("/dev/full", "w", buffering=1) as full:
        monkeypatch.setattr(sys, stream, full)
        assert main(line.split()) == status


@pytest.mark.parametrize("line", ["run cnn.tflite data -o", "compare cnn.tflite data --json"])
def test_no_file_of_an_input_folder_is_replaced(command, line):
    os.mkdir("data")
    np.save("data/0.npy", np.load("images.npy")[0])
    before = Path("data/0.npy").read_bytes()
    assert "the command reads it" in command(*line.split(), "data/0.npy", status=2).err
    assert Path("data/0.npy").read_bytes() == before
