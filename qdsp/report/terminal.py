"""A comparison or a worked example as text, and a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table

from qdsp.analysis.causes import meaning
from qdsp.analysis.compare.results import Comparison, Difference
from qdsp.analysis.explain.results import Example
from qdsp.report import wording
from qdsp.report.cautions import cautions
from qdsp.report.widgets import indented, inert, plain_text, table
from qdsp.text import counted, printable

_MOST_LAYERS = 40
_MOST_BLAMED = 5


def render_text(comparison: Comparison) -> str:
    """Plain text, 80 columns wide."""
    return plain_text(lambda console: print_comparison(comparison, console))


def example_text(example: Example) -> str:
    return plain_text(lambda console: console.print(Group(*_worked(example))))


def print_comparison(comparison: Comparison, console: Console | None = None) -> None:
    """To standard output by default, in colour if that is a terminal."""
    console = console or Console()
    sections = (_verdict, _layers, _causes, _first_example, _blame, _evidence)
    for number, parts in enumerate(filter(None, (list(make(comparison)) for make in sections))):
        if number:
            console.print()
        for part in parts:
            console.print(part)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Gives a callback of (done, total if known). It draws on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total=None: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def _verdict(comparison: Comparison) -> Iterator[RenderableType]:
    colour = "yellow" if comparison.first_differing_layer is not None else "green"
    colour = "red" if comparison.status in ("defect", "unknown") else colour
    yield inert(wording.verdict(comparison), f"bold {colour}")
    yield from map(inert, wording.details(comparison))
    yield inert(wording.subject(comparison), "dim")
    yield ""
    grid = Table.grid(padding=(0, 2))
    for label, value in wording.facts(comparison):
        grid.add_row(inert(label, "dim"), inert(value))
    for caution in cautions(comparison):
        grid.add_row(inert("Caution", "bold red"), inert(caution))
    yield grid


def _layers(comparison: Comparison) -> Iterator[RenderableType]:
    layers = comparison.layers
    if comparison.kind == "operator" or comparison.first_differing_layer is None:
        return
    if len(layers) > _MOST_LAYERS:
        layers = tuple(layer for layer in layers if wording.main_cause(layer))
    grid = table("#", "Layer", "Local", "Max", "Accum.", "Max", "SNR", "Main cause", left=(1, 7))
    for layer in layers:
        snr = layer.accumulated.snr_db
        figures = (*_figures(layer.local), *_figures(layer.accumulated))
        cells = (layer.index, layer.op, *figures, "-" if snr is None else f"{snr:z.0f}")
        cause = wording.main_cause(layer)
        grid.add_row(*map(inert, (*cells, cause)), style="" if cause else "dim")
    yield grid
    ulps = " (u: ULPs)" if any(layer.local.unit == "ulp" for layer in layers) else ""
    legend = (
        "Local: the values that differ on identical inputs. Accum.: with each backend on its own. "
        f"Max is in steps{ulps}, SNR in dB."
    )
    if hidden := len(comparison.layers) - len(layers):
        legend += f" Not shown: {counted(hidden, 'layer')} with no local difference."
    yield inert(legend, "dim")


def _figures(difference: Difference) -> tuple[str, str]:
    if not difference.mismatches:
        return "-", "-"
    largest = difference.max_steps
    unit = "u" if difference.unit == "ulp" else ""
    return wording.percent(difference.share), f"{largest:{'' if largest < 10**5 else '.0e'}}{unit}"


def _causes(comparison: Comparison) -> Iterator[RenderableType]:
    if causes := wording.causes(comparison):
        yield inert("Causes", "bold")
    for cause, _, values in causes:
        yield indented(f"{cause}: {values}", 2, "cyan")
        yield indented(meaning(cause), 4)


def _first_example(comparison: Comparison) -> Iterator[RenderableType]:
    """An operator has no table of layers, which leaves room for a worked example."""
    if comparison.kind == "operator" and comparison.examples:
        yield from _worked(comparison.examples[0])


def _worked(example: Example) -> Iterator[RenderableType]:
    first, second = example.values
    yield inert(f"{first} against {second}: {example.cause or 'equal'}", "bold")
    yield indented(
        f"Layer {example.layer}, {example.op}, {wording.example_place(example)}. "
        f"Exact arithmetic gives {example.exact}. {example.note}",
        2,
    )
    for name, steps in zip(wording.short_names(example.backends), example.steps, strict=True):
        yield indented(name, 2, "cyan")
        grid = Table.grid("", "", Column(justify="right", no_wrap=True), padding=(0, 2))
        for step in steps:
            grid.add_row(inert(step.name, "dim"), inert(step.working), inert(step.value, "bold"))
        yield Padding(grid, (0, 0, 0, 4), expand=False)


def _blame(comparison: Comparison) -> Iterator[RenderableType]:
    blamed = [blame for blame in comparison.blame if blame.mismatches]
    if comparison.kind == "operator" or not blamed:
        return
    second = wording.short_names(comparison.backends)[1]
    yield inert(f"Outputs that change with one layer alone on {second}", "bold")
    for blame in blamed[:_MOST_BLAMED]:
        top1 = f" ({counted(blame.top1_changes, 'top-1 change')})" if blame.top1_changes else ""
        yield indented(f"layer {blame.layer}, {blame.op}: {blame.mismatches:,}{top1}", 2)
    if rest := blamed[_MOST_BLAMED:]:
        yield indented(f"and {counted(len(rest), 'more layer')}", 2, "dim")


def _evidence(comparison: Comparison) -> Iterator[RenderableType]:
    yield inert("Backends and evidence", "bold")
    for position, backend in enumerate(dict.fromkeys(comparison.backends)):
        # With spaces, which the parser allows, a long string wraps between options.
        yield indented(backend.replace(",", ", ").replace(";", "; "), 2, "cyan")
        layers: dict[str, list[int]] = {}
        for layer in comparison.layers:
            layers.setdefault(layer.sides[position].evidence, []).append(layer.index)
        for evidence, indices in layers.items():
            where = f": {wording.layer_list(indices)}" if len(layers) > 1 else ""
            yield indented(f"{evidence}{where}", 4)
        if comparison.kind == "operator":
            notes = (layer.sides[position].note for layer in comparison.layers)
            yield from (indented(note, 4, "dim") for note in notes if note)
    if disclaimer := wording.disclaimer(comparison):
        yield inert(disclaimer, "dim")
