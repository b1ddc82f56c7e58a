"""Tensor copies through seeded random tensor maps, and edits of those maps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from conformance.tensor.case import Case, Choices, Registers, random_bytes, same_in_all_threads, suite_of
from conformance.tensor.elements import THEMES, matrix_bytes
from conformance.tensor.maps import MapRequest

# In the order of CUtensorMapDataType; the last three are f32 flushed to zero, tf32, and tf32 flushed to zero.
ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "f32", "f32")
ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)
REDUCIBLE = {
    "add": (2, 3, 4, 6, 7, 8, 9, 10, 11, 12),
    **dict.fromkeys(("min", "max"), (2, 3, 4, 5, 6, 9)),
    **dict.fromkeys(("inc", "dec"), (2,)),
    **dict.fromkeys(("and", "or", "xor"), (2, 3, 4)),
}
TILE_BYTES = 4096
TENSOR_BYTES = 12 << 10
HINTED_STORE = "bulk_group.L2::cache_hint [%map, {%start0, %start1}], [%at], 0x12F0000000000000"
POLLS = 20_000  # so that a wrong byte count shows in the results, and does not hang the GPU


def row_bytes(request: MapRequest) -> int:
    return 8 << request.interleave if request.interleave else request.box[0] * ELEMENT_BYTES[request.data_type]


def row_count(request: MapRequest) -> int:
    if request.lower_corner:
        return request.box[1]
    counts = [-(-box // step) for box, step in zip(request.box, request.steps, strict=True)]
    return prod(counts) // counts[-2] if request.interleave else prod(counts[1:])


def random_request(choices: Choices, rank: int, data_type: int, im2col: bool, interleave: int) -> MapRequest:
    element = ELEMENT_BYTES[data_type]
    while True:
        swizzle = 1 if interleave == 2 else choices.between(0, 3)
        inner = choices.among(16 << swizzle, 16 << swizzle, 16 * choices.between(1, 1 << swizzle if swizzle else 9))
        sizes = [choices.between(1, 200 // element), *(choices.between(1, 28 // rank - 1) for _ in range(rank - 1))]
        box = [inner // element, *(choices.between(1, 24 // rank) for _ in range(rank - 1))]
        alignment = 32 if interleave == 2 else 16
        if interleave:
            sizes[0], box[0] = choices.between(2, 9), choices.among(2, 4, 8, 16 // element)
        strides = [(sizes[0] * (alignment if interleave else element) // alignment + choices.between(1, 2)) * alignment]
        for size in sizes[1:]:
            strides.append(strides[-1] * size + alignment * choices.between(0, 1))
        steps = tuple(choices.among(1, 1, 1, 2, 3) if axis or interleave else 1 for axis in range(rank))
        fill = choices.between(0, 1) if data_type >= 6 else 0
        request = MapRequest(data_type, tuple(sizes), tuple(strides[:-1]), tuple(box), steps, interleave, swizzle)
        request = request._replace(promotion=choices.between(0, 3), fill=fill)
        if im2col:
            lower, upper = (tuple(choices.between(-2, 1) for _ in range(rank - 2)) for _ in range(2))
            channels = alignment // element if interleave else box[0]
            request = request._replace(box=(channels, choices.between(1, 40)), lower_corner=lower, upper_corner=upper)
        fits = strides[-1] <= TENSOR_BYTES and row_count(request) * max(row_bytes(request), 16 << swizzle) <= TILE_BYTES
        if fits and all(low < high for low, high in window(request)) and request.box[0] * element % 16 == 0:
            return request


def window(request: MapRequest) -> list[tuple[int, int]]:
    """The pixels that an im2col copy walks, for each spatial axis."""
    sizes = request.sizes[0 if request.interleave else 1 :]
    return [
        (low, size + high) for low, high, size in zip(request.lower_corner, request.upper_corner, sizes, strict=False)
    ]


def random_start(choices: Choices, request: MapRequest, loads: bool) -> list[int]:
    start = [choices.among(0, choices.between(-2 * loads, size - 1)) for size in request.sizes]
    if not request.interleave:
        unit = 16 // ELEMENT_BYTES[request.data_type]
        start[0] = start[0] // unit * unit
    for axis, (low, high) in enumerate(window(request), 0 if request.interleave else 1):
        start[axis] = choices.between(low, high - 1)
    return start


def copy(action: str, rank: int, data_type: int, im2col: bool, interleave: int = 0, variant: int = 0) -> Case:
    """`action` is "load", "store", "prefetch" or the operation of a reduction."""
    name = f"{action} {rank}d {'im2col' if im2col else 'tile'} type {data_type} interleave {interleave} #{variant}"
    choices, loads = Choices(name), action in ("load", "prefetch")
    request = random_request(choices, rank, data_type, im2col, interleave)
    if im2col and not loads:
        request = request._replace(lower_corner=(0,) * (rank - 2), upper_corner=(0,) * (rank - 2))
    start, offsets = Registers("start", rank), Registers("offset", max(rank - 2, 1), 16)
    numbers = [
        *random_start(choices, request, loads),
        128 * choices.among(0, choices.between(0, 7)),
        row_count(request) * row_bytes(request),
    ]
    offset_values = [choices.between(0, 2) for _ in range(offsets.count)]
    tensor, tail = f"[%map, {start}]", f", {offsets}" * im2col
    mode = ("im2col" if loads else "im2col_no_offs") if im2col else "tile"
    if action == "load":
        act = (
            "mbarrier.init.shared.b64 [arrival], 1; fence.proxy.async;"
            " mbarrier.arrive.expect_tx.shared.b64 _, [arrival], %bytes0;"
            f" cp.async.bulk.tensor.{rank}d.shared::cluster.global.{mode}.mbarrier::complete_tx::bytes"
            f" [%at], {tensor}, [arrival]{tail}; mov.u32 %trial, 0;"
            " poll: mbarrier.test_wait.parity.shared.b64 %done, [arrival], 0; selp.u32 %arrived0, 1, 0, %done;"
            f" add.u32 %trial, %trial, 1; setp.lt.and.u32 %done, %trial, {POLLS}, !%done; @%done bra poll;"
        )
    elif action == "prefetch":
        act = f"prefetch.tensormap [%map]; cp.async.bulk.prefetch.tensor.{rank}d.L2.global.{mode} {tensor}{tail};"
    else:
        opcode, operation = ("cp", "") if action == "store" else ("cp.reduce", f".{action}")
        act = (
            f"{opcode}.async.bulk.tensor.{rank}d.global.shared::cta{operation}.{mode}.bulk_group {tensor}, [%at];"
            " cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        )
    global_bytes = -(-(request.strides[-1] * request.sizes[-1] if rank > 1 else 256) // 64) * 64 + 64

    def draw(_: int) -> bytes:
        element = ELEMENTS[data_type]
        theme = (2, 12, 4, 3)[variant % 4] if data_type >= 6 else variant % 2
        memories = [matrix_bytes(element, role, element, theme, TENSOR_BYTES + 128) for role in "cb"]
        if data_type >= 6:
            memories[1] = matrix_bytes(element, "c", element, theme + len(THEMES), TENSOR_BYTES + 128)
        registers = same_in_all_threads(32, numbers) + same_in_all_threads(32, offset_values, 16)
        return registers + memories[0][: TILE_BYTES + 1024] + memories[1][:global_bytes]

    return Case(
        name=name,
        statements=".shared .align 8 .b64 arrival; mov.u32 %arrived0, 0; setp.ne.u32 %done, %thread, 0;"
        f" @%done bra idle; cvt.u64.u32 %at, %place0; add.u64 %at, %at, %tile; {act} idle:",
        draw=draw,
        given=(start, Registers("place", 1), Registers("bytes", 1), offsets),
        results=(Registers("arrived", 1),),
        shared_bytes=TILE_BYTES + 1024,
        global_bytes=global_bytes,
        writes="shared" if loads else "global",
        tensor_map=request,
    )


def varied(what: str, case: Case, old: str, new: str) -> Case:
    assert old in case.statements
    return replace(case, name=f"{case.name} with {what}", statements=case.statements.replace(old, new, 1))


def variations() -> Iterator[Case]:
    load, store, columns = copy("load", 2, 6, False), copy("store", 2, 6, False), copy("load", 5, 6, True)
    yield varied("a target in the block", load, "shared::cluster", "shared::cta")
    yield varied("no mode", store, ".tile", "")
    yield varied("a cache policy", store, "bulk_group [%map, {%start0, %start1}], [%at]", HINTED_STORE)
    yield varied(
        "a multicast", varied("a mask", columns, "%offset2};", "%offset2}, 1;"), "bytes ", "bytes.multicast::cluster "
    )
    yield varied("offsets too wide", columns, "cvt.u64.u32", "add.u16 %offset0, %offset0, 32; cvt.u64.u32")
    yield varied("a start far outside", load, "cvt.u64.u32", "mov.u32 %start1, 0x7fffffff; cvt.u64.u32")
    publish = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
    fence = "fence.proxy.tensormap::generic.acquire.gpu [%out], 128;"
    sizes = {"shared_bytes": 128, "global_bytes": 256, "writes": "global"}
    yield Case(publish, f"{publish} [%out], [%tile], 128; {fence}", lambda _: random_bytes("maps", 384), **sizes)


def misuses() -> Iterator[Case]:
    load, store, columns = copy("load", 2, 6, False), copy("store", 2, 6, False), copy("load", 4, 6, True)
    begin = "cvt.u64.u32"
    for case in (load, store):
        yield varied("a start off 16 bytes", case, begin, f"mov.u32 %start0, 4; {begin}")
    yield varied("a negative start", store, begin, f"mov.u32 %start1, -1; {begin}")
    yield varied("a tile off 128 bytes", load, begin, f"add.u32 %place0, %place0, 64; {begin}")
    yield varied("a start before the window", columns, begin, f"mov.u32 %start1, -5; {begin}")
    yield varied("a start after the window", columns, begin, f"mov.u32 %start1, 20; {begin}")
    yield replace(load, name="a 2d load through a 3d map", tensor_map=copy("load", 3, 6, False).tensor_map)
    yield replace(columns, name="an im2col load through a tiled map", tensor_map=copy("load", 4, 6, False).tensor_map)
    scatter = copy("store", 4, 6, True, variant=4)
    yield replace(
        scatter, name="an im2col store with padding", tensor_map=scatter.tensor_map._replace(upper_corner=(1, 1))
    )
    for operation, data_type in (("add", 1), ("add", 5), ("min", 7), ("inc", 3), ("and", 7), ("or", 5), ("xor", 1)):
        yield copy(operation, 2, data_type, False)


def replacement(field: str, space: str, ordinal: int | None, value: int | None) -> Case:
    bits = 64 if field in ("global_address", "global_stride") else 32
    operands = ["[%tile]" if "shared" in space else "[%out]", ordinal, "%new0" if value is None else value]
    opcode = f"tensormap.replace.tile.{field}{space}.b1024.b{bits}"
    statement = f"{opcode} {', '.join(str(operand) for operand in operands if operand is not None)};"
    limit = {"rank": 4, "box_dim": 256, "element_stride": 8, "global_dim": 1 << 31}.get(field, 1 << 36)

    def draw(trial: int) -> bytes:
        new = Choices(f"{field} {trial}").between(1, limit) * (16 if bits == 64 else 1)
        return same_in_all_threads(32, [new], bits) + random_bytes(f"map {trial}", 128)

    return Case(
        name=statement,
        statements=f"setp.ne.u32 %done, %thread, 0; @%done bra idle; {statement} idle:",
        draw=draw,
        given=(Registers("new", 1, bits),),
        trials=4,
        shared_bytes=128 * ("shared" in space),
        global_bytes=128 * ("shared" not in space),
        writes="shared" if "shared" in space else "global",
    )


def replacements() -> Iterator[Case]:
    for field, space in product(("global_address", "rank"), (".global", ".shared::cta", "")):
        yield replacement(field, space, None, None)
    for field, count in (("box_dim", 5), ("global_dim", 5), ("global_stride", 4), ("element_stride", 5)):
        yield from (replacement(field, ".shared::cta", ordinal, None) for ordinal in range(count))
    for field, count in (("elemtype", 13), ("interleave_layout", 3), ("swizzle_mode", 4), ("fill_mode", 2)):
        yield from (replacement(field, ".global", None, value) for value in range(count))


def cases() -> Iterator[Case]:
    for action, rank, data_type in product(("load", "store"), range(1, 6), range(len(ELEMENTS))):
        yield copy(action, rank, data_type, False, variant=rank)
        if rank >= 3:
            yield copy(action, rank, data_type, True, variant=rank)
    for operation, data_types in REDUCIBLE.items():
        for data_type, variant in product(data_types, range(4)):
            yield copy(operation, 2 + variant // 2, data_type, variant == 3, variant=variant)
    yield from (copy("prefetch", 3, 6, im2col) for im2col in (False, True))
    yield from replacements()
    for action, rank, im2col, interleave in product(("load", "store"), (3, 4, 5), (False, True), (1, 2)):
        yield from (copy(action, rank, data_type, im2col, interleave) for data_type in (0, 6, 7))
    yield from variations()
    yield from misuses()


SUITE = suite_of(cases)
