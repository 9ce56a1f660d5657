"""Gives every command its model and its samples, from tensor files or from sound."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from qdsp.audio.chain import Chain, join, open_model
from qdsp.audio.clips import ClipSamples, files_under, summarized
from qdsp.audio.frontends import Preprocessor, Waveform
from qdsp.audio.sound import is_sound
from qdsp.cli.messages import note, say
from qdsp.cli.paths import check_writable
from qdsp.errors import FormatError, require
from qdsp.files import PathLike, as_path
from qdsp.model.model import Model, path_of
from qdsp.registry import Backend, get_backend
from qdsp.report.terminal import progress_bar
from qdsp.tensor_files.samples import Samples, read_samples
from qdsp.text import counted

_BAD_INPUT = 2
_SOUND_FLAGS = ("frontend", "step", "hop", "rate", "pad")
_TENSOR_SUFFIXES = (
    *(".npy", ".npz", ".bin", ".raw", ".pcm"),
    *(".csv", ".tsv", ".txt", ".dat", ".hex", ".log", ".h", ".c", ".cc", ".cpp"),
)


class Job:
    """What MODEL, INPUT and the flags that describe them stand for."""

    def __init__(self, args: Namespace, backend: Backend | None) -> None:
        self._args, self._backend = args, backend
        options = {name: value for name in ("method", "data") if (value := vars(args).get(name))}
        self.model, self.manifest = open_model(args.model, **options)
        self._flags = [f"--{name}" for name in _SOUND_FLAGS if vars(args).get(name) is not None]
        self._clip_names: list[str] = []
        self._skipped = 0

    @cached_property
    def chain(self) -> Chain:
        frontend, step, hop, rate, pad = (vars(self._args).get(name) for name in _SOUND_FLAGS)
        return join(self.model, self.manifest, frontend, step, hop, rate, pad or 0)

    @property
    def describes_sound(self) -> bool:
        """Whether a manifest or a flag says how the model hears."""
        return bool(self.manifest or self._flags)

    @property
    def is_sound(self) -> bool:
        return bool(self._sound_files)

    @property
    def is_folder_of_sound(self) -> bool:
        return self.is_sound and as_path(self._args.input).is_dir()

    @cached_property
    def samples(self) -> Samples:
        """Read on first use, which also prints the notes on how they were read."""
        if self.is_sound:
            samples = self._read_sound()
        else:
            text: dict[str, Any] = {name: vars(self._args).get(name) for name in ("match", "radix")}
            samples = read_samples(self._args.input, self.model.inputs, **text)
        note(samples.notes)
        return samples

    @property
    def clips(self) -> list[tuple[str, slice]]:
        """The name and the samples of each clip that was read."""
        if not self.is_sound:
            return []
        sound: Any = self.samples.arrays[0]
        spans = (slice(*ends) for ends in pairwise([0, *sound.restarts, len(sound)]))
        return list(zip(self._clip_names, spans, strict=True))

    def check_writable(self, path: PathLike) -> None:
        sources = (vars(self._args).get(name) for name in ("model", "input", "frontend", "data"))
        check_writable(path, path_of(self.model), *sources)

    def exit_status(self, status: int = 0) -> int:
        """`status`, unless a clip was skipped."""
        return with_skipped(self._skipped, status)

    @cached_property
    def _sound_files(self) -> dict[str, Path]:
        """By name. A folder that also holds tensor files is sound only if a front end is named."""
        if self._args.input is None:
            require(not self._flags, f"{' and '.join(self._flags)} needs sound; give it as INPUT")
            return {}
        path = as_path(self._args.input)
        if not path.is_dir():
            return {path.name: path} if self._flags or is_sound(path) else {}
        files = list(files_under(path))
        has_tensors = any(file.suffix.lower() in _TENSOR_SUFFIXES for file in files)
        if has_tensors and not self.describes_sound:
            return {}
        found = {file.relative_to(path).as_posix(): file for file in files if is_sound(file)}
        flags = " and ".join(self._flags)
        require(found or not flags, f"{path} holds no WAV or FLAC file; drop {flags}, or add some")
        return found

    def _read_sound(self) -> Samples:
        samples, notes = ClipSamples(self.chain, self._backend or get_backend("reference")), {}
        with progress_bar("Reading sound") as progress:
            for done, (name, path) in enumerate(self._sound_files.items(), 1):
                phrases: list[str] = []
                if (error := samples.append(path, phrases)) is None:
                    notes[name] = phrases
                elif self.is_folder_of_sound:
                    say(f"skipped: {error}")
                else:
                    raise FormatError(error)
                progress(done, len(self._sound_files))
        require(notes, f"no clip in {self._args.input} can be read")
        self._clip_names, self._skipped = list(notes), len(self._sound_files) - len(notes)
        samples.report()
        arrays: Any = (samples,)
        return Samples(arrays, (*summarized(notes), *self._frontend_notes()))

    def _frontend_notes(self) -> Iterator[str]:
        chain = self.chain
        if isinstance(chain.frontend, Waveform):
            yield (
                f"With no --frontend, the model gets the samples themselves: {chain.rows:,} at a "
                f"time, starting {chain.hop:,} apart (--hop)."
            )
        elif isinstance(chain.frontend, Preprocessor) and self._backend is None:
            yield "The front end ran once, on reference, so every backend gets the same features."
            model, names = chain.frontend.model, vars(self._args).get("backend") or ["hifi"]
            for name in names:
                for layer, found in zip(model.layers, model.resolve(backend=name), strict=True):
                    place = f"On {name}, in the front end's layer {layer.index} ({layer.op})"
                    yield from (f"{place}: {defect}." for defect in found.defects)


def open_job(
    args: Namespace, backend: Backend | None = None, *, outputs: Iterable[PathLike | None] = ()
) -> Job:
    """`backend` runs a preprocessor model. `outputs` are the files that the command will write."""
    job = Job(args, backend)
    for path in outputs:
        if path is not None:
            job.check_writable(path)
    return job


def load_model(path: PathLike, **options: Any) -> Model:
    """For a command without INPUT. `path` may be a manifest, and `options` are those of `load`."""
    return open_model(path, **options)[0]


def with_skipped(count: int, status: int) -> int:
    if count:
        say(f"error: {counted(count, 'clip')} could not be read, so the results are incomplete")
    return _BAD_INPUT if count else status
