"""qdsp run"""

import sys
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from qdsp.cli.cluster import executor_at
from qdsp.cli.messages import note, note_state
from qdsp.cli.provenance import provenance
from qdsp.cli.sound import Job, open_job
from qdsp.errors import require
from qdsp.files import PathLike, as_path, atomic_write
from qdsp.model.inputs import Batch
from qdsp.model.model import network_of, runner_of
from qdsp.model.workers import Workers
from qdsp.registry import get_backend
from qdsp.report.terminal import progress_bar
from qdsp.tensor import Array
from qdsp.tensor_files.outputs import write_outputs
from qdsp.text import counted, printable

# A terminal is shown this much. A file or a pipe gets everything.
_SHOWN_SAMPLES, _SHOWN_VALUES = 20, 16


def main(args: Namespace) -> int:
    backend = get_backend(args.backend)
    job = open_job(args, backend, outputs=[args.output])
    if args.output is not None and job.is_folder_of_sound:
        require(
            as_path(args.output).suffix.lower() == ".npz",
            f"cannot write {args.output}: a folder of sound gives an array per clip; name an .npz",
        )
    model, samples = job.model, job.samples
    note(provenance(model, backend))
    note_state(network_of(model).state.carried, args.independent, job.is_sound)
    with executor_at(args.scheduler, model, args.independent) as executor:
        runner = runner_of(model, backend, args.independent)
        workers = Workers.checked(args.threads, executor)
        chunks = runner.stream(Batch(model.inputs, samples.arrays), workers)
        if args.output is None:
            _print_outputs((arrays for _, arrays in chunks), _sample_names(job), samples.count)
        else:
            with progress_bar("Running") as progress:
                shown = _with_progress(chunks, progress, samples.count)
                if job.is_folder_of_sound:
                    _write_by_clip(args.output, job, shown)
                else:
                    write_outputs(args.output, shown, model.outputs, samples.count)
    results = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in model.outputs)
    summary = (
        f"Ran {counted(samples.count, 'sample')} of {model.name} on "
        f"{runner.configuration}, each giving {results}."
    )
    sys.stdout.flush()
    written = "" if args.output is None else f" Wrote {args.output}."
    print(printable(summary + written), file=sys.stderr)
    return job.exit_status()


def _write_by_clip(path: PathLike, job: Job, chunks: Iterator[Sequence[Array]]) -> None:
    """An .npz of each clip's outputs under its name. No chunk may span two clips."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, span in job.clips:
            parts, missing = [], span.stop - span.start
            while missing:
                parts.append(next(chunks))
                missing -= len(parts[-1][0])
            for k, pieces in enumerate(zip(*parts, strict=True)):
                key = f"{name}/output_{k}" if len(parts[0]) > 1 else name
                with archive.open(f"{printable(key)}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.concatenate(pieces))
        # Their warnings come only once the chunks have ended.
        next(chunks, None)


def _sample_names(job: Job) -> Iterator[str]:
    """In a folder of sound, samples are counted from the start of each clip."""
    if not job.is_folder_of_sound:
        return (f"sample {number}" for number in range(job.samples.count))
    lengths = ((printable(name), span.stop - span.start) for name, span in job.clips)
    return (f"{name} sample {number}" for name, length in lengths for number in range(length))


def _with_progress(
    chunks: Iterable[tuple[slice, list[Array]]], progress: Callable[..., None], count: int
) -> Iterator[list[Array]]:
    for rows, arrays in chunks:
        progress(rows.stop, count)
        yield arrays


def _print_outputs(chunks: Iterable[Sequence[Array]], names: Iterable[str], count: int) -> None:
    """A line for each sample and output, in a form that qdsp reads back."""
    brief = sys.stdout.isatty()
    samples = (sample for chunk in chunks for sample in zip(*chunk, strict=True))
    for number, (name, outputs) in enumerate(zip(names, samples, strict=True)):
        if brief and number >= _SHOWN_SAMPLES:
            continue
        for index, output in enumerate(outputs):
            which = f" output {index}" if len(outputs) > 1 else ""
            print(f"{name}{which}: {_spelled(output.ravel(), brief)}")
    if brief and count > _SHOWN_SAMPLES:
        print(f"... and {count - _SHOWN_SAMPLES:,} more; -o FILE writes them all")


def _spelled(values: Array, brief: bool) -> str:
    if brief and values.size > _SHOWN_VALUES:
        return f"{_spelled(values[:_SHOWN_VALUES], False)} ... ({values.size:,} values)"
    return " ".join(map(str, values.view("uint8") if values.dtype == bool else values))
