"""Sounds and small models that listen to them."""

import json

import numpy as np
import soundfile

import qdsp
from tests.builders.tflite import Node, Op, build, constant

RATE = 16000
FEATURE_SCALE = 26 / 255


def sound(seconds=1.0, seed=0):
    """Noise at many levels, with silence, clipping and samples of -32768 in it."""
    rng, count = np.random.default_rng(seed), round(seconds * RATE)
    levels = np.resize(np.repeat(rng.permutation([0, 3, 40, 900, 9000, 90000]), 1500), count)
    return (rng.standard_normal(count) * levels).clip(-32768, 32767).astype(np.int16)


def beeps(hertz, *starts, seconds=2.0, level=0.3, rate=RATE):
    """Floats: silence with a tone of 0.2 s at each start."""
    time = np.arange(round(seconds * rate)) / rate
    is_on = sum((start <= time) & (time < start + 0.2) for start in starts)
    return level * np.sin(2 * np.pi * hertz * time) * is_on


def write(path, samples, rate=RATE, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def passing(shape, dtype, scale=None, zero_point=0):
    """A model that gives back its input."""
    x, y = (Node(s, dtype, scale, zero_point) for s in (shape, (int(np.prod(shape)),)))
    return qdsp.load(build(Op("RESHAPE", [x, constant(y.shape)], [y])))


def delaying(size, delay):
    """The bytes of a model with state, whose int16 output is its input some samples late."""
    x, y = Node((1, size), "int16"), Node((1, size), "int16")
    return build(Op("CUSTOM:SignalDelay", [x], [y], delay_length=delay))


def band_model(*channels, rows=3):
    """The bytes of a model whose scores are the loudness of those channels, from 0 to 1.

    Its last layer is a RELU6 that doubles the scale. TFLite Micro ignores that, so `reference`
    gives twice the scores of `exact`.
    """
    weights = np.zeros((len(channels), rows, 40), np.int8)
    for k, channel in enumerate(channels):
        weights[k, :, channel] = 127
    x, shape = Node((1, rows, 40), "int8", FEATURE_SCALE, -128), (1, len(channels))
    mean, y = Node(shape, "int8", 1 / 512, -128), Node(shape, "int8", 1 / 256, -128)
    scale = 1 / (512 * 127 * rows * FEATURE_SCALE)
    dense = Op("FULLY_CONNECTED", [x, constant(weights.reshape(len(channels), -1), scale)], [mean])
    return build(dense, Op("RELU6", [mean], [y]))


# The channels of the micro frontend that these tones fall into.
LOW, HIGH = 500, 4000
LOW_CHANNEL, HIGH_CHANNEL = 6, 30


def manifest(folder, version=2, **changes):
    """Writes a detector of the low tone, and gives its manifest's path."""
    (folder / "beep.tflite").write_bytes(band_model(LOW_CHANNEL))
    micro = {"probability_cutoff": 0.7, "sliding_window_size": 2, "feature_step_size": 10}
    top = {"type": "micro", "wake_word": "Low Beep", "model": "beep.tflite", "version": version}
    (folder / "beep.json").write_text(json.dumps(top | {"micro": micro | changes}, indent=1))
    return folder / "beep.json"


def clip_folder(folder):
    """Two clips of each tone, 2 s long."""
    for label, hertz in (("low_beep", LOW), ("high", HIGH)):
        write(folder / "clips" / label / "1.wav", beeps(hertz, 0.5))
        write(folder / "clips" / label / "2.flac", beeps(hertz, 0.2, 1.6))
    return folder / "clips"
