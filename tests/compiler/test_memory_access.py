"""Every fast path must give what a plain loop over the lanes gives."""

import numpy as np
import pytest

from tests.support.kernels import HEADER, kernel_text, run_body, run_module
from warploom.errors import FaultKind, KernelFault, UnsupportedError
from warploom.memory.arena import DeviceMemory

BYTES = 2048
WIDTHS = {
    1: ("u8", "r0"),
    2: ("u16", "r0"),
    4: ("u32", "r0"),
    8: ("v2.u32", "{r0, r1}"),
    16: ("v4.u32", "{r0, r1, r2, r3}"),
}
LANES = np.arange(32)
RANDOM = np.random.default_rng(1)
PATTERNS = [LANES, LANES + 3, 31 - LANES, LANES * 0 + 5, LANES // 16, LANES * 2, RANDOM.permutation(128)[:32]]
PATTERNS += [LANES % 16 + LANES // 16 * 70, LANES % 16 + 112 - LANES // 16 * 112, LANES // 16 * 127]  # by halves
MASKS = [LANES >= 0, LANES > 20, LANES < 11, LANES % 3 == 1]


def access_kernel(space, size, is_store):
    """Copies `memory` into the space, makes one access at each lane's offset, and copies it back."""
    kind, registers = WIDTHS[size]
    declared, _, generic = space.partition(" ")
    suffix = "" if generic else f".{declared}"
    access = f"st{suffix}.{kind} [at], {registers}" if is_store else f"ld{suffix}.{kind} {registers}, [at]"
    return f"""{HEADER} {"" if declared == "local" else f".{declared} .align 16 .b8 buffer[{BYTES}];"}
    .entry k(.param .u64 a, .param .u64 b, .param .u64 c) {{
        {f".local .align 16 .b8 buffer[{BYTES}];" if declared == "local" else ""}
        .reg .b64 memory, offsets, values, base, at, from; .reg .b32 lane, index, word, r<4>; .reg .pred p;
        ld.param.u64 memory, [a]; ld.param.u64 offsets, [b]; ld.param.u64 values, [c];
        mov.u32 lane, %tid.x; mov.u64 base, buffer; {f"cvta.{declared}.u64 base, base;" if generic else ""}
        mad.wide.u32 memory, lane, {BYTES}, memory; mov.u32 index, 0;
    IN: mad.wide.u32 from, index, 1, memory; mad.wide.u32 at, index, 1, base;
        ld.global.u32 word, [from]; st{suffix}.u32 [at], word;
        add.u32 index, index, 4; setp.lt.u32 p, index, {BYTES}; @p bra IN;
        mad.wide.u32 offsets, lane, 4, offsets; ld.global.u32 index, [offsets]; mad.wide.u32 at, index, 1, base;
        mad.wide.u32 values, lane, 16, values; ld.global.v4.u32 {{r0, r1, r2, r3}}, [values];
        setp.ge.s32 p, index, 0; @p {access};
        st.global.v4.u32 [values], {{r0, r1, r2, r3}}; mov.u32 index, 0;
    OUT: mad.wide.u32 from, index, 1, memory; mad.wide.u32 at, index, 1, base;
        ld{suffix}.u32 word, [at]; st.global.u32 [from], word;
        add.u32 index, index, 4; setp.lt.u32 p, index, {BYTES}; @p bra OUT;
    }}"""


@pytest.mark.parametrize("is_store", [False, True], ids=["load", "store"])
@pytest.mark.parametrize("size", WIDTHS)
@pytest.mark.parametrize("space", ["global", "shared", "local", "shared generic", "local generic"])
def test_each_pattern_of_addresses_moves_the_right_bytes(space, size, is_store):
    text = access_kernel(space, size, is_store)
    for pattern in PATTERNS:
        for mask in MASKS:
            memory = np.tile(RANDOM.integers(256, size=BYTES, dtype=np.uint8), (32, 1))
            values = RANDOM.integers(256, size=(32, 16), dtype=np.uint8)
            want_memory, want_values = memory.copy(), values.copy()
            for lane in LANES[mask]:
                place = slice(pattern[lane] * size, (pattern[lane] + 1) * size)
                if is_store:
                    want_memory[lane if space.startswith("local") else slice(None), place] = values[lane, :size]
                else:
                    want_values[lane, :4] = 0
                    want_values[lane, :size] = memory[lane, place]
            run_module(text, memory, np.where(mask, pattern * size, -1).astype(np.int32), values)
            assert np.array_equal(values, want_values)
            assert np.array_equal(memory, want_memory)


def test_a_warp_reads_and_writes_across_a_4_gib_line():
    memory = DeviceMemory()
    start = memory.allocate(1 << 33)
    line = (start | 0xFFFF_FFFF) + 1
    body = "st.global.u32 [at], tid; ld.global.u32 r0, [at+4]; st.global.u32 [at+128], r0;"
    run_module(kernel_text(body), np.uint64(line - 40), memory=memory)
    assert np.frombuffer(memory.view(line - 40, 256), np.uint32).tolist() == [*range(32), *range(1, 32), 0]
    memory.free(start)


def test_one_generic_load_reaches_three_spaces():
    body = """.local .u32 mine; st.local.u32 [mine], tid; st.shared.u32 [ours], 50; st.global.u32 [at], 60;
        cvta.local.u64 d0, mine; cvta.shared.u64 d1, ours; rem.u32 r0, tid, 3;
        setp.eq.u32 p0, r0, 1; @p0 mov.u64 d0, d1; setp.eq.u32 p0, r0, 2; @p0 mov.u64 d0, at;
        ld.u32 r1, [d0]; st.global.u32 [at], r1;"""
    assert run_body(body, ".shared .u32 ours;") == [(lane, 50, 60)[lane % 3] for lane in range(32)]


def test_a_narrow_signed_load_fills_a_wide_register():
    body = "st.global.u8 [out], 254; ld.global.s8 d0, [out]; st.global.u64 [out], d0;"
    assert run_body(body, block=1)[:2] == [2**32 - 2, 2**32 - 1]


@pytest.mark.parametrize(
    "body, kind, words",
    [
        ("st.global.u32 [at+268435456], 1;", FaultKind.ILLEGAL_ADDRESS, "invalid write of 4 bytes, [0-9,]+ bytes past"),
        ("mov.u64 d0, 0; ld.u64 d0, [d0];", FaultKind.ILLEGAL_ADDRESS, "invalid read of 8 bytes, .*null pointer"),
        (
            "setp.eq.u32 p0, tid, 9; @p0 not.b64 at, 3; ld.global.u32 r0, [at];",
            FaultKind.ILLEGAL_ADDRESS,
            r"thread \(9,0,0\)",
        ),
        ("xor.b64 at, at, 0x10000000000; st.global.u32 [at], 1;", FaultKind.ILLEGAL_ADDRESS, "invalid write"),
        *(
            (
                f"setp.eq.u32 p0, tid, {lane}; @p0 add.u64 at, at, 0x100000000; {access};",
                FaultKind.ILLEGAL_ADDRESS,
                "invalid",
            )
            for lane in (5, 16)
            for access in ("ld.global.u32 r0, [at]", "st.global.u32 [at], 1")
        ),
        ("ld.global.u32 r0, [at+2];", FaultKind.MISALIGNED_ADDRESS, "misaligned read of 4 bytes, 2 bytes into"),
        ("ld.global.v4.u32 {r0, r1, r2, r3}, [out+8];", FaultKind.MISALIGNED_ADDRESS, "misaligned read of 16 bytes"),
        ("st.shared.u32 [box+4096], 1;", FaultKind.ILLEGAL_ADDRESS, "offset 4,096 of the block's 4 bytes of shared"),
        ("st.shared.u32 [box+-2048], 1;", FaultKind.ILLEGAL_ADDRESS, "invalid write"),
        ("ld.shared::cluster.u32 r0, [box+16777216];", FaultKind.ILLEGAL_ADDRESS, "invalid read"),
        (".local .u32 v; st.local.u32 [v+128], 1;", FaultKind.ILLEGAL_ADDRESS, "local address 0x80"),
        (".local .u32 v; cvta.local.u64 d0, v; atom.add.u32 r0, [d0], 1;", FaultKind.INVALID_ADDRESS_SPACE, "atomic"),
        ("atom.global.add.u32 r0, [8], 1;", FaultKind.ILLEGAL_ADDRESS, "invalid atomic update"),
        ("trap;", FaultKind.TRAP, r"trap\n  in k at line 8 of the PTX in test.ptx, block \(0,0,0\)"),
    ],
)
def test_a_bad_access_faults_and_is_explained(body, kind, words):
    with pytest.raises(KernelFault, match=words) as raised:
        run_body(body, ".shared .u32 box;")
    assert raised.value.kind is kind


def test_a_kernel_cannot_reach_the_simulators_own_memory():
    victim = np.zeros(32, np.uint32)
    with pytest.raises(KernelFault, match="not device memory"):
        run_body(f"st.u32 [{victim.ctypes.data}], 1;")
    assert not victim.any()


def test_a_lane_that_is_guarded_off_may_hold_a_wild_address():
    body = "setp.ge.u32 p0, tid, 4; @p0 mov.u64 at, 1; @!p0 st.global.u32 [at], 7;"
    assert run_body(body) == [7] * 4 + [0] * 28


@pytest.mark.parametrize(
    "body, words",
    [
        ("frobnicate.b32 r0, r1;", "unknown instruction frobnicate.b32"),
        ("add.wrongly.u32 r0, r1, r2;", "unknown instruction add.wrongly.u32"),
        ("add.u32 r0, r1;", "add.u32 does not take 2 operands"),
        ("add.u32 5, r0, r1;", "5 cannot hold a result"),
        ("mov.u32 r0, %nonsense;", "unknown register %nonsense"),
        ("ld.global.v2.u32 r0, [at];", "gives 2 values, not 1"),
    ],
)
def test_an_instruction_that_cannot_run_names_itself_its_kernel_and_its_line(body, words):
    with pytest.raises(UnsupportedError, match=f"{words}\n  in k at line 8 of the PTX"):
        run_body(body)
