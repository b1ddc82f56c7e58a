"""mbarrier, and the copies and reductions that run beside a thread. Each thread has a barrier of its own."""

from collections.abc import Iterator

from conformance.instructions.atomic import vector
from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of
from conformance.values import KINDS

CASES = 1024
BARRIER = (
    ".shared .align 8 .b64 barriers[128]; .reg .b64 barrier, state; .reg .pred done; "
    "mov.u64 barrier, barriers; mad.wide.u32 barrier, %thread, 8, barrier"
)
START = f"{BARRIER}; and.b32 %a:lane, %a, 3; add.u32 %a, %a, 2; mbarrier.init.shared.b64 [barrier], %a"
# A barrier is opaque, so its state is read by counting the arrivals that this phase and the next one still need.
ARRIVALS_LEFT = "; ".join(
    f"mov.u32 %dp{phase}:u32, 0; TEST{phase}: mbarrier.test_wait.parity.shared.b64 done, [barrier], {phase}; "
    f"@done bra DONE{phase}; mbarrier.arrive.shared.b64 _, [barrier]; add.u32 %dp{phase}, %dp{phase}, 1; "
    f"bra TEST{phase}; DONE{phase}: mov.u32 %flag, 0"
    for phase in range(2)
)
BYTES_LEFT = (
    "mbarrier.test_wait.parity.shared.b64 %d:pred, [barrier], 0; mbarrier.complete_tx.shared.b64 [barrier], 16; "
    "mbarrier.test_wait.parity.shared.b64 %d2:pred, [barrier], 0; mbarrier.complete_tx.shared.b64 [barrier], 32"
)
WAIT = "AGAIN: mbarrier.try_wait.parity.shared.b64 done, [barrier], 0; @!done bra AGAIN"
WORDS, RESULT = vector("b", "b64", 2), vector("dm", "b64", 2)
TO_SHARED = f"st.global.v2.b64 [%global], {WORDS}; st.shared.v2.b64 [%shared], {{-1, -1}}; fence.sc.gpu"
FROM_SHARED = f"ld.shared.v2.b64 {RESULT}, [%shared]"
BULK_WAIT = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0"


def barriers() -> Iterator[str]:
    arrive = "mbarrier<.arrive,.arrive_drop>"
    for action in (
        f"{arrive}<,.release.cta,.relaxed.cta,.release.cluster><.shared,.shared::cta>.b64 <state,_>, [barrier]",
        f"cvta.shared.u64 %at, barrier; {arrive}.b64 state, [%at]",
        "mbarrier.arrive.shared.b64 state, [barrier], %a",
        f"{arrive}.shared::cluster.b64 _, [barrier]",
        f"{arrive}.expect_tx.shared.b64 state, [barrier], 48; {BYTES_LEFT}",
        "mbarrier.expect_tx<,.relaxed.cta>.shared.b64 [barrier], 48; mbarrier.arrive.shared.b64 _, [barrier], 2; "
        f"{BYTES_LEFT}",
        "mbarrier.arrive.shared.b64 state, [barrier], 2; "
        "mbarrier<.test_wait,.try_wait><,.acquire.cta,.relaxed.cluster>.shared.b64 %d3:pred, [barrier], state",
        "mbarrier.try_wait.parity.shared.b64 %d3:pred, [barrier], <0,1>, 10",
        f"add.u32 %a, %a, 4; mbarrier.inval.shared.b64 [barrier]; mbarrier.init.shared.b64 [barrier], %a; "
        f"{arrive}.noComplete.shared.b64 state, [barrier], 2; mbarrier.pending_count.b64 %d3:u32, state",
    ):
        yield f"{START}; {action}; {ARRIVALS_LEFT}"


def copies() -> Iterator[str]:
    copy = "cp.async<.ca,.cg><.shared,.shared::cta>.global"
    for action in (
        f"{copy}<,.L2::64B,.L2::128B,.L2::256B> [%shared], [%global], <4,8,16>; cp.async.wait_all",
        f"{copy} [%shared], [%global], <4,8,16>, %c:pred; cp.async.commit_group; cp.async.wait_group 0",
        f"rem.u32 %c:lane, %c, 17; {copy} [%shared], [%global], 16, %c; cp.async.wait_all",
        f"{BARRIER}; mbarrier.init.shared.b64 [barrier], 1; cp.async.ca.shared.global [%shared], [%global], 16; "
        f"cp.async.mbarrier.arrive.noinc.shared.b64 [barrier]; {WAIT}",
        f"{BARRIER}; mbarrier.init.shared.b64 [barrier], 1; cp.async.ca.shared.global [%shared], [%global], 16; "
        f"cp.async.mbarrier.arrive.shared.b64 [barrier]; mbarrier.arrive.shared.b64 _, [barrier]; {WAIT}",
        f"{BARRIER}; mbarrier.init.shared.b64 [barrier], 1; mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16; "
        "fence.proxy.async; cp.async.bulk.prefetch.L2.global [%global], 16; "
        "cp.async.bulk<.shared::cta,.shared::cluster>.global.mbarrier::complete_tx::bytes "
        f"[%shared], [%global], 16, [barrier]; {WAIT}",
    ):
        yield f"{TO_SHARED}; {action}; {FROM_SHARED}"
    yield (
        f"st.shared.v2.b64 [%shared], {WORDS}; fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group "
        f"[%global], [%shared], 16; {BULK_WAIT}; ld.volatile.global.v2.b64 {RESULT}, [%global]"
    )


def reductions() -> Iterator[str]:
    for type in ("b32", "b64", "u32", "s32", "u64", "s64", "f16", "bf16", "f32", "f64"):
        access = f"b{KINDS[type].bits}"
        yield (
            f"st.global.{access} [%global], %a:{type}; st.shared.{access} [%shared], %b:{type}; fence.sc.gpu; "
            "fence.proxy.async; cp.reduce.async.bulk.global.shared::cta.bulk_group"
            f"<.add,.min,.max,.inc,.dec,.and,.or,.xor><,.noftz>.{type} [%global], [%shared], 16; {BULK_WAIT}; "
            f"ld.volatile.global.{access} %d:{type}, [%global]"
        )


def forms() -> Iterator[Form]:
    for pattern in (*barriers(), *copies()):
        yield from expand(pattern, CASES)
    for pattern in reductions():
        yield from expand(pattern, 4096)


SUITE = suite_of(forms)
