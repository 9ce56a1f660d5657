"""Each cause of a mismatch in plain words."""

UNEXPLAINED = "unexplained"

MEANINGS = {
    "ignored_parameter": "One side ignores an argument, or uses only its first channel's value.",
    "upstream_defect": "One side reproduces a known fault of the runtime that it stands for.",
    "custom_stage": "One side rescales with arithmetic of its own.",
    "accumulator_overflow": "The sum left 32 bits, and the sides wrap, saturate or keep it.",
    "shift_overflow": "The left shift before the multiply left 32 bits.",
    "approximation": "The sides evaluate the function by different algorithms.",
    "double_rounding": (
        "One side rounds after the multiply and again after the shift, so a value just short of a "
        "half can be carried over it. The other rounds once."
    ),
    "tie_rule": "The value lies halfway between two integers, and the sides break the tie apart.",
    "zero_point_order": "One side adds the zero point before rounding, the other after.",
    "multiplier_precision": "The sides hold the scale as slightly different numbers.",
    "float_precision": "The sides compute in floats of different width, or one in none.",
    UNEXPLAINED: "No exchange of rules between the sides reproduces the value.",
}


def meaning(cause: str) -> str:
    """Also of a combination, such as "double_rounding+tie_rule"."""
    parts = [MEANINGS.get(part, f"This version does not know {part}.") for part in cause.split("+")]
    return " ".join(["Only these together explain it.", *parts] if len(parts) > 1 else parts)
