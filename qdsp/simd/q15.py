"""Rounded products of int16 fractions by AVX2's own instructions, which LLVM does not choose.

No factor may be -32768. Use them only if `AVAILABLE`; widening the lanes gives the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qdsp.simd.ir import call_llvm, repeat, shuffle
from qdsp.simd.isa import FEATURES, ISA
from qdsp.simd.vector import LANES

AVAILABLE = "avx2" in FEATURES and ISA.name != "portable"
_PAIRS = ir.VectorType(ir.IntType(32), LANES // 2)
# The even lanes of one vector, with the odd lanes of another.
_BLEND = [i + LANES * (i % 2) for i in range(LANES)]


@intrinsic
def multiply(_typing: Any, x: Any, factor: Any) -> Any:
    """(x * factor + 2^14) >> 15."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        factors = repeat(builder, args[1], LANES)
        return call_llvm(builder, "llvm.x86.avx2.pmul.hr.sw", args[0].type, args[0], factors)

    return x(x, types.int16), emit


@intrinsic
def multiply_add(_typing: Any, x: Any, x_factor: Any, y: Any, y_factor: Any) -> Any:
    """(x * x_factor + y * y_factor + 2^14) >> 15, wrapped to int16."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def shifted(shift: Any, vector: Any, bits: int) -> Any:
            pairs = shift(builder.bitcast(vector, _PAIRS), _PAIRS([bits] * _PAIRS.count))
            return builder.bitcast(pairs, args[0].type)

        def rounded_sums(first: Any, second: Any) -> Any:
            pairs = shuffle(builder, first, second, _BLEND)
            sums = call_llvm(builder, "llvm.x86.avx2.pmadd.wd", _PAIRS, pairs, factors)
            return builder.add(sums, _PAIRS([1 << 14] * _PAIRS.count))

        x_factors, y_factors = (repeat(builder, factor, LANES) for factor in args[1::2])
        factors = shuffle(builder, x_factors, y_factors, _BLEND)
        even = rounded_sums(args[0], shifted(builder.shl, args[2], 16))
        odd = rounded_sums(shifted(builder.lshr, args[0], 16), args[2])
        return shuffle(
            builder, shifted(builder.lshr, even, 15), shifted(builder.shl, odd, 1), _BLEND
        )

    return x(x, types.int16, y, types.int16), emit
