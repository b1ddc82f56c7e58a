"""What `compiler.lowering.calls` builds PTX's calls from, and the services that the driver gives a kernel."""

from warploom.isa.definitions import instruction, pseudo_instruction
from warploom.isa.lanes.types import Type
from warploom.isa.lanes.values import Lanes
from warploom.isa.program.device_runtime import ARGUMENT_WORDS
from warploom.isa.semantics.memory import element_count
from warploom.isa.semantics.movement import MOVABLE
from warploom.isa.state.misuse import Misuse
from warploom.isa.state.records import Service
from warploom.isa.traits import Trait
from warploom.isa.warp.address import Address
from warploom.isa.warp.context import WarpContext

pseudo_instruction("call", Trait.CALL)
pseudo_instruction("ret", Trait.RETURN)
pseudo_instruction("alloca", Trait.STACK_ALLOCATE)
pseudo_instruction("stacksave", Trait.STACK_SAVE)
pseudo_instruction("stackrestore", Trait.STACK_RESTORE)


@instruction("ld.frame.vector?.type d:type[] <- [a:local]", Trait.LOAD, Trait.FRAME, vector="v2 v4", type=MOVABLE)
def load_from_frame(a: Address, type: Type, vector: str | None) -> list[Lanes]:
    """Hardware passes arguments in registers, so this is not an access that a timed run sees."""
    return a.load(type, element_count(vector))


@instruction("st.frame.vector?.type <- [a:local], b:type[]", Trait.STORE, Trait.FRAME, vector="v2 v4", type=MOVABLE)
def store_to_frame(a: Address, b: list[Lanes]) -> None:
    a.store(b)


@instruction("push d:u32 <- top:u32, size:u32, alignment:u32, floor:u32")
def grow_stack(warp: WarpContext, top: Lanes, size: Lanes, alignment: Lanes, floor: Lanes) -> Lanes:
    lower = top - size & -alignment
    overflowing = warp.where((size > top) | (lower < floor))
    warp.refuse(Misuse.STACK_OVERFLOW, overflowing)
    return lower


@instruction("service.vprintf d:s32 <- format:u64, arguments:u64", Trait.PRINTF, access="service")
def print_formatted(warp: WarpContext, format: Lanes, arguments: Lanes) -> Lanes:
    return warp.call_service(Service.PRINTF, [format, arguments])


@instruction("service.malloc d:u64 <- size:u64", Trait.MALLOC, access="service")
def allocate(warp: WarpContext, size: Lanes) -> Lanes:
    return warp.call_service(Service.MALLOC, [size])


@instruction("service.free <- address:u64", Trait.FREE, access="service")
def free(warp: WarpContext, address: Lanes) -> None:
    warp.call_service(Service.FREE, [address])


@instruction("service.assertfail <- message:u64, file:u64, line:u32, function:u64", access="service")
def fail_assertion(warp: WarpContext, message: Lanes, file: Lanes, line: Lanes, function: Lanes) -> None:
    warp.call_service(Service.ASSERT, [message, file, line, function])


@instruction("service.runtime d:u64 <- call:u32, words:u32[]", access="service")
def call_device_runtime(warp: WarpContext, call: Lanes, words: list[Lanes]) -> Lanes:
    unused = [call] * (ARGUMENT_WORDS - len(words))  # the host always reads that many
    return warp.call_service(Service.DEVICE_RUNTIME, [call, *words, *unused])
