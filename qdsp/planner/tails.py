"""Plans `Rules.tail`: outputs that a vector loop leaves to scalar code, which rounds otherwise."""

from collections.abc import Callable

from qdsp.errors import require
from qdsp.native.arguments import Buffer
from qdsp.planner.layout import along, copy
from qdsp.planner.plan import Plan


def add_tail(plan: Plan, emit: Callable[..., None], outs: list[Buffer], has_state: bool) -> None:
    """Compute the layer that was just added again under the tail's rules, and keep the tail."""
    tail = plan.rules.tail
    if tail is None or not any(out.size for out in outs):
        return
    require(
        len(outs) == 1 and not has_state and outs[0].size % tail.run == 0,
        f"the target asks for a tail in runs of {tail.run}; give a divisor of {outs[0].size}, for "
        "an operator with one output and no state",
    )
    (out,), last = outs, along(1, slice(tail.run - tail.length, None))
    with plan.unobserved():
        plan.resolution = plan.resolution.with_rules(**dict(tail.changes))
        again = plan.scratch(out.shape, out.dtype)
        emit(plan, again)
    runs = (out.size // tail.run, tail.run)
    copy(plan, again.reshape(runs), out.reshape(runs), last, last)
