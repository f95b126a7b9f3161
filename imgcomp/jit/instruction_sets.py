"""What the CPU offers, and the x86 and NEON forms of operations that LLVM would lower badly."""

from contextlib import suppress
from typing import Any

from llvmlite import ir

from imgcomp.jit.lowering import INT32, call, joined, shuffle, split

_NEON_BYTES = ir.VectorType(ir.IntType(8), 16)
# The order in which AVX2 packs two registers of int16 comparisons. A count needs no other.
AS_AVX2_PACKS = *range(8), *range(16, 24), *range(8, 16), *range(24, 32)
# x86 instructions on int16 lanes, widest first: the feature that each needs, its lanes, its name.
PAIR_PRODUCTS = (
    ("avx512bw", 32, "avx512.pmaddw.d.512"),
    ("avx2", 16, "avx2.pmadd.wd"),
    ("sse2", 8, "sse2.pmadd.wd"),
)
MULTIPLY_Q15 = (
    ("avx512bw", 32, "avx512.pmul.hr.sw.512"),
    ("avx2", 16, "avx2.pmul.hr.sw"),
    ("ssse3", 8, "ssse3.pmul.hr.sw.128"),
)


def has_feature(context: Any, feature: str) -> bool:
    """Of x86. Where numba no longer tells, the portable forms serve."""
    with suppress(Exception):
        return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")
    return False


def register_width(context: Any) -> int:
    return 512 if has_feature(context, "avx512bw") else 256 if has_feature(context, "avx2") else 128


def by_registers(context: Any, builder: Any, forms: Any, result_bits: int, values: Any) -> Any:
    """The widest of an x86 instruction's `forms` that fits, a register at a time; or None."""
    count = values[0].type.count
    for feature, lanes, name in forms:
        if count >= lanes and count.bit_count() == 1 and has_feature(context, feature):
            result = ir.VectorType(ir.IntType(result_bits), 16 * lanes // result_bits)
            registers = zip(*(split(builder, value, lanes) for value in values), strict=True)
            pieces = [call(builder, f"llvm.x86.{name}", result, *both) for both in registers]
            return joined(builder, pieces)
    return None


def has_neon(builder: Any) -> bool:
    """Every 64-bit ARM has it, though macOS lists no features."""
    return builder.module.triple.startswith(("aarch64", "arm64"))


def products_with_pair(builder: Any, vector: Any, pair: Any) -> Any:
    """NEON parts even lanes from odd as it loads, and multiplies by one lane as it adds."""
    count = vector.type.count // 2
    wide, products = ir.VectorType(INT32, count), []
    for odd in (0, 1):
        lanes = shuffle(builder, vector, vector, range(odd, 2 * count, 2))
        factor = shuffle(builder, pair, pair, [odd] * count)
        products.append(builder.mul(builder.sext(lanes, wide), builder.sext(factor, wide)))
    return builder.add(*products)


def neighbour_sums(builder: Any, registers: list[Any]) -> list[Any]:
    """Of each two lanes, in half as many NEON registers. A lone one gives its sums twice."""
    kind = registers[0].type
    name = f"llvm.aarch64.neon.addp.v{kind.count}{kind.element}"
    pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
    return [call(builder, name, kind, *both) for both in pairs]


def permute_by_bytes(builder: Any, words: Any, places: Any) -> Any:
    """NEON looks bytes up in a table of two registers."""
    repeated = builder.mul(places, places.type([0x04040404] * 8))
    byte_places = builder.add(repeated, places.type([0x03020100] * 8))
    table, halves = (
        [builder.bitcast(half, _NEON_BYTES) for half in split(builder, value, 4)]
        for value in (words, byte_places)
    )
    name = "llvm.aarch64.neon.tbl2.v16i8"
    found = [call(builder, name, _NEON_BYTES, *table, half) for half in halves]
    return builder.bitcast(joined(builder, found), words.type)


def bits_by_pairs(builder: Any, flags: Any) -> Any:
    """Eight flags to a byte. LLVM would sum across each NEON register, and join the sums."""
    count = flags.type.count
    kind = ir.VectorType(ir.IntType(8), count)
    bits = builder.select(flags, kind([1 << lane % 8 for lane in range(count)]), kind(None))
    parts = split(builder, bits, 16)
    for _ in range(3):
        parts = neighbour_sums(builder, parts)
    return shuffle(builder, parts[0], parts[0], range(count // 8))
