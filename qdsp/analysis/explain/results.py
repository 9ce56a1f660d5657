"""One value, worked out on both backends, as plain data."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    """One value of a layer."""

    sample: int
    output: int
    # In the flattened output.
    position: int


@dataclass(frozen=True)
class Step:
    """One line of worked arithmetic: ("bias", "7900 + 84", "7984")."""

    name: str
    working: str
    value: str


@dataclass(frozen=True)
class Example:
    """One value of one layer, with both backends on the same inputs."""

    layer: int
    op: str
    sample: int
    # Which of the layer's outputs, and where in it.
    output: int
    position: tuple[int, ...]
    # None if the two values are equal.
    cause: str | None
    backends: tuple[str, str]
    # An infinity or NaN is held as its name.
    values: tuple[int | float | str, int | float | str]
    exact: int | float | str
    # Each side's last step is its value.
    steps: tuple[tuple[Step, ...], tuple[Step, ...]]
    # Says so where the arithmetic cannot be shown. Otherwise empty.
    note: str
    # Python source that prints the two values and asserts them. A user's kernel may have none.
    script: str

    def __str__(self) -> str:
        from qdsp.report.terminal import example_text

        return example_text(self)

    def _repr_html_(self) -> str:
        from qdsp.report.notebook import example_html

        return example_html(self)
