"""qdsp demo"""

import tempfile
from argparse import Namespace
from pathlib import Path

from qdsp.analysis.compare import compare
from qdsp.analysis.compare.results import Comparison, Difference
from qdsp.cli.messages import say
from qdsp.demo import CREDIT, MODEL, SAMPLES
from qdsp.files import write_text
from qdsp.formats.load import load
from qdsp.native import cache
from qdsp.report.html import render_page
from qdsp.report.sheet import Section, Sheet
from qdsp.report.terminal import print_comparison, progress_bar
from qdsp.tensor_files.samples import read_labels, read_samples
from qdsp.text import printable

_TARGETS = ("reference", "hifi")
_PAGE = "demo.html"


def main(_: Namespace) -> int:
    model = load(MODEL)
    samples = read_samples(SAMPLES, model.inputs)
    labels = read_labels(SAMPLES, samples.count)
    with progress_bar("Running (the first run also compiles)") as progress:
        comparison = compare(
            model, *samples.arrays, backends=_TARGETS, labels=labels, progress=progress
        )
    _summary(comparison).print()
    print()
    print_comparison(comparison)
    # Double quotes are the only ones that cmd.exe and other shells all take.
    files = printable(f'"{MODEL}" "{SAMPLES}"')
    print(f"\nTry the other commands on this model and its samples:\n  qdsp run {files} -b hifi")
    try:
        page = _save(render_page(comparison))
    except OSError as error:
        say(f"warning: the HTML report was not written: {error}")
    else:
        print(f"\nThe full report, with plots and worked arithmetic:\n  {printable(page)}")
    return 0


def _summary(comparison: Comparison) -> Sheet:
    assert comparison.accuracy is not None
    headings = ("#", "Layer", "Values", "Differ", "Max steps", "Differ alone", "Max steps")
    rows = [
        (str(k.index), k.op, f"{k.local.total:,}", *_figures(k.accumulated), *_figures(k.local))
        for k in comparison.layers
    ]
    legend = "Alone: with both targets fed the same input for that layer."
    accuracy = [
        f"{name}: {share:.2%} ({round(share * comparison.samples)} of {comparison.samples})"
        for name, share in zip(_TARGETS, comparison.accuracy, strict=True)
    ]
    return Sheet(
        f"A small network reads {comparison.samples} held-out handwritten digits, quantized to "
        "8 bits, with the reference kernels and with a HiFi DSP's arithmetic.",
        is_good=True,
        subject=f"Data: {CREDIT}.",
        sections=[
            Section("Values that differ", [legend], headings, rows, left=(1,)),
            Section("Accuracy", accuracy),
        ],
    )


def _figures(difference: Difference) -> tuple[str, str]:
    return f"{difference.mismatches:,}", f"{difference.max_steps:,}"


def _save(page: str) -> Path:
    """In qdsp's own cache folder, or failing that in a new temporary one."""
    try:
        path = cache.folder() / _PAGE
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, page)
    except OSError:
        path = Path(tempfile.mkdtemp(prefix="qdsp-")) / _PAGE
        write_text(path, page)
    return path
