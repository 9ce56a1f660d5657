"""The demo, and what the command does with no model."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import qdsp
from qdsp.cli.parser import parse
from qdsp.demo import MODEL, SAMPLES


def python(*args):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, check=True)


@pytest.fixture
def page_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("QDSP_CACHE_DIR", str(folder))
    return folder


def test_version_as_a_module():
    assert python("-m", "qdsp", "--version").stdout == f"qdsp {metadata.version('qdsp')}\n"


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "qdsp", "--help")
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert "qdsp.cli.parser" in imported
    assert not imported & {"numpy", "numba", "rich", "jinja2"}
    assert "identify" in done.stdout


def test_ml_dtypes_is_imported_only_for_its_types():
    script = """
import sys, qdsp, qdsp.cli.demo, numpy as np
print("ml_dtypes" in sys.modules)
table = np.int8([[1, 2]]), np.float32([0.5])
print(qdsp.embedding_byte(*table, indices=[0], dtype="bfloat16").dtype)
"""
    assert python("-c", script).stdout.split() == ["False", "bfloat16"]


@pytest.mark.parametrize(
    "args", [(), ("runn",), ("run", "cnn.tflite"), ("compare", "cnn.tflite", "--max-lsb", "-1")]
)
def test_bad_usage(command, args):
    assert "usage: qdsp" in command(*args, status=2).err


def test_backends_lists_targets_and_options(command):
    out = command("backends").out
    assert {"exact", "hifi", "reference"} <= set(re.findall(r"^(\w+)  ", out, re.MULTILINE))
    assert re.search(r"accumulate +saturate, nnlib, wrap", out)


def test_demo_prints_what_plain_runs_give(command, page_folder):
    before = set(Path().iterdir())
    out = command("demo").out
    assert set(Path().iterdir()) == before

    model = qdsp.load(MODEL)
    with np.load(SAMPLES) as data:
        xs, labels = data["input_0"], data["labels"]
    traces = {name: [model.trace(x, backend=name) for x in xs] for name in ("reference", "hifi")}
    for layer in model.layers:
        a, b = (np.array([trace[layer.index] for trace in side]) for side in traces.values())
        steps = np.abs(a - b.astype(int)).max() if a.dtype.kind == "i" else r"\d+"
        row = rf"^{layer.index} +{layer.op} +{a.size:,} +{np.count_nonzero(a != b)} +{steps} "
        assert re.search(row, out, re.MULTILINE)
    for name, side in traces.items():
        right = sum(trace[-1].argmax() == label for trace, label in zip(side, labels, strict=True))
        assert f"{name}: {right / len(xs):.2%} ({right} of {len(xs)})" in out
    assert out.split()[-1] == str(page_folder / "demo.html")
    assert "double_rounding" in (page_folder / "demo.html").read_text()


def test_demo_without_a_cache_folder_writes_its_page_elsewhere(command, page_folder, monkeypatch):
    (page_folder / "demo.html").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(page_folder))
    page = Path(command("demo").out.split()[-1])
    assert page.parent.parent == page_folder
    assert "double_rounding" in page.read_text()


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("compare m --ba hifi", "backend", ["hifi"]),
        ("compare m --ma=3", "max_lsb", 3),
        ("compare m --base f", "baseline", "f"),
        ("run m x --s tcp://a", "scheduler", "tcp://a"),
        ("export m x --out d --s 2", "output", "d"),
        ("run m -- --s", "input", "--s"),
    ],
)
def test_an_abbreviation_keeps_its_meaning(line, name, value):
    assert getattr(parse(line.split()), name) == value
