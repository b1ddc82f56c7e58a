"""Loads and stores in every space, with every qualifier, and the instructions that only order or hint at them."""

from collections.abc import Iterator
from itertools import product

from conformance.instructions.atomic import vector
from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of

CASES = 1024
# Each leaves in %at the address of 16 bytes, and is listed under the qualifier that reaches them.
LOCAL = ".local .align 16 .b8 cell[16]; mov.u64 %at, cell"
PLACES = {
    ".global": "mov.u64 %at, %global",
    ".shared": "mov.u64 %at, %shared",
    ".shared::cta": "mov.u64 %at, %shared",
    ".shared::cluster": "mov.u64 %at, %shared",
    ".local": LOCAL,
}
GENERIC = ("cvta.global.u64 %at, %global", "cvta.shared.u64 %at, %shared", f"{LOCAL}; cvta.local.u64 %at, %at")
INPUT = "mov.b32 %d2:b32, %a:b32; ld.param.u64 %at, [inputs]; mad.wide.u32 %at, %case, 4, %at"
TYPES = ("b8", "u8", "s8", "b16", "u16", "s16", "b32", "u32", "s32", "f32", "b64", "u64", "s64", "f64")
SCOPE = "<.cta,.cluster,.gpu,.sys>"
EVICTION = ".L1::evict_normal,.L1::evict_unchanged,.L1::evict_first,.L1::evict_last,.L1::no_allocate"
POLICY = "createpolicy.fractional.L2::evict_last.b64 %base, 0.5"


def accesses() -> Iterator[str]:
    for space, before in (*PLACES.items(), *(("", before) for before in GENERIC)):
        fill = f"{before}; st{space}.v2.b64 [%at], {vector('a', 'b64', 2)}"
        for type in TYPES:
            yield f"{fill}; ld{space}.{type} %d:<b16,b32,b64>, [%at+8]"
            yield f"{fill}; st{space}.{type} [%at+8], %b:<b16,b32,b64>; ld{space}.b64 %d:b64, [%at+8]"
        for (type, held), count in product((("s8", "b16"), ("u16", "b16"), ("s16", "b32"), ("f32", "b32")), (2, 4)):
            given, loaded = vector("b", held, count), vector("d", held, count)
            yield f"{fill}; ld{space}.v{count}.{type} {loaded}, [%at]"
            yield f"{fill}; st{space}.v{count}.{type} [%at], {given}; ld{space}.v2.b64 {vector('d', 'b64', 2)}, [%at]"
        whole = f".reg .b128 both; ld{space}.b128 both, [%at]; st{space}.b128 [%at], both"
        yield f"{fill}; {whole}; mov.b128 {vector('d', 'b64', 2)}, both"


def qualifiers() -> Iterator[str]:
    for space in (".global", ".shared"):
        store, load = f"st{space}.b32 [%{space[1:]}], %a:b32", f"ld{space}.b32 %d:b32, [%{space[1:]}]"
        for strength in ("<.weak,.volatile,.mmio.relaxed.sys>", f"<.relaxed,.acquire,.release>{SCOPE}"):
            yield f"{store}; ld{strength}{load[2:]}"
            yield f"st{strength}{store[2:]}; {load}"
        order = f"<.relaxed,.acquire,.release,.acq_rel>{SCOPE}{space}.add.u32"
        yield f"{store}; atom{order} %d2:b32, [%{space[1:]}], %b:b32; {load}"
        yield f"{store}; red{order} [%{space[1:]}], %b:b32; {load}"
    read = "ld.global.b32 %d:b32, [%global]"
    yield f"{INPUT}; ld.global<,.ca,.cg,.cs,.lu,.cv><,.nc><,.L2::64B,.L2::128B,.L2::256B>.b32 %d:b32, [%at]"
    yield f"{INPUT}; ld.global<,.nc><{EVICTION}>.b32 %d:b32, [%at]"
    yield f"{INPUT}; {POLICY}; ld.global<,.nc>.L2::cache_hint.b32 %d:b32, [%at], %base"
    yield "mov.b32 %d2:b32, %a:b32; ld.param.u64 %at, [inputs]; ldu<,.global>.b32 %d:b32, [%at+256]"
    yield f"st.global<.wb,.cg,.cs,.wt,{EVICTION}>.b32 [%global], %a:b32; {read}"
    yield f"{POLICY}; st.global.L2::cache_hint.b32 [%global], %a:b32, %base; {read}"
    yield f"{POLICY}; st.global.b32 [%global], 1; red.global.add.L2::cache_hint.u32 [%global], %a:b32, %base; {read}"
    for between in (
        "membar<.cta,.gl,.sys,.proxy.alias>",
        f"fence<,.sc,.acq_rel,.acquire,.release>{SCOPE}",
        "fence.proxy<.alias,.async,.async.global,.async.shared::cta,.async.shared::cluster>",
        f"fence.proxy.tensormap::generic.release{SCOPE}",
        "fence.mbarrier_init.release.cluster",
        "fence<.acquire.sync_restrict::shared::cluster,.release.sync_restrict::shared::cta>.cluster",
        "fence.proxy.async::generic<.acquire.sync_restrict::shared::cluster,.release.sync_restrict::shared::cta>.cluster",
        "prefetch<,.global><.L1,.L2,.L2::evict_last,.L2::evict_normal> [%global]",
        "prefetchu.L1 [%global]",
        "and.b64 %at, %global, -128; applypriority<,.global>.L2::evict_normal [%at], 128",
        "createpolicy.fractional<.L2::evict_normal,.L2::evict_first,.L2::evict_unchanged><,.L2::evict_first>.b64 %at",
        "createpolicy.range<,.global>.L2::evict_last<,.L2::evict_unchanged>.b64 %at, [%global], 16, 16",
        "createpolicy.cvt.L2.b64 %at, %global",
        "nanosleep.u32 10",
        "pmevent<,.mask> 1",
        "griddepcontrol<.launch_dependents,.wait>",
    ):
        yield f"st.global.b32 [%global], %a:b32; {between}; {read}"


def addresses() -> Iterator[str]:
    spaces = "<.global,.shared,.shared::cta,.shared::cluster,.local,.const,.param,.param::entry>"
    for before in GENERIC:
        yield f"{before}; isspacep{spaces} %d:pred, %at"
    for space, before in PLACES.items():
        round_trip = f"cvta{space}.u64 %base, %at; cvta.to{space}.u64 %base, %base"
        yield f"{before}; {round_trip}; st{space}.b32 [%base], %a:b32; ld{space}.b32 %d:b32, [%at]"
    mapped = "mapa.shared::cluster.u64 %at, %shared, 0; ld.shared::cluster.b32 %d:b32, [%at]"
    yield f"st.shared.b32 [%shared], %a:b32; {mapped}"
    yield "getctarank.shared::cluster.u64 %d:u32, %shared"
    on_stack = "alloca.u64 %at, 16; st.local.b32 [%at], %a:b32; ld.local.b32 %d:b32, [%at]"
    yield f"stacksave.u64 %base; {on_stack}; stackrestore.u64 %base"


def forms() -> Iterator[Form]:
    for pattern in (*accesses(), *qualifiers(), *addresses()):
        yield from expand(pattern, CASES)


SUITE = suite_of(forms)
