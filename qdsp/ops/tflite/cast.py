"""CAST, which ignores scales and zero points."""

import numpy as np

from qdsp.arith.tflite_float import Truncate
from qdsp.native.arguments import Buffer
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.unquantized.common import check_kernel, declared
from qdsp.planner.expressions import mapped
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor

_TYPES = ("float32", "int8", "int16", "int32", "uint32", "bool")
_OUTSIDE = (
    "value(s) do not fit the integer type, which C leaves undefined; qdsp gave what an x86 "
    "processor gives, and a device may differ"
)


@operator("CAST", runtime="tflite", moves_only=True)
def cast(x: Data, *, output: Tensor) -> Computation:
    """An integer keeps its low bits, and a float is rounded toward zero."""
    check_kernel(_TYPES, x=x, output=output)

    def emit(plan: Plan, out: Buffer) -> None:
        if x.dtype.kind != "f" or out.dtype.kind not in "iu":
            mapped(plan, plan[x], (), out)
            return
        limits, register = np.iinfo(out.dtype), 2.0**63 if out.dtype == np.uint32 else 2.0**31
        step = Truncate(
            limits.min - 1.0, limits.max + 1.0, register, plan.event("domain", _OUTSIDE)
        )
        mapped(plan, plan[x], (step,), out)

    return Computation(declared(output, x.shape, output.dtype), emit)
