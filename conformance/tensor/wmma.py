"""`wmma`. Fragments are loaded and stored raw, so the recordings hold their layout too."""

from collections.abc import Iterator
from itertools import product

from conformance.tensor.case import Case, Registers, random_bytes, same_in_all_threads, suite_of
from conformance.tensor.elements import width
from conformance.tensor.mma import fragment, multiplication

WIDE = ((16, 16, 16), (8, 32, 16), (32, 8, 16))
SHAPES = {
    **dict.fromkeys(("f16", "bf16", "s8", "u8"), WIDE),
    **dict.fromkeys(("s4", "u4"), ((8, 8, 32),)),
    "tf32": ((16, 16, 8),),
    "f64": ((8, 8, 4),),
    "b1": ((8, 8, 128),),
}
LAYOUTS = ("row", "col")


def accumulators(element: str) -> tuple[str, ...]:
    return {"f16": ("f16", "f32"), "bf16": ("f32",), "tf32": ("f32",), "f64": ("f64",)}.get(element, ("s32",))


def extent(matrix: str, shape: tuple[int, int, int]) -> tuple[int, int]:
    m, n, k = shape
    return {"a": (m, k), "b": (k, n)}.get(matrix, (m, n))


def registers(matrix: str, element: str, shape: tuple[int, int, int]) -> Registers:
    rows, columns = extent(matrix, shape)
    return fragment(matrix, element, 16 if element == "f16" and matrix in "ab" else rows * columns // 32)


def transfer(matrix: str, element: str, shape: tuple[int, int, int], layout: str, space: str) -> Case:
    """From shared memory the stride is padded, from global memory it is implied, and a generic one is immediate."""
    lines, length = extent(matrix, shape)[:: 1 if layout == "row" else -1]
    stride = length if space == ".global" else length + 256 // width(element)
    size, group, stores = lines * stride * width(element) // 8, registers(matrix, element, shape), matrix == "d"
    name = f"wmma.{'store' if stores else 'load'}.{matrix}.sync.aligned.{layout}.m%dn%dk%d{space}.{element}" % shape
    address = "[%tile]" if space == ".shared" else "[%out]" if stores else "[%in]"
    operands = f"{address}, {group}" if stores else f"{group}, {address}"
    drawn = size + stores * group.count * group.bits * 4
    return Case(
        name=name,
        statements=f"{name} {operands}{ {'.global': '', '.shared': ', %stride0', '': f', {stride}'}[space] };",
        draw=lambda trial: same_in_all_threads(32, [stride]) + random_bytes("wmma", drawn),
        given=(Registers("stride", 1), *[group] * stores),
        results=() if stores else (group,),
        shared_bytes=size * (space == ".shared"),
        global_bytes=size * (space != ".shared"),
        writes=(space[1:] or "global") * stores,
    )


def products(element: str, shape: tuple[int, int, int]) -> Iterator[Case]:
    layouts = ["row.col"] if width(element) < 8 else [f"{a}.{b}" for a, b in product(LAYOUTS, LAYOUTS)]
    for d, c, layout in product(accumulators(element), accumulators(element), layouts):
        types = (d, element, element, c)
        fragments = tuple(registers(matrix, type_, shape) for matrix, type_ in zip("dabc", types, strict=True))
        middle, spelled = f"sync.aligned.{layout}.m%dn%dk%d" % shape, ".".join((d, c) if element == "f16" else types)
        if element == "b1":
            names = [f"{operation}.popc.{middle}.{spelled}" for operation in ("and", "xor")]
        elif element == "f64":
            names = [f"{middle}{rounding}.{spelled}" for rounding in ("", ".rz", ".rm", ".rp")]
        else:
            names = [f"{middle}.{spelled}", *[f"{middle}.{spelled}.satfinite"] * (d == "s32")]
        yield from (multiplication(f"wmma.mma.{name}", types, fragments, None) for name in names)


def cases() -> Iterator[Case]:
    transfers = {}
    for element, shapes in SHAPES.items():
        for shape in shapes:
            yield from products(element, shape)
            matrices = [*product("ab", [element]), *product("cd", accumulators(element))]
            for (matrix, type_), layout in product(matrices, LAYOUTS):
                if width(type_) >= 8 or (matrix, layout) in (("a", "row"), ("b", "col")):
                    transfers[matrix, type_, shape, layout] = None
    for index, arguments in enumerate(transfers):
        yield transfer(*arguments, ".shared")
        yield transfer(*arguments, (".global", "", "")[index % 3])


SUITE = suite_of(cases)
