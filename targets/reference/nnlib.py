"""nnlib has no reference build. Its calls get the arithmetic of the TFLite kernels it follows."""

from dataclasses import replace

from qdsp.registry import Call, Options, Resolution, Rules

_SINGLE = Rules(accumulator="wrap", ties="up", multiplier="q31")
_DOUBLE = replace(_SINGLE, left_shift="wrap", rounding="double", ties="up_then_away")
_WIDE = Rules(ties="up", multiplier="q15")
_FLOAT = Rules(ties="away", multiplier="float32_division", precision="float32")


def resolve(call: Call, options: Options) -> Resolution:
    if "f32" in call.op:
        rules = _FLOAT
    elif call.op.endswith("_sym16s"):
        rules = _WIDE
    else:
        rules = _DOUBLE if options["rounding"] == "double" else _SINGLE
    note = "nnlib has no reference form; this is the arithmetic of TFLite Micro's portable kernels"
    return Resolution(f"reference {call.op}", "inferred", rules, note)
