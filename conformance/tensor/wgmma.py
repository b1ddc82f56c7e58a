"""`wgmma`: every type, dense and sparse, with A in registers or shared memory, and new descriptors in each trial."""

from collections.abc import Iterator
from itertools import product

from conformance.tensor.case import Case, Choices, Registers, same_in_all_threads, suite_of
from conformance.tensor.elements import FLOATS, THEMES, matrix_bytes, metadata_bytes, width
from conformance.tensor.mma import fragment, operand_types

THREADS = 128
A_BYTES, B_BYTES = 12 << 10, 36 << 10


def descriptor(choices: Choices, base: int, swizzle: int, regular: bool) -> int:
    """An irregular one starts and strides off the swizzle pattern's boundaries, and has a base offset."""
    atom = (128, 1024, 512, 256)[swizzle]
    leading, stride = (atom * choices.between(0 if atom == 1024 and index else 1, 1024 // atom) for index in (1, 0))
    start, base_offset = base + atom * choices.between(0, 1) + 32 * choices.between(0, max(atom // 256 - 1, 0)), 0
    if not regular:
        leading, stride = 16 * choices.between(0, 64), 16 * choices.between(0, 64)
        start, base_offset = base + 16 * choices.between(0, 64), choices.among(0, choices.between(0, 7))
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base_offset << 49 | swizzle << 62


def wgmma(n, types, *, in_registers, selector=None, modifier="", signs=(1, 1), transposed=(0, 0), regular=True):
    d, a, b = types
    sparse = selector is not None
    k = 256 // width(a) * (2 if sparse else 1)
    before, after = ("", modifier) if a == "b1" else (modifier, "")
    opcode = f"wgmma.mma_async{'.sp' * sparse}.sync.aligned.m64n{n}k{k}{before}.{d}.{a}.{b}{after}"
    sums, rows = fragment("d", d, n // 2), Registers("a", 4)
    immediates = [*signs] * (d in FLOATS) + [*transposed[in_registers:]] * (width(a) == 16)
    operands = [sums, rows if in_registers else "%descriptor0", "%descriptor1", *["%e0", selector] * sparse]
    name = f"{opcode} A in {'registers' if in_registers else 'shared'}{f' selector {selector}' * sparse}"
    name += f" with {immediates}" * bool(immediates) + " irregular" * (not regular)
    b_bytes = min(B_BYTES, max(n // 8, 4) * 1024 + 4096)

    def draw(trial: int) -> bytes:
        choices = Choices(f"{name} {trial}")
        descriptors = [descriptor(choices, base, choices.between(0, 3), regular) for base in (0, A_BYTES)]
        theme = trial if n <= 16 and regular else 0
        return b"".join(
            (
                same_in_all_threads(THREADS, [value - (value >> 63 << 64) for value in descriptors], 64),
                same_in_all_threads(THREADS, [choices.between(0, 5) > 0]),
                metadata_bytes(a, True, trial, THREADS),
                matrix_bytes(a, "a", d, theme, 16 * THREADS),
                matrix_bytes(d, "c", d, theme, sums.count * 4 * THREADS),
                matrix_bytes(a, "a", d, theme, A_BYTES),
                matrix_bytes(b, "b", d, theme, b_bytes),
            )
        )

    return Case(
        name=name,
        statements="shr.u64 %at, %tile, 4; add.u64 %descriptor0, %descriptor0, %at;"
        " add.u64 %descriptor1, %descriptor1, %at; setp.ne.u32 %done, %keep0, 0; wgmma.fence.sync.aligned;"
        f" {opcode} {', '.join(map(str, [*operands, '%done', *immediates]))};"
        " wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
        draw=draw,
        given=(Registers("descriptor", 2, 64), Registers("keep", 1), Registers("e", 1), rows, sums),
        results=(sums,),
        trials=len(THEMES) if n <= 16 else 4,
        threads=THREADS,
        shared_bytes=A_BYTES + b_bytes,
    )


def cases() -> Iterator[Case]:
    for (types, modifier), in_registers in product(operand_types(), (False, True)):
        if width(types[1]) > 4:
            for selector in (None, 0, 1) if width(types[1]) > 8 else (None, 0):
                yield wgmma(8, types[:3], in_registers=in_registers, selector=selector, modifier=modifier)
    for in_registers in (False, True):
        yield wgmma(16, ("s32", "b1", "b1"), in_registers=in_registers, modifier=".and.popc")
    half, single, quarter = ("f32", "f16", "f16"), ("f32", "tf32", "tf32"), ("f32", "e4m3", "e5m2")
    for types, signs in product((half, single, quarter), ((-1, 1), (1, -1), (-1, -1))):
        yield wgmma(16, types, in_registers=signs[1] < 0, signs=signs)
    for transposed, selector, regular in product(product((0, 1), (0, 1)), (None, 0), (True, False)):
        for n in (16, 72):
            yield wgmma(n, half, in_registers=False, selector=selector, transposed=transposed, regular=regular)
    yield wgmma(256, ("f32", "bf16", "bf16"), in_registers=True, transposed=(0, 1))
    yield wgmma(256, ("f16", "f16", "f16"), in_registers=False)
    yield wgmma(128, ("f16", "e4m3", "e4m3"), in_registers=False)
    yield wgmma(40, single, in_registers=False, selector=1)
    yield wgmma(48, ("s32", "s8", "u8"), in_registers=False)


SUITE = suite_of(cases)
