"""qdsp run"""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence

from qdsp.cli.cluster import executor_at
from qdsp.cli.messages import note, note_state
from qdsp.cli.paths import check_writable
from qdsp.cli.provenance import provenance
from qdsp.formats.load import load
from qdsp.model.inputs import Batch
from qdsp.model.model import network_of, runner_of
from qdsp.model.workers import Workers
from qdsp.registry import get_backend
from qdsp.report.terminal import progress_bar
from qdsp.tensor import Array
from qdsp.tensor_files.outputs import write_outputs
from qdsp.tensor_files.samples import read_samples
from qdsp.text import counted, printable

# A terminal is shown this much. A file or a pipe gets everything.
_SHOWN_SAMPLES, _SHOWN_VALUES = 20, 16


def main(args: Namespace) -> int:
    backend = get_backend(args.backend)
    if args.output is not None:
        check_writable(args.output, args.model, args.input)
    model = load(args.model)
    samples = read_samples(args.input, model.inputs)
    note((*samples.notes, *provenance(model, backend)))
    note_state(network_of(model).state.carried, args.independent)
    with executor_at(args.scheduler, model, args.independent) as executor:
        batch = Batch(model.inputs, samples.arrays)
        chunks = runner_of(model, backend, args.independent).stream(
            batch, Workers.checked(args.threads, executor)
        )
        if args.output is not None:
            with progress_bar("Running") as progress:
                shown = _with_progress(chunks, progress, samples.count)
                write_outputs(args.output, shown, model.outputs, samples.count)
        else:
            _print_outputs((arrays for _, arrays in chunks), samples.count)
    results = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in model.outputs)
    summary = (
        f"Ran {counted(samples.count, 'sample')} of {model.name} on "
        f"{backend.spelled_out(network_of(model).defaults)}, each giving {results}."
    )
    sys.stdout.flush()
    written = "" if args.output is None else f" Wrote {args.output}."
    print(printable(summary + written), file=sys.stderr)
    return 0


def _with_progress(
    chunks: Iterable[tuple[slice, list[Array]]], progress: Callable[..., None], count: int
) -> Iterator[list[Array]]:
    for rows, arrays in chunks:
        progress(rows.stop, count)
        yield arrays


def _print_outputs(chunks: Iterable[Sequence[Array]], count: int) -> None:
    """A line for each sample and output, in a form that qdsp reads back."""
    brief = sys.stdout.isatty()
    samples = (sample for chunk in chunks for sample in zip(*chunk, strict=True))
    for number, outputs in enumerate(samples):
        if brief and number >= _SHOWN_SAMPLES:
            continue
        for index, output in enumerate(outputs):
            which = f" output {index}" if len(outputs) > 1 else ""
            print(f"sample {number}{which}: {_spelled(output.ravel(), brief)}")
    if brief and count > _SHOWN_SAMPLES:
        print(f"... and {count - _SHOWN_SAMPLES:,} more; -o FILE writes them all")


def _spelled(values: Array, brief: bool) -> str:
    if brief and values.size > _SHOWN_VALUES:
        return f"{_spelled(values[:_SHOWN_VALUES], False)} ... ({values.size:,} values)"
    return " ".join(map(str, values.view("uint8") if values.dtype == bool else values))
