import sys
from pathlib import Path

import numpy as np
import pytest

import qdsp

SINGLE = "hifi:rounding=single"


@pytest.fixture
def outputs(command):
    """What `qdsp run` gives with each rounding."""
    for name, backend in ("double", "reference"), ("single", SINGLE):
        command("run", "cnn.tflite", "images.npy", "-b", backend, "-o", f"{name}.npy")
    return np.load("double.npy").astype(int), np.load("single.npy").astype(int)


def test_max_lsb_is_a_gate(command, outputs):
    largest = np.abs(outputs[0] - outputs[1]).max()
    line = ("compare", "cnn.tflite", "images.npy", "-b", SINGLE)
    command(*line)
    command(*line, "--max-lsb", largest)
    outcome = command(*line, "--max-lsb", largest - 1, "--json", "r.json", status=1)
    assert f"up to {largest} step" in outcome.err
    assert qdsp.load_report("r.json").max_abs == largest
    command("compare", "cnn.tflite", "images.npy", "--max-lsb", 0)


def test_reports_hold_the_figures_of_plain_runs(command, outputs):
    labels = outputs[0].argmax(axis=2).ravel()
    labels[:10] = (labels[:10] + 1) % 10
    Path("labels.csv").write_text("file,label\n" + "".join(f"a.png,{k}\n" for k in labels))
    files = ("--labels", "labels.csv", "--json", "r.json", "--html", "r.html")
    outcome = command("compare", "cnn.tflite", "images.npy", "-b", "hifi", "-b", SINGLE, *files)
    report, differing = qdsp.load_report("r.json"), np.count_nonzero(outputs[0] != outputs[1])
    assert (report.total, report.mismatches) == (400, differing)
    assert report.accuracy == (0.75, np.mean(outputs[1].argmax(axis=2).ravel() == labels))
    assert [backend[:5] for backend in report.backends] == ["hifi:", "hifi:"]
    for view in outcome.words, Path("r.html").read_text():
        assert f"{differing} of 400" in view
        assert "double_rounding" in view


def test_without_input_samples_are_random_and_seeded(command):
    line = ("compare", "cnn.tflite", "-b", SINGLE, "--samples", 30)
    first = command(*line).words
    assert "30 random samples" in first
    assert command(*line, "--threads", 2).words == first
    command(*line, "--json", "0.json")
    command(*line, "--json", "1.json", "--seed", 1)
    assert qdsp.load_report("0.json").layers != qdsp.load_report("1.json").layers


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("compare cnn.tflite images.npy", "Comparing"),
        ("run cnn.tflite images.npy -o y.npy", "Running"),
    ],
)
def test_progress_shows_only_on_a_terminal(command, monkeypatch, line, title):
    assert title not in command(*line.split()).err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    outcome = command(*line.split())
    assert title in outcome.err
    assert "100%" in outcome.err
    assert title not in outcome.out
