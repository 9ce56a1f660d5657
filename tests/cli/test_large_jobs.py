"""Big inputs stream, and a job that is cut short leaves the old files whole."""

import contextlib
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest

from tests.support import DATA

resource = pytest.importorskip("resource", reason="file size limits and signals need POSIX")

MLP = DATA / "executorch" / "mlp.pte"
MLP_SAMPLE_BYTES = 1000


def zeros(name, size):
    with open(name, "wb") as file:
        file.truncate(size)


def start(*args):
    line = [sys.executable, "-m", "qdsp", *map(str, args)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@contextlib.contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # Python would keep the cut-off bytecode of a module that is first imported here.
        with mock.patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("line", ["run -o y.npy", "run -o y.npz", "compare --json r.json"])
def test_memory_does_not_grow_with_the_input(command, line):
    name, *options = line.split()

    def peak(samples):
        zeros("big.bin", samples * MLP_SAMPLE_BYTES)
        tracemalloc.start()
        try:
            command(name, MLP, "big.bin", *options)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    zeros("big.bin", MLP_SAMPLE_BYTES)
    command(name, MLP, "big.bin", *options)
    # The outputs alone of 18,000 more samples would take more than this.
    assert peak(20_000) - peak(2000) < 500_000


@pytest.mark.parametrize(
    ("line", "files", "room"),
    [
        ("run cnn.tflite images.npy -o y.npy", ["y.npy"], 200),
        ("run cnn.tflite images.npy -o y.npz", ["y.npz"], 200),
        ("compare cnn.tflite --html r.html", ["r.html"], 200),
        ("export cnn.tflite images.npy -o .", ["golden.h", "golden.npz"], 200),
        # Room for the archive, but not for the header.
        ("export cnn.tflite images.npy -o .", ["golden.h", "golden.npz"], 15_000),
    ],
)
def test_a_full_disk(command, line, files, room):
    for name in files:
        Path(name).write_text("old")
    with disk_full_at(room):
        outcome = command(*line.split(), status=2)
    assert "cannot write" in outcome.err
    assert [Path(name).read_text() for name in files] == ["old"] * len(files)
    assert set(os.listdir()) == {"cnn.tflite", "images.npy", *files}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(command, number):
    zeros("big.bin", 3_000_000 * MLP_SAMPLE_BYTES)
    Path("y.npy").write_text("old")
    before = set(os.listdir())

    def is_writing():
        with contextlib.suppress(FileNotFoundError):
            return any(os.path.getsize(name) for name in set(os.listdir()) - before)

    with start("run", MLP, "big.bin", "-o", "y.npy") as child:
        while child.poll() is None and not is_writing():
            time.sleep(0.01)
        child.send_signal(number)
        assert child.stderr.read().endswith("qdsp: interrupted\n")
    assert child.returncode == 130
    assert (Path("y.npy").read_text(), set(os.listdir())) == ("old", before)


def test_a_reader_that_stops_early(command):
    zeros("big.bin", 20_000 * MLP_SAMPLE_BYTES)
    with start("run", MLP, "big.bin") as child:
        assert child.stdout.readline().startswith("sample 0: ")
        child.stdout.close()
        assert "rror" not in child.stderr.read()
    assert child.returncode == 141
