"""bfloat16 in vector instructions: the upper half of a float32, held as an integer.

A processor without instructions for it gets the same operations spelt out, so that plans can be tested on any host.
"""

from __future__ import annotations

from llvmlite import ir

from nnspec.backends.cpu.codegen.llvm_basics import FLOAT, INT16, INT32, call
from nnspec.backends.cpu.codegen.vectors import Bits, Vector, filled, shuffled, splat
from nnspec.backends.cpu.host import Target

_QUIET_NAN = 0x7FC0


class _Bfloat(ir.Type):
    """LLVM's own type, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _Bfloat()


def widened(halves: Vector) -> Vector:
    whole = halves.builder.zext(halves.value, ir.VectorType(INT32, halves.value.type.count))
    return (Bits(halves.builder, whole) << 16).floats()


def broadcast(builder: ir.IRBuilder, half: ir.Value, lanes: int) -> Vector:
    """Fills both halves of each lane first, so that the value goes from memory straight to a vector register."""
    return (as_pairs(Vector(builder, splat(builder, half, 2 * lanes))).bits() << 16).floats()


def rounded(x: Vector, target: Target) -> Vector:
    """To the nearest bfloat16, with ties to even."""
    builder, count = x.builder, x.value.type.count
    native, halves = ir.VectorType(_BFLOAT, count), ir.VectorType(INT16, count)
    if target.has_bfloat16 and target.is_x86 and count == 32:
        low, high = (shuffled(builder, x.value, range(start, start + 16)) for start in (0, 16))
        value = call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", native, [high, low])
    elif target.has_bfloat16 and target.is_x86 and count in (8, 16):
        value = call(builder, f"llvm.x86.avx512bf16.cvtneps2bf16.{32 * count}", native, [x.value])
    elif target.has_bfloat16 and not target.is_x86 and count in (4, 8):
        value = builder.fptrunc(x.value, native)
    else:
        nearest = (x.bits() + 0x7FFF + ((x.bits() << 15) >> 31)) >> 16
        is_nan = builder.fcmp_unordered("uno", x.value, x.value)
        value = builder.trunc(builder.select(is_nan, filled(nearest.value.type, _QUIET_NAN), nearest.value), halves)
    return x.holding(builder.bitcast(value, halves))


def as_pairs(halves: Vector) -> Vector:
    """Each two neighbours in one lane."""
    return halves.holding(halves.builder.bitcast(halves.value, ir.VectorType(INT32, halves.value.type.count // 2)))


def paired(first: Vector, second: Vector, target: Target, exact: bool) -> Vector:
    """Two float32 vectors as one of pairs. If they are `exact` in bfloat16 already, nothing is rounded."""
    builder, count = first.builder, first.value.type.count
    if exact:
        return first.holding(((first.bits() >> 16) ^ second.bits()).value)
    both = rounded(first.holding(shuffled(builder, first.value, range(2 * count), second.value)), target)
    return as_pairs(first.holding(shuffled(builder, both.value, [k // 2 + k % 2 * count for k in range(2 * count)])))


def dot(sums: Vector, left: Vector, right: Vector, target: Target) -> Vector:
    """Adds both products of each lane's pairs to a float32 sum."""
    builder, count = sums.builder, sums.value.type.count
    if target.has_bfloat16 and count in ((4, 8, 16) if target.is_x86 else (4,)):
        name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * count}" if target.is_x86 else "llvm.aarch64.neon.bfdot.v4f32.v8bf16"
        operands = [builder.bitcast(x.value, ir.VectorType(_BFLOAT, 2 * count)) for x in (left, right)]
        return sums.holding(call(builder, name, ir.VectorType(FLOAT, count), [sums.value, *operands]))
    firsts, seconds = ([((x.bits() >> shift) << 16).floats() for x in (left, right)] for shift in (0, 16))
    return sums + seconds[0] * seconds[1] + firsts[0] * firsts[1]
