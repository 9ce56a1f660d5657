"""The dot-product instruction of each CPU, and the choice among them.

Each one adds, to 16 int32 lanes, the products of one 4-byte group of activations with a group of
weights per lane. All are exact. `pmaddubsw` is absent on purpose: it saturates.
"""

import os
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target

from qdsp.errors import QdspValueError
from qdsp.simd.ir import call_llvm, join, shuffle, split
from qdsp.simd.vector import LANES

_I16, _I32 = ir.IntType(16), ir.IntType(32)


@dataclass(frozen=True)
class InstructionSet:
    name: str
    features: tuple[str, ...]
    # The type that 8-bit activations are converted to. A group is four bytes of that type.
    activations: type[np.integer[Any]]
    # The LLVM intrinsic for that type, and the int32 lanes of its result.
    instruction: str = ""
    width: int = LANES
    # How many vectors of 16 sums the registers hold, with room left for the operands.
    sums: int = 6

    @property
    def is_x86(self) -> bool:
        return self.instruction.startswith("llvm.x86")

    @property
    def is_avx512(self) -> bool:
        """Whether it has masked loads and stores, and float operations that round down."""
        return "avx512bw" in self.features


_AVX2 = InstructionSet("avx2", ("avx2",), np.int16, "llvm.x86.avx2.pmadd.wd", 8)
# x86's instruction for 16-bit activations, by the number of int32 lanes in a register.
_WORDS = {8: _AVX2, 16: replace(_AVX2, instruction="llvm.x86.avx512.pmaddw.d.512", width=16)}

# The fastest comes first.
INSTRUCTION_SETS = (
    InstructionSet(
        "avx512-vnni",
        ("avx512vnni", "avx512bw", "avx512vl"),
        np.uint8,
        "llvm.x86.avx512.vpdpbusd.512",
        sums=16,
    ),
    InstructionSet("avx-vnni", ("avxvnni", "avx2"), np.uint8, "llvm.x86.avx512.vpdpbusd.256", 8),
    _AVX2,
    InstructionSet("arm-dot", ("dotprod",), np.int8, "llvm.aarch64.neon.sdot.v4i32.v16i8", 4),
    InstructionSet("portable", (), np.int16),
)


def _choose(features: set[str], request: str) -> InstructionSet:
    """The best set that the CPU has, unless QDSP_ISA names one.

    "NAME:emulated" keeps that set's data layout and tiles and replaces only its instruction, so
    that any machine can test it.
    """
    usable = [isa for isa in INSTRUCTION_SETS if features.issuperset(isa.features)]
    choices = {isa.name: isa for isa in usable}
    for isa in INSTRUCTION_SETS[:-1]:
        name = f"{isa.name}:emulated"
        choices[name] = replace(isa, name=name, features=(), instruction="")
    if request and request not in choices:
        raise QdspValueError(
            f"QDSP_ISA is {request!r}; on this CPU use one of {', '.join(choices)}"
        )
    return choices[request] if request else usable[0]


_PLAIN_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}"""


def features_of(triple: str, cpu: str, listed: str) -> set[str]:
    """The features that LLVM may use when it compiles for this machine.

    On ARM hosts LLVM does not list "dotprod", but infers it from the CPU's name. So this compiles
    a plain dot product and looks for the instruction.
    """
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, listed)
        if "sdot" in machine.emit_assembly(llvm.parse_assembly(_PLAIN_DOT_PRODUCT)):
            features.add("dotprod")
    return features


# The triple, CPU name and features that Numba compiles for, so NUMBA_CPU_FEATURES is honoured.
MACHINE: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
FEATURES = features_of(*MACHINE)
ISA = _choose(FEATURES, os.environ.get("QDSP_ISA", ""))
# Whether one instruction looks 64 bytes up in a table of 128.
HAS_BYTE_LOOKUP = ISA.is_avx512 and "avx512vbmi" in FEATURES


def emit_dot(
    builder: Any, isa: InstructionSet, sums: Any, activations: Any, weights: Any, signed: bool
) -> Any:
    """Emit sums + the dot product of each lane's activations and int8 weights.

    Both operands hold 16 groups end to end.
    """
    if activations.type.element == _I16:
        weights = builder.sext(weights, activations.type)
        # 16-bit models have 16-bit activations even where 8-bit ones take another instruction.
        isa = _WORDS[isa.width] if isa.is_x86 else INSTRUCTION_SETS[-1]
    if not isa.instruction:
        return _portable_dot(builder, sums, activations, weights, signed)
    registers = LANES // isa.width
    parts = (split(builder, v, v.type.count // registers) for v in (sums, activations, weights))
    return join(builder, [_native_dot(builder, isa, *part) for part in zip(*parts, strict=True)])


def _native_dot(builder: Any, isa: InstructionSet, sums: Any, *operands: Any) -> Any:
    if isa.activations is np.int16:
        return builder.add(sums, call_llvm(builder, isa.instruction, sums.type, *operands))
    if isa.activations is np.uint8:
        # The form of LLVM 21 and before, which later versions upgrade as they parse it.
        operands = tuple(builder.bitcast(operand, sums.type) for operand in operands)
    return call_llvm(builder, isa.instruction, sums.type, sums, *operands)


def _portable_dot(builder: Any, sums: Any, activations: Any, weights: Any, signed: bool) -> Any:
    count = activations.type.count
    wide = ir.VectorType(_I32, count)
    widen = builder.sext if signed else builder.zext
    products = builder.mul(widen(activations, wide), builder.sext(weights, wide))
    while count > LANES:
        even, odd = (shuffle(builder, products, products, list(range(i, count, 2))) for i in (0, 1))
        products, count = builder.add(even, odd), count // 2
    return builder.add(sums, products)
