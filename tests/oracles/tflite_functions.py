"""TFLite's int8 softmax and logistic in Python integers, with either target's tie rules."""

import math
from dataclasses import dataclass

MAX = 2**31 - 1
POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)


def up(x, n):
    return (x + (2**n >> 1)) >> n


def away(x, n):
    return up(x, n) if x >= 0 else -up(-x, n)


def _multiplier(real):
    fraction, shift = math.frexp(real)
    return math.floor(fraction * 2**31 + 0.5), shift


@dataclass
class Ties:
    """How a Q31 product, and a right shift, are rounded."""

    product: object
    shift: object

    def mul(self, a, b):
        return min(self.product(a * b, 31), MAX)

    def exp(self, a, integer_bits):
        mul, quarter = self.mul, 2 ** (29 - integer_bits)
        t = a % quarter - quarter
        x = (t << integer_bits) + 2**28
        x2 = mul(x, x)
        p = self.shift(mul(self.shift(mul(x2, x2), 2) + mul(x2, x), 715827883) + x2, 1)
        y = min(1895147668 + mul(1895147668, x + p), MAX)
        for j in range(integer_bits + 2):
            if (t - a) // quarter >> j & 1:
                y = mul(y, POWERS[j])
        return y if a else MAX

    def reciprocal(self, a):
        half = (a + 2**31) >> 1
        x = 1515870810 + self.mul(half, -1010580540)
        for _ in range(3):
            x += 4 * self.mul(x, 2**29 - self.mul(half, x))
        return min(2 * x, MAX)

    def softmax_exps(self, differences, scale):
        m, e = _multiplier(min(scale * 2**26, MAX))
        least = -((31 * 2**26) >> e)
        return [self.exp(up((d << e) * m, 31), 5) if d >= least else 0 for d in differences]

    def softmax(self, row, scale, bits):
        exps = self.softmax_exps([x - max(row) for x in row], scale)
        total = sum(up(value, 12) for value in exps)
        zeros = 32 - total.bit_length()
        inverse = self.reciprocal((total << zeros) - 2**31)
        shares = (up(up(value * inverse, 31), 43 - zeros - bits) for value in exps)
        return [min(share, 2**bits - 1) - 2 ** (bits - 1) for share in shares]


PORTABLE, NNLIB_SOFTMAX, NNLIB_LOGISTIC = Ties(up, away), Ties(away, up), Ties(up, up)


def nnlib_logistic(v, scale):
    m, e = _multiplier(scale * 2**27)
    if abs(v) >= (15 * 2**27) >> e:
        return 127 if v > 0 else -128
    ties = NNLIB_LOGISTIC
    u = up(ties.reciprocal(ties.exp(-abs(up((v << e) * m, 31)), 4)), 23)
    return min(256 - u if v < 0 else u, 255) - 128
