"""A comparison as text, and a progress bar."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from qdsp.analysis.meanings import meaning
from qdsp.analysis.results import Comparison, Difference
from qdsp.report import wording
from qdsp.report.text import counted, printable

_WIDTH = 80
_MOST_LAYERS = 40
_MOST_BLAMED = 5


def render_text(comparison: Comparison) -> str:
    """Plain text, 80 columns wide."""
    file = io.StringIO()
    console = Console(file=file, width=_WIDTH, color_system=None, force_jupyter=False)
    print_comparison(comparison, console)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def print_comparison(comparison: Comparison, console: Console | None = None) -> None:
    """To standard output by default, in colour if that is a terminal."""
    console = console or Console()
    sections = (_verdict, _layers, _causes, _blame, _evidence)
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


def _text(text: object, style: str = "") -> Text:
    """Unlike a string, a Text is never read as markup."""
    return Text(printable(text), style, overflow="fold")


def _indented(text: str, depth: int, style: str = "") -> Padding:
    return Padding(_text(text, style), (0, 0, 0, depth), expand=False)


def _table(*headings: str, left: tuple[int, ...]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        is_text = number in left
        table.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text)
    return table


def _verdict(comparison: Comparison) -> Iterator[RenderableType]:
    colour = "yellow" if comparison.first_differing_layer is not None else "green"
    yield _text(wording.verdict(comparison), f"bold {colour}")
    yield _text(wording.subject(comparison), "dim")
    yield ""
    grid = Table.grid(padding=(0, 2))
    for label, value in wording.facts(comparison):
        grid.add_row(_text(label, "dim"), _text(value))
    for caution in wording.cautions(comparison):
        grid.add_row(_text("Caution", "bold red"), _text(caution))
    yield grid


def _layers(comparison: Comparison) -> Iterator[RenderableType]:
    layers = comparison.layers
    if comparison.kind == "operator" or comparison.first_differing_layer is None:
        return
    if len(layers) > _MOST_LAYERS:
        layers = tuple(layer for layer in layers if layer.local.mismatches)
    table = _table("#", "Layer", "Local", "Max", "Accum.", "Max", "SNR", "Main cause", left=(1, 7))
    for layer in layers:
        snr = layer.accumulated.snr_db
        figures = (*_figures(layer.local), *_figures(layer.accumulated))
        cells = (layer.index, layer.op, *figures, "-" if snr is None else f"{snr:.0f}")
        cause = next(iter(layer.causes), "")
        table.add_row(*map(_text, (*cells, cause)), style="" if layer.local.mismatches else "dim")
    yield table
    legend = (
        "Local: the values that differ on identical inputs. Accum.: with each backend on its own. "
        "Max is in steps (u: ULPs), SNR in dB."
    )
    if hidden := len(comparison.layers) - len(layers):
        legend += f" Not shown: {counted(hidden, 'layer')} with no local difference."
    yield _text(legend, "dim")


def _figures(difference: Difference) -> tuple[str, str]:
    if not difference.mismatches:
        return "-", "-"
    largest = difference.max_steps
    unit = "u" if difference.unit == "ulp" else ""
    return wording.percent(difference.share), f"{largest:{'' if largest < 10**5 else '.0e'}}{unit}"


def _causes(comparison: Comparison) -> Iterator[RenderableType]:
    if comparison.causes:
        yield _text("Causes", "bold")
    for cause, count in comparison.causes.items():
        yield _indented(f"{cause}: {counted(count, 'value')}", 2, "cyan")
        yield _indented(meaning(cause), 4)


def _blame(comparison: Comparison) -> Iterator[RenderableType]:
    blamed = [blame for blame in comparison.blame if blame.mismatches]
    if comparison.kind == "operator" or not blamed:
        return
    second = wording.short_names(comparison)[1]
    yield _text(f"Outputs that change with one layer alone on {second}", "bold")
    for blame in blamed[:_MOST_BLAMED]:
        top1 = f" ({counted(blame.top1_changes, 'top-1 change')})" if blame.top1_changes else ""
        yield _indented(f"layer {blame.layer}, {blame.op}: {blame.mismatches:,}{top1}", 2)
    if rest := blamed[_MOST_BLAMED:]:
        yield _indented(f"and {counted(len(rest), 'more layer')}", 2, "dim")


def _evidence(comparison: Comparison) -> Iterator[RenderableType]:
    yield _text("Backends and evidence", "bold")
    for position, backend in enumerate(comparison.backends):
        # With spaces, which the parser allows, a long string wraps between options.
        yield _indented(backend.replace(",", ", ").replace(";", "; "), 2, "cyan")
        layers: dict[str, list[int]] = {}
        for layer in comparison.layers:
            layers.setdefault(layer.sides[position].evidence, []).append(layer.index)
        for evidence, indices in layers.items():
            yield _indented(f"{evidence}: {wording.layer_list(indices)}", 4)
    if disclaimer := wording.disclaimer(comparison):
        yield _text(disclaimer, "dim")
