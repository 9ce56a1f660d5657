"""What a chunk of samples shows. Observations add up, and their size does not grow as they do."""

from collections import Counter
from dataclasses import dataclass, field

from qdsp.analysis.compare.differences import DifferenceStats
from qdsp.analysis.explain.results import Place
from qdsp.planner.events import add_counters

EXAMPLES_PER_CAUSE = 3


@dataclass
class SideObservations:
    local_from_exact: DifferenceStats
    accumulated_from_exact: DifferenceStats
    clamped: int
    headroom: int | None
    counters: list[int] | None
    # The values that change when the layer's reproduced defects are fixed.
    harmed: int = 0

    def add(self, other: "SideObservations") -> None:
        self.local_from_exact += other.local_from_exact
        self.accumulated_from_exact += other.accumulated_from_exact
        self.clamped += other.clamped
        self.harmed += other.harmed
        if self.headroom is not None and other.headroom is not None:
            self.headroom = min(self.headroom, other.headroom)
        self.counters = add_counters(self.counters, other.counters)


@dataclass
class OutputObservations:
    """How the final outputs of one run differ from those of another."""

    difference: DifferenceStats = field(default_factory=DifferenceStats)
    top1_changes: int = 0

    def add(self, other: "OutputObservations") -> None:
        self.difference += other.difference
        self.top1_changes += other.top1_changes


@dataclass
class LayerObservations:
    local: DifferenceStats
    accumulated: DifferenceStats
    sides: list[SideObservations]
    causes: Counter[str] = field(default_factory=Counter)
    state_causes: Counter[str] = field(default_factory=Counter)
    # Where the first few mismatches of each cause lie.
    places: dict[str, list[Place]] = field(default_factory=dict)
    # The final outputs when only this layer runs on the second backend.
    switched: OutputObservations = field(default_factory=OutputObservations)

    def add(self, other: "LayerObservations") -> None:
        self.local += other.local
        self.accumulated += other.accumulated
        for side, more in zip(self.sides, other.sides, strict=True):
            side.add(more)
        self.causes += other.causes
        self.state_causes += other.state_causes
        for cause, places in other.places.items():
            self.add_places(cause, places)
        self.switched.add(other.switched)

    def add_places(self, cause: str, places: list[Place]) -> None:
        self.places[cause] = [*self.places.get(cause, ()), *places][:EXAMPLES_PER_CAUSE]


@dataclass
class Observations:
    layers: list[LayerObservations]
    output: OutputObservations
    output_from_exact: list[DifferenceStats]
    # For each side, against the same backend with its reproduced defects fixed.
    output_from_fixed: list[OutputObservations]

    def add(self, other: "Observations") -> None:
        for layer, more in zip(self.layers, other.layers, strict=True):
            layer.add(more)
        self.output.add(other.output)
        for side, stats in enumerate(other.output_from_exact):
            self.output_from_exact[side] += stats
            self.output_from_fixed[side].add(other.output_from_fixed[side])
