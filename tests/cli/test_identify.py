"""The verdict, the exit status and the JSON of `qdsp identify`."""

import json
from pathlib import Path

import numpy as np
import pytest

import qdsp
from tests.builders.firmware import Firmware, top_bit_flipped
from tests.builders.small_cnn import images, small_cnn
from tests.builders.small_models import BUILT, recurrent
from tests.support import AUDIO_MODELS, DATA, needs_audio_models


@pytest.fixture
def board(command):
    return Firmware(small_cnn(), images(40))


def test_a_pass_leads_with_its_verdict_and_shows_only_options_that_bear(command, board):
    np.save("board.npy", board.healthy["output_0"])
    out = command("identify", "cnn.tflite", "images.npy", "board.npy").out
    assert out.startswith("PASS: 400 of 400 values match.\n")
    assert "rounding=double" in out
    assert not any(option in out for option in ("revision", "accumulate", "core", "defects"))


def test_a_mistake_in_a_log_and_its_json(command, board):
    outputs = board.run(top_bit_flipped(board.xs))["output_0"]
    Path("uart.log").write_text("".join(f"out: {y.tobytes().hex(' ')}\r\n" for y in outputs))
    args = "identify", "cnn.tflite", "images.npy", "uart.log"
    assert command(*args, "--json", "v.json", status=1).out.startswith(
        "FAIL (input_sign, confirmed)"
    )
    written = json.loads(Path("v.json").read_text())
    stored = json.loads((DATA / "reports" / "identification-1.json").read_text())
    assert (written["format"], written["version"]) == ("qdsp-identification", 1)
    assert written.keys() >= stored.keys()
    for key in "fits", "total", "samples":
        assert written[key] == stored[key]
    for key in "diagnoses", "best":
        assert written[key][0].keys() >= stored[key][0].keys()
    assert written["diagnoses"][0]["kind"] == stored["diagnoses"][0]["kind"] == "input_sign"
    assert "reads it" in command(*args, "--json", "uart.log", status=2).err


def test_a_nan_in_the_dump_is_valid_json():
    model, data = (
        qdsp.load(DATA / "executorch" / "mlp.pte"),
        np.load(DATA / "executorch" / "mlp.npz"),
    )
    outputs = data["output_0"].copy()
    outputs[0, 0, 0] = np.nan
    found = qdsp.identify(model, data["input_0"], outputs)
    assert json.loads(found.to_json())["best"][0]["first_miss"]["device"] == "nan"


def test_a_known_defect_leads_and_exits_with_0(command):
    firmware, planted = BUILT["dense_scales_ignored"][1]()
    Path("dense.tflite").write_bytes(firmware.data)
    np.savez("run.npz", input_0=firmware.xs, **planted.dump)
    assert command("identify", "dense.tflite", "run.npz", "run.npz").out.startswith("KNOWN DEFECT")


def test_independent_samples(command):
    firmware = Firmware(*recurrent())
    Path("svdf.tflite").write_bytes(firmware.data)
    np.savez("run.npz", input_0=firmware.xs, **firmware.run(firmware.xs, reset=range(20)))
    args = "identify", "svdf.tflite", "run.npz", "run.npz"
    assert "state_reset" in command(*args, status=1).out
    assert command(*args, "--independent").out.startswith("PASS")


@needs_audio_models
def test_a_folder_of_clips_whose_state_was_not_reset(command):
    folder = AUDIO_MODELS / "microwakeword"
    pipeline, features = qdsp.AudioPipeline(folder / "alexa.json"), []
    Path("clips").mkdir()
    for name in "alexa_1.wav", "alexa_2.wav":
        Path("clips", name).write_bytes((folder / name).read_bytes())
        rows = pipeline.features(folder / name)
        features.append(rows[: len(rows) // 3 * 3].reshape(-1, 1, 3, 40))
    firmware = Firmware((folder / "alexa.tflite").read_bytes(), np.concatenate(features))
    np.savez("board.npz", **firmware.healthy)
    words = command("identify", folder / "alexa.json", "clips", "board.npz", status=1).words
    assert words.startswith("FAIL (state_carried, confirmed): The front end is right")
    command("run", folder / "alexa.json", "clips", "-o", "by_clip.npz")
    assert command("identify", folder / "alexa.json", "clips", "by_clip.npz").out.startswith("PASS")
