"""--scheduler, against a Dask cluster that these tests start on loopback."""

import socket
from pathlib import Path

import numpy as np
import pytest

from qdsp.cli import cluster
from tests.support import DATA, TFLITE_MODELS, assert_same_bits, needs_tflite_models

distributed = pytest.importorskip("distributed", reason="Dask, an optional extra, is absent")
config = pytest.importorskip("dask.config")

MODEL = DATA / "executorch" / "mlp.pte"
RECORDING = MODEL.with_suffix(".npz")


def local_cluster(workers, **options):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@pytest.fixture(scope="module")
def dask():
    with local_cluster(1) as running:
        yield running


def tasks_done(dask):
    return sum(prefix.state_counts["memory"] for prefix in dask.scheduler.task_prefixes.values())


def test_run_gives_the_recorded_outputs(command, dask):
    before = tasks_done(dask)
    command("run", MODEL, RECORDING, "-o", "y.npy", "--scheduler", dask.scheduler_address)
    assert_same_bits(np.load("y.npy"), np.load(RECORDING)["output_0"])
    assert tasks_done(dask) > before


def test_compare_gives_the_serial_report(command, dask):
    line, before = ("compare", MODEL, "--samples", 600, "--json"), tasks_done(dask)
    command(*line, "serial.json")
    command(*line, "spread.json", "--scheduler", dask.scheduler_address)
    assert Path("spread.json").read_text() == Path("serial.json").read_text()
    assert tasks_done(dask) > before


def test_a_fault_on_a_worker_is_a_plain_error(command, dask):
    Path("indices.txt").write_text("0 0 0 0 0 1000000")
    line = ("run", MODEL.with_stem("embed4"), "indices.txt", "--scheduler", dask.scheduler_address)
    assert "holds 1000000" in command(*line, status=2).err


@needs_tflite_models
def test_a_model_with_state_stays_here_and_says_so(command, dask):
    model, recording = TFLITE_MODELS / "dtln.tflite", TFLITE_MODELS / "dtln.npz"
    outcome = command("run", model, recording, "-o", "y.npy", "--scheduler", dask.scheduler_address)
    assert_same_bits(np.load("y.npy"), np.load(recording)["output_0"])
    assert "not on the cluster" in outcome.err


def test_a_worker_with_another_version(command, dask, monkeypatch):
    monkeypatch.setattr("qdsp.__version__", "99.0")
    outcome = command("run", MODEL, RECORDING, "--scheduler", dask.scheduler_address, status=2)
    assert "install qdsp 99.0 there" in outcome.err


def test_a_cluster_without_workers(command):
    with local_cluster(0, processes=False) as idle:
        outcome = command("run", MODEL, RECORDING, "--scheduler", idle.scheduler_address, status=2)
    assert "has no workers" in outcome.err


def test_a_port_with_no_scheduler(command, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        outcome = command("run", MODEL, RECORDING, "--scheduler", address, status=2)
    assert f"cannot reach a Dask scheduler at {address}" in outcome.err


@pytest.mark.parametrize(
    ("part", "message"), [("workers", "lost all its workers"), ("scheduler", "lost its scheduler")]
)
def test_a_cluster_that_dies_during_the_work(command, monkeypatch, part, message):
    monkeypatch.setattr(cluster, "_GRACE_SECONDS", 1)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    check = cluster._check_workers
    # Without this, the worker would look for its scheduler for half a minute.
    impatient = config.set({"distributed.comm.timeouts.connect": 1})
    with impatient, local_cluster(1, processes=False) as doomed:

        def check_and_end(*args):
            check(*args)
            doomed.sync((doomed.workers[0] if part == "workers" else doomed.scheduler).close)

        monkeypatch.setattr(cluster, "_check_workers", check_and_end)
        line = ("run", MODEL, RECORDING, "--scheduler", doomed.scheduler_address)
        assert message in command(*line, status=2).err
