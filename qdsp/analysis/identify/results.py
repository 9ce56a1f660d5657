"""What `identify` finds, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qdsp.registry import Backend, get_backend


@dataclass(frozen=True)
class Miss:
    """One value that a configuration does not reproduce."""

    sample: int
    # "layer_<k>" or "output_<i>".
    tensor: str
    position: tuple[int, ...]
    device: int | float
    computed: int | float


@dataclass(frozen=True)
class Match:
    """One configuration, run on the whole model and compared with every dumped value."""

    backend: Backend
    # `backend` with every option spelled out.
    configuration: str
    mismatches: int
    # The largest difference among the finite values.
    max_abs: int | float
    # The miss in the earliest layer of the first sample that has any.
    first_miss: Miss | None
    # Whether another configuration misses as many values.
    tied: bool

    @property
    def options(self) -> dict[str, str]:
        """Every option's value for this model. `backend.overrides` holds the exceptions."""
        return get_backend(self.configuration).options


@dataclass(frozen=True)
class LayerFit:
    """One layer of the best configuration, fed what the device fed it."""

    index: int
    op: str
    total: int
    mismatches: int


@dataclass(frozen=True, repr=False)
class Identification(Sequence[Match]):
    """A sequence of matches, best first. Among equals, the one nearest the defaults leads."""

    model: str
    samples: int
    # The number of dumped values.
    total: int
    matches: tuple[Match, ...]
    # Operators whose rounding can be switched in the best match without moving a dumped value.
    undetermined: tuple[str, ...]
    # The layers without state whose inputs and output were all dumped.
    layers: tuple[LayerFit, ...]
    notes: tuple[str, ...]

    @property
    def best(self) -> tuple[Match, ...]:
        """Every match with the fewest mismatches. The dump cannot choose among them."""
        return tuple(match for match in self if match.mismatches == self[0].mismatches)

    @property
    def settled(self) -> dict[str, str]:
        """The options that have one value in all the matches that fit and take them."""
        values: dict[str, set[str]] = {}
        for match in self.best if self.fits else ():
            for option, value in match.options.items():
                values.setdefault(option, set()).add(value)
            for other in match.backend.overrides.values():
                values["rounding"].add(other.options["rounding"])
        return {option: min(found) for option, found in values.items() if len(found) == 1}

    @property
    def fits(self) -> bool:
        return self[0].mismatches == 0

    def __getitem__(self, index: Any) -> Any:
        return self.matches[index]

    def __len__(self) -> int:
        return len(self.matches)

    def __repr__(self) -> str:
        ties = len(self.best) - 1
        return (
            f"<Identification of {self.model!r}: {self[0].backend}"
            f"{f', tied with {ties} more,' if ties else ''} misses "
            f"{self[0].mismatches} of {self.total} values>"
        )

    def __str__(self) -> str:
        from qdsp.report.matches import matches_sheet

        return matches_sheet(self).text()

    def _repr_html_(self) -> str:
        from qdsp.report.matches import matches_sheet

        return matches_sheet(self).html()
