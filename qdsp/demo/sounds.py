"""Synthesizes the household sounds that the demo's network was trained on. None is a recording."""

import numpy as np

from qdsp.tensor import Array

RATE = 16_000
CLASSES = ("alarm", "bird", "doorbell", "knock")
_TIME = np.arange(RATE // 2) / RATE


def clip(label: str, seed: int) -> Array:
    """Half a second of that sound in noise, as int16."""
    # Only the legacy generator gives the same numbers in every release of NumPy.
    random = np.random.RandomState([CLASSES.index(label), seed])
    sound = {"alarm": _alarm, "bird": _bird, "doorbell": _doorbell, "knock": _knock}[label](random)
    hiss = random.normal(size=_TIME.size) * 10 ** random.uniform(-1.2, 0.3)
    loudness = 10 ** random.uniform(2.6, 3.6)
    return np.rint((sound + hiss) * loudness).clip(-32767, 32767).astype(np.int16)


def _tone(hertz: Array | float) -> Array:
    return np.sin(2 * np.pi * np.cumsum(np.broadcast_to(hertz, _TIME.shape)) / RATE)


def _struck(start: float, decay: float) -> Array:
    return (start <= _TIME) * np.exp(-np.abs(_TIME - start) / decay)


def _phase(random: np.random.RandomState) -> Array:
    """Rises from 0 to 1, four to eight times a second."""
    return (_TIME * random.uniform(4, 8) + random.uniform()) % 1


def _alarm(random: np.random.RandomState) -> Array:
    return _tone(random.uniform(2000, 3500)) * (_phase(random) < 0.55)


def _bird(random: np.random.RandomState) -> Array:
    phase = _phase(random)
    glide = random.uniform(1800, 3000) + random.uniform(1500, 4000) * phase
    return _tone(glide) * np.sin(np.pi * np.minimum(phase / 0.6, 1))


def _doorbell(random: np.random.RandomState) -> Array:
    pitch, start = random.uniform(500, 900), random.uniform(0, 0.12)
    ding, dong = (_tone(hertz) + _tone(2.7 * hertz) / 3 for hertz in (pitch, 0.8 * pitch))
    return ding * _struck(start, 0.12) + dong * _struck(start + 0.2, 0.15)


def _knock(random: np.random.RandomState) -> Array:
    pitch, start, gap = random.uniform((150, 0, 0.11), (450, 0.12, 0.2))
    body = _tone(pitch) + _tone(2.3 * pitch) / 2 + random.normal(size=_TIME.size) / 5
    return 2 * body * (_struck(start, 0.015) + _struck(start + gap, 0.015))
