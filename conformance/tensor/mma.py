"""`mma` and `mma.sp`, in every shape and type."""

from collections.abc import Iterator
from itertools import product

from conformance.tensor.case import Case, Registers, suite_of
from conformance.tensor.elements import FLOATS, THEMES, matrix_bytes, metadata_bytes, width


def fragment(name: str, element: str, elements: int) -> Registers:
    bits = max(width(element), 32)
    return Registers(name, elements * width(element) // bits, bits)


def multiplication(name: str, types: tuple[str, ...], fragments: tuple[Registers, ...], selector: int | None) -> Case:
    """`types` and `fragments` are those of d, a, b and c."""
    d, *given = fragments

    def draw(trial: int) -> bytes:
        parts = [
            matrix_bytes(element, group.name, types[0], trial, group.count * group.bits * 4)
            for element, group in zip(types[1:], given, strict=True)
        ]
        return b"".join(parts) + (metadata_bytes(types[1], "ordered" in name, trial, 32) if sparse else b"")

    sparse = selector is not None
    operands = ", ".join(map(str, fragments)) + (f", %e0, {selector}" if sparse else "")
    return Case(
        name=f"{name} selector {selector}" if sparse else name,
        statements=f"{name} {operands};",
        draw=draw,
        given=(*given, Registers("e", 1)) if sparse else tuple(given),
        results=(d,),
        trials=4 * len(THEMES) if types[0] in FLOATS else 6,
    )


def mma(m: int, k: int, types: tuple[str, ...], prefix="", suffix="", sparsity="", selector=None, layouts="row.col"):
    share = 8 if (m, k, types[1]) == (8, 4, "f16") else 32  # that shape is four products, each by eight threads
    sizes = (m * 8, m * k // (2 if sparsity else 1), k * 8, m * 8)
    fragments = tuple(fragment(*row, size // share) for *row, size in zip("dabc", types, sizes, strict=True))
    name = f"mma{sparsity}.sync.aligned.m{m}n8k{k}.{layouts}{prefix}.{'.'.join(types)}{suffix}"
    return multiplication(name, types, fragments, selector)


def operand_types() -> Iterator[tuple[tuple[str, ...], str]]:
    for d, a in (("f16", "f16"), ("f32", "f16"), ("f32", "bf16"), ("f32", "tf32")):
        yield (d, a, a, d), ""
    for d, a, b in product(("f16", "f32"), ("e4m3", "e5m2"), ("e4m3", "e5m2")):
        yield (d, a, b, d), ""
    for bits, a, b, saturation in product("84", "su", "su", ("", ".satfinite")):
        yield ("s32", a + bits, b + bits, "s32"), saturation


def cases() -> Iterator[Case]:
    for types, prefix in operand_types():
        bits = width(types[1])
        k, fp8 = 128 // bits, types[1][0] == "e"
        shapes = [(16, k), (16, 2 * k)] + [(8, k)] * (types[0] == "s32")
        yield from (mma(m, depth, types, prefix) for m, depth in shapes)
        for depth, sparsity in product((4 * k,) if fp8 else (2 * k, 4 * k), (".sp", ".sp::ordered_metadata")):
            selectors = (4 if bits >= 16 else 2) * 2 * k // depth
            if not (fp8 and types[0] == "f16"):
                for selector in range(selectors) if sparsity == ".sp" else [selectors - 1]:
                    yield mma(16, depth, types, prefix, sparsity=sparsity, selector=selector)
    for a, b, (d, c) in product(("row", "col"), ("row", "col"), (("f16", "f16"), ("f32", "f16"), ("f32", "f32"))):
        yield mma(8, 4, (d, "f16", "f16", c), layouts=f"{a}.{b}")
    for (m, k), rounding in product(((8, 4), (16, 4), (16, 8), (16, 16)), ("", ".rn", ".rz", ".rm", ".rp")):
        yield mma(m, k, ("f64",) * 4, suffix=rounding)
    for (m, k), operation in product(((8, 128), (16, 128), (16, 256)), ("and", "xor")):
        yield mma(m, k, ("s32", "b1", "b1", "s32"), suffix=f".{operation}.popc")


SUITE = suite_of(cases)
