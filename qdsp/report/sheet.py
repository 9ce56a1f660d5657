"""A short report that is laid out once, and shown in a terminal or in a notebook."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments

from qdsp.report.widgets import indented, inert, plain_text, table
from qdsp.text import printable


@dataclass(frozen=True)
class Section:
    """A table if it has headings, then lines of text. An empty one is left out."""

    title: str
    lines: Sequence[str] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    # The columns that hold text. The others hold numbers.
    left: tuple[int, ...] = ()
    # Comes first and is never wrapped, so that it can be copied.
    code: str = ""


@dataclass(frozen=True)
class Sheet:
    verdict: str
    is_good: bool
    subject: str
    sections: Sequence[Section] = ()
    footnote: str = ""

    def print(self, console: Console | None = None) -> None:
        console = console or Console()
        for part in self._parts():
            console.print(part, crop=False)

    def text(self) -> str:
        return plain_text(self.print)

    def html(self) -> str:
        from qdsp.report.templating import fill

        return fill("sheet.html", sheet=self)

    def _parts(self) -> Iterator[RenderableType]:
        yield inert(self.verdict, "bold green" if self.is_good else "bold yellow")
        yield inert(self.subject, "dim")
        for section in self.sections:
            if section.rows or section.lines or section.code:
                yield from ("", inert(section.title, "bold"))
            if section.code:
                yield Segments([Segment(f"  {printable(section.code)}\n")])
            if section.rows:
                grid = table(*section.headings, left=section.left)
                for row in section.rows:
                    grid.add_row(*map(inert, row))
                yield grid
            yield from (indented(line, 2) for line in section.lines)
        if self.footnote:
            yield from ("", inert(self.footnote, "dim"))
