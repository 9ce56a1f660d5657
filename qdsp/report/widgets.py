"""The pieces of every terminal view."""

import io
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from qdsp.text import printable

_WIDTH = 80


def inert(text: object, style: str = "") -> Text:
    """Unlike a string, a Text is never read as markup."""
    return Text(printable(text), style, overflow="fold")


def indented(text: str, depth: int, style: str = "") -> Padding:
    return Padding(inert(text, style), (0, 0, 0, depth), expand=False)


def table(*headings: str, left: tuple[int, ...]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        is_text = number in left
        grid.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text)
    return grid


def plain_text(show: Callable[[Console], None]) -> str:
    """What `show` prints, without colour."""
    file = io.StringIO()
    console = Console(file=file, width=_WIDTH, color_system=None, force_jupyter=False)
    show(console)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())
