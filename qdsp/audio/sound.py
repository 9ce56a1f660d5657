"""Sound from a file or an array, as blocks of 16-bit mono samples at the rate that is wanted."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qdsp.errors import FormatError, QdspTypeError, require
from qdsp.files import as_path, reading
from qdsp.ops.checks import check_range
from qdsp.ops.direct.arrays import as_array
from qdsp.tensor import Array

# Some of these cannot be read. They are listed so that such a clip is named, and not passed over.
SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3", ".m4a")
SAMPLE_RATES = (1000, 384_000)
FULL_SCALE = 32768
BLOCK_SAMPLES = 1 << 17
_CLIPPED = "samples past full scale were clipped"
# How libsndfile logs a WAV file that ends before its header says it does.
_CUT_SHORT = re.compile(r"^data : \d+ \(should be \d+\)", re.MULTILINE)


def is_sound(path: Path) -> bool:
    return path.suffix.lower() in SOUND_SUFFIXES


def sound_blocks(audio: Any, rate: int, notes: list[str]) -> Iterator[Array]:
    """`audio` is a path or an array. `notes` gets a phrase for each thing that is converted."""
    if isinstance(audio, str | os.PathLike):
        return _file_blocks(as_path(audio), rate, notes)
    return _array_blocks(audio)


def _array_blocks(audio: Any) -> Iterator[Array]:
    samples = as_array("audio", audio)
    if samples.size and (samples.dtype.kind == "b" or samples.itemsize == 1):
        raise QdspTypeError(f"audio has type {samples.dtype}; give int16, or floats in -1 to 1")
    require(
        samples.ndim in (1, 2) and samples.size in (0, *samples.shape),
        f"audio has shape {samples.shape}; give one channel, such as audio[:, 0]",
    )
    samples = samples.reshape(-1)
    for first in range(0, samples.size, BLOCK_SAMPLES):
        block = samples[first : first + BLOCK_SAMPLES]
        if block.dtype.kind not in "iu":
            peak = np.abs(block).max()
            require(peak <= 1, f"audio reaches {peak:g}; give floats in -1 to 1, or int16")
            block = _to_16_bits(block, [])
        elif block.dtype != np.int16:
            check_range("audio", block, -FULL_SCALE, FULL_SCALE - 1, ", the range of int16")
        yield block.astype(np.int16, copy=False)


def _file_blocks(path: Path, rate: int, notes: list[str]) -> Iterator[Array]:
    import soundfile

    count = 0
    try:
        with reading(path), path.open("rb") as raw:
            # libsndfile closes the descriptor that it is given, even when it refuses the file.
            descriptor = os.dup(raw.fileno())
        with soundfile.SoundFile(descriptor) as file:
            for block in _converted(file, path, rate, notes):
                count += len(block)
                yield block
    except soundfile.LibsndfileError as error:
        reason = error.error_string.removeprefix("Error : ").rstrip(".")
        raise FormatError(
            f"{path} cannot be read as sound ({reason}); give an intact WAV or FLAC file"
        ) from None
    if not count:
        raise FormatError(f"{path} holds no sound")


def _converted(file: Any, path: Path, rate: int, notes: list[str]) -> Iterator[Array]:
    low, high = SAMPLE_RATES
    if not low <= file.samplerate <= high:
        raise FormatError(f"{path} has a sample rate of {file.samplerate}; give {low} to {high}")
    changes = {
        f"{file.channels} channels were averaged": file.channels > 1,
        f"{file.samplerate} Hz was resampled to {rate} Hz": file.samplerate != rate,
        f"{file.subtype_info} was converted to 16 bits": file.subtype != "PCM_16",
    }
    notes += (change for change, is_made in changes.items() if is_made)
    if _CUT_SHORT.search(file.extra_info):
        notes.append("the file ends before its header says, and what it holds was used")
    if not any(changes.values()):
        yield from _read(file, BLOCK_SAMPLES, "int16")
        return
    size = BLOCK_SAMPLES * min(file.samplerate, rate) // rate // file.channels + 1
    blocks = (_mono(block, path) for block in _read(file, size, "float64"))
    for block in blocks if file.samplerate == rate else _resampled(blocks, file.samplerate, rate):
        yield _to_16_bits(block, notes)


def _read(file: Any, size: int, dtype: str) -> Iterator[Array]:
    while len(block := file.read(size, dtype)):
        yield block


def _mono(block: Array, path: Path) -> Array:
    if not (np.abs(block) < FULL_SCALE**2).all():
        raise FormatError(f"{path} holds samples that are not numbers, or far past full scale")
    return block.mean(axis=1) if block.ndim > 1 else block


def _resampled(blocks: Iterator[Array], source_rate: int, rate: int) -> Iterator[Array]:
    import soxr

    resampler = soxr.ResampleStream(source_rate, rate, 1, dtype="float64")
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0), last=True)


def _to_16_bits(block: Array, notes: list[str]) -> Array:
    scaled = np.rint(block.astype(np.float64, copy=False) * FULL_SCALE)
    if np.abs(scaled).max(initial=0) > FULL_SCALE and _CLIPPED not in notes:
        notes.append(_CLIPPED)
    return scaled.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
