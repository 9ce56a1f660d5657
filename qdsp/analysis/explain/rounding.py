"""An operator's last rescale, redone for one value in exact fractions, one line per step."""

import math
from decimal import Context
from fractions import Fraction
from typing import Any

import numpy as np

from qdsp.analysis.explain.results import Step
from qdsp.arith import rounding
from qdsp.planner.multipliers import derive
from qdsp.registry import Rescale, Rules

_TIES = {"even": "to even", "away": "away from zero", "up": "up", "down": "down"}
_SHIFTS = {
    "even": rounding.shift_right_ties_even,
    "away": rounding.shift_right_ties_away,
    "up": rounding.shift_right_ties_up,
    "down": rounding.shift_right_ties_down,
}
_DIGITS = 12


def decimal(number: Fraction | float) -> str:
    """Exact, or cut short and ending in "...". It is never rounded, so no tie is made up."""
    if not isinstance(number, Fraction) and not math.isfinite(number):
        return str(number)
    number = Fraction(number)
    digits = max(_DIGITS, len(str(abs(int(number)))) + 6)
    context = Context(prec=digits, rounding="ROUND_DOWN")
    shown = context.divide(number.numerator, number.denominator)
    text = f"{shown:f}" if abs(number) > 1e-9 or not number else f"{shown:e}"
    return text if shown == number else f"{text}..."


def round_to_integer(number: Fraction, ties: str) -> int:
    # Two fraction bits decide any rounding, if the lower one is set whenever more bits follow.
    quarters, rest = divmod(4 * number, 1)
    return int(_SHIFTS[ties](quarters | (rest > 0), 2))


class Worksheet:
    """The steps from `x`, which lies at `index` of the values that are rescaled."""

    def __init__(self, x: Any, index: int, to: Rescale, rules: Rules) -> None:
        self.steps: list[Step] = []
        self._to, self._rules, self._multiplier = to, rules, derive(to.scale, rules)
        self._index = index
        self._shift, self._left = int(self._own(self._multiplier.shift)), 0
        self._value: Any = x.item()
        if x.dtype.kind != "f" and rules.left_shift != "unbounded" and self._shift > 0:
            self._shift_left()
        self._scale()
        if math.isfinite(self._value):
            self._round()
        # NaN gives the upper limit.
        self.result = int(to.low if self._value < to.low else min(to.high, self._value))
        self._write("clamp", f"to {to.low}..{to.high}", self.result)

    def _own(self, per_channel: Any) -> Any:
        return per_channel[self._index % per_channel.size].item()

    def _write(self, name: str, working: str, value: Any) -> None:
        self._value = value
        self.steps.append(Step(name, working, decimal(value)))

    def _shift_left(self) -> None:
        self._left, self._shift = self._shift, 0
        working, shifted = f"{self._value} * 2^{self._left}", self._value << self._left
        saturates = self._rules.left_shift == "saturate"
        kept = (rounding.saturate if saturates else rounding.wrap)(shifted, 32)
        if kept != shifted:
            working += f" = {shifted}, {'saturated' if saturates else 'wrapped'} to 32 bits"
        self._write("left shift", working, kept)

    def _scale(self) -> None:
        multiplier, precision, x = self._multiplier, self._rules.precision, self._value
        gain, divisor = self._own(multiplier.gain), self._own(multiplier.divisor)
        factor = self._own(multiplier.factor) / 2**self._left
        if multiplier.mantissa is not None:
            by = f" * {self._own(multiplier.mantissa)} / 2^{multiplier.bits - self._shift}"
        else:
            parts = (("*", gain), ("*", factor), ("/", divisor))
            by = "".join(f" {sign} {decimal(part)}" for sign, part in parts if part != 1)
        working = decimal(x) + (by or " * 1")
        origin = self._to.zero_point if self._rules.zero_point == "before" else 0
        if precision == "exact":
            self._write("product", working, x * Fraction(gain * factor) / Fraction(divisor))
            total = self._value + origin
        elif precision == "float64":
            self._write("product", f"{working}, in float64", x * (gain * factor) / divisor)
            total = self._value + origin
        elif precision == "float32":
            product = _narrow(_narrow(_narrow(_narrow(x) * gain) * factor) / divisor)
            self._write("product", f"{working}, in float32", product)
            total = _narrow(product + _narrow(origin))
        else:
            product = _narrow(_narrow(x) * gain) * _narrow(factor / divisor)
            total = _narrow(product + _narrow(origin))
            how = "fused with the addition" if origin else "in float32"
            self._write("product", f"{working}, {how}", product if origin else total)
        if origin:
            kind = "" if precision == "exact" else f", in {precision.removeprefix('paired_')}"
            self._write("zero point", f"{plus(self._value, origin)}{kind}", total)

    def _round(self) -> None:
        first, _, second = self._rules.ties.partition("_then_")
        right, value = max(-self._shift, 0), Fraction(self._value)
        ties = (second or first) if right else first
        if self._rules.rounding == "double" and right:
            scaled = value * 2**right
            rounded = round_to_integer(scaled, first)
            working = f"{decimal(scaled)} (the above * 2^{right}), ties {_TIES[first]}"
            self._write("first rounding", working, rounded)
            value = Fraction(rounded, 2**right)
            working = f"{rounded} / 2^{right} = {decimal(value)}, ties {_TIES[ties]}"
            self._write("second rounding", working, round_to_integer(value, ties))
        else:
            working = f"{decimal(value)}, ties {_TIES[ties]}"
            self._write("rounding", working, round_to_integer(value, ties))
        if self._rules.zero_point == "after":
            zero_point, in_float32 = int(self._to.zero_point), "float32" in self._rules.precision
            total = self._value + (_narrow(zero_point) if in_float32 else zero_point)
            working = plus(self._value, zero_point)
            self._write("zero point", working, _narrow(total) if in_float32 else total)


def plus(value: Any, amount: int) -> str:
    return f"{decimal(value)} {'-' if amount < 0 else '+'} {abs(amount)}"


@np.errstate(over="ignore")
def _narrow(value: Any) -> float:
    return float(np.float32(value))
