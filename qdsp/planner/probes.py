"""What operators leave in `plan.notes` for analysis.

A *probe* is an extra array of the program, one per sample, that exists only when the plan is
probing. It is in the kernel's layout; a later Arrangement says how that becomes the output's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qdsp.native.arguments import Buffer
from qdsp.registry import Rescale, Rules
from qdsp.tensor import Array

if TYPE_CHECKING:
    from qdsp.planner.convolution import Convolution


@dataclass(frozen=True, eq=False)
class Accumulation:
    """A set of dot products. The probe holds them as int64, exact and without the bias."""

    product: "Convolution"
    rescale: Rescale | None
    probe: Buffer | None
    # How often a loop computes it for one sample.
    repeats: int = 1


@dataclass(frozen=True, eq=False)
class Rescaling:
    """A rounding to integers. The probe holds the values that enter it."""

    rescale: Rescale
    rules: Rules
    probe: Buffer | None


class Branches:
    """Follows two alternative Rescalings. The second applies wherever its probe is not 0."""


@dataclass(frozen=True, eq=False)
class Arrangement:
    """From an array shaped like the probes before it to one shaped like the output."""

    view: Callable[[Array], Array]
