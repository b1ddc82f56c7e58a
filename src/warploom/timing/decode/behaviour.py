"""Says how the timing model treats an operation: the fields of its `TimedOp` that do not depend on its neighbours."""

from typing import TypeAlias

from warploom.engine.operations import Access, Operation
from warploom.gpus import Gpu
from warploom.handlers.forms import Shape
from warploom.handlers.handler import leaves
from warploom.program.operands import RegisterFile
from warploom.timing.decode.costs import cost_of, factor_passes, is_product
from warploom.timing.decode.ops import BankUsage, OpFlags, OpKind, Pipe, SleepOperand, Space

Fields: TypeAlias = dict[str, int]

COPY_QUEUE, BULK_QUEUE, PRODUCT_QUEUE = range(3)
_SPACES = {
    "global": Space.GLOBAL,
    "shared": Space.SHARED,
    "cluster": Space.SHARED,
    "local": Space.LOCAL,
    "const": Space.CONSTANT,
    "param": Space.CONSTANT,
    "generic": Space.GENERIC,
}
_EFFECTS = {
    "load": OpFlags.READS,
    "store": OpFlags.WRITES,
    "atomic": OpFlags.READS | OpFlags.WRITES,
    "service": OpFlags.READS | OpFlags.WRITES | OpFlags.CALLS_HOST,
}
_FLOATS = frozenset(("f16", "f16x2", "bf16", "bf16x2", "f32", "f64"))
_TEXTURE_PASSES = 8  # four lanes a cycle
_MATCH_PASSES = 2  # for each distinct value
_MATRIX_ROW_BYTES = 16


def _group_queue(operation: Operation) -> int:
    instruction = operation.instruction
    return (
        PRODUCT_QUEUE
        if instruction.opcode == "wgmma"
        else BULK_QUEUE
        if "bulk" in instruction.modifiers
        else COPY_QUEUE
    )


def _is_past_l1(words: tuple[str, ...]) -> bool:
    is_strong = "relaxed" in words or "acquire" in words
    return (is_strong and "cta" not in words) or not {"volatile", "cg", "cv", "mmio"}.isdisjoint(words)


def _bank_usage(operation: Operation, access: Access) -> Fields:
    instruction = operation.instruction
    opcode, words = instruction.opcode, instruction.modifiers
    if opcode in ("ldmatrix", "stmatrix"):  # eight lanes give the rows of each matrix
        count = next(int(word[1]) for word in words if word in ("x1", "x2", "x4"))
        return {"usage": BankUsage.SHARED_STORE, "width": _MATRIX_ROW_BYTES, "addressing_lanes": 8 * count}
    if opcode == "wmma":
        return {"usage": BankUsage.SHARED_LOAD, "repeats": max(len(operation.reads), len(operation.writes)) // 2 + 1}
    counts_lanes = instruction.schedule is not None and "POPC" in instruction.schedule.mnemonic
    if "spin" in words:  # one lane of each address has its turn, and the others fail at once
        return {"usage": BankUsage.SHARED_LOAD, "repeats": 2}
    if access.kind == "atomic" and opcode != "mbarrier" and not counts_lanes:
        return {"usage": BankUsage.SHARED_ATOMIC, "repeats": 2 if "cas" in words else 1}
    return {"usage": BankUsage.SHARED_LOAD if access.kind == "load" else BankUsage.SHARED_STORE}


def _moves_rows(operation: Operation, access: Access) -> bool:
    opcode, shapes = operation.instruction.opcode, operation.form.shapes
    data = shapes[opcode == "st"] if opcode in ("ld", "st") else None
    parts = leaves(data) if data else []
    are_rows = all(part.kind is RegisterFile.DATA and part.type.bits == 32 for part in parts)
    return are_rows and 4 * len(parts) == access.lane_bytes and all(each.bits == 32 for each in operation.writes)


def _service_cost(gpu: Gpu, service: str) -> Fields:
    driver = gpu.driver
    lane_cycles = {"malloc": driver.malloc_lane_cycles, "free": driver.free_lane_cycles}.get(service, 0)
    return {"latency": driver.printf_cycles if service == "vprintf" else driver.call_cycles, "lane_cycles": lane_cycles}


def _memory(gpu: Gpu, operation: Operation, access: Access) -> Fields:
    opcode, words = operation.instruction.opcode, operation.instruction.modifiers
    space = Space.OPAQUE if "bulk" in words or opcode == "tensormap" else _SPACES.get(access.space, Space.OPAQUE)
    space = Space.CONSTANT if access.space.startswith("bank") else space
    flags = _EFFECTS[access.kind] | (OpFlags.ANSWERED if operation.writes or opcode == "atom" else 0)
    flags |= OpFlags.PAST_L1 * _is_past_l1(words) | OpFlags.FLOAT * (not _FLOATS.isdisjoint(words))
    flags |= OpFlags.DOUBLE * ("f64" in words)
    flags |= OpFlags.ACQUIRES * (not {"acquire", "acq_rel"}.isdisjoint(words) and "cta" not in words)
    fields = {"kind": OpKind.MEMORY, "pipe": Pipe.LOAD_STORE, "interval": 1, "slots": 1, "repeats": 1, "space": space}
    fields |= {"width": access.lane_bytes, "request_bytes": access.request_bytes, "addressing_lanes": 32}
    if opcode == "mbarrier" and not {"try_wait", "test_wait"}.isdisjoint(words):
        flags |= OpFlags.WAITS_ON_BARRIER
    elif opcode == "cp" and "mbarrier" in words:
        flags |= OpFlags.SIGNALS_BARRIER
        fields["queue"] = COPY_QUEUE
    elif opcode == "cp":
        flags |= OpFlags.ASYNC | OpFlags.BLOCKS_IF_DEFERRED
        fields["queue"] = _group_queue(operation)
    if space is Space.CONSTANT:
        fields |= {"pipe": Pipe.CONSTANT, "interval": gpu.constant_cache.interval_cycles}
        fields["latency"] = gpu.constant_cache.latency_cycles
        if operation.writes and operation.writes[0].file is RegisterFile.UNIFORM:
            fields |= {"pipe": Pipe.UNIFORM, "interval": gpu.pipes.uniform.interval_cycles}
    elif access.kind == "service":
        fields |= _service_cost(gpu, words[0])
    elif "bulk" in words:
        flags |= OpFlags.PAST_L1 | OpFlags.MULTICAST * ("multicast::cluster" in words)
        fields["latency"] = gpu.load_store.bulk_latency_cycles
    elif space is Space.OPAQUE:
        fields |= {"latency": gpu.load_store.texture_latency_cycles, "repeats": _TEXTURE_PASSES}
        flags |= OpFlags.INCOHERENT * (not opcode.startswith("su"))
    else:
        fields |= _bank_usage(operation, access)
        flags |= OpFlags.MOVES_ROWS * _moves_rows(operation, access)
    return fields | {"flags": flags}


def _sources(operation: Operation) -> list[Shape]:
    pairs = zip(operation.form.definition.operands, operation.form.shapes, strict=True)
    return [leaf for rule, shape in pairs if shape and not rule.is_result for leaf in leaves(shape)]


def must_be_on_time(operation: Operation) -> bool:
    """Whether executing it ahead of its issue would show, to another warp or on a clock."""
    if operation.access or operation.instruction.opcode in ("bar", "barrier", "nanosleep", "wgmma", "match"):
        return True
    return any(
        leaf.kind == "special" and leaf.detail.startswith(("%clock", "%globaltimer")) for leaf in _sources(operation)
    )


def _ordering(gpu: Gpu, operation: Operation) -> Fields:
    instruction = operation.instruction
    opcode, words = instruction.opcode, instruction.modifiers
    if opcode in ("membar", "fence") and not {"gl", "gpu", "sys"}.isdisjoint(words) and "proxy" not in words:
        acquires = OpFlags.ACQUIRES * (instruction.schedule is None)  # machine code has an instruction for that
        return {"kind": OpKind.FENCE, "latency": gpu.control.fence_cycles, "flags": acquires}
    if instruction.schedule and instruction.schedule.mnemonic == "CCTL.IVALL":
        return {"kind": OpKind.OTHER, "flags": OpFlags.ACQUIRES}
    if opcode == "barrier" and "cluster" in words and "wait" in words:
        return {"kind": OpKind.CLUSTER_WAIT, "latency": gpu.control.cluster_barrier_cycles}
    if opcode == "barrier" and "cluster" in words and not instruction.schedule and "relaxed" not in words:
        return {"kind": OpKind.FENCE, "latency": gpu.control.fence_cycles}  # machine code has the fence apart
    if "commit_group" in words:
        return {"kind": OpKind.OTHER, "flags": OpFlags.COMMITS, "queue": _group_queue(operation)}
    if "wait_group" in words or "wait_all" in words:
        fields = {"kind": OpKind.WAIT_FOR_GROUPS, "queue": _group_queue(operation)}
        return fields | ({"flags": OpFlags.COMMITS, "width": -1} if "wait_all" in words else {})
    if opcode == "nanosleep":
        places = {RegisterFile.DATA: SleepOperand.ROW, RegisterFile.UNIFORM: SleepOperand.UNIFORM}
        kind = _sources(operation)[0].kind
        return {
            "kind": OpKind.SLEEP,
            "usage": places[kind] if isinstance(kind, RegisterFile) else SleepOperand.IMMEDIATE,
        }
    return {}


def behaviour_of(gpu: Gpu, operation: Operation) -> Fields:
    """The same for all operations with one form and mnemonic."""
    if access := operation.access:
        return _memory(gpu, operation, access)
    instruction, load_store = operation.instruction, gpu.load_store
    queued = {"kind": OpKind.SHUFFLE, "pipe": Pipe.LOAD_STORE, "interval": 1, "slots": 1}
    match instruction.opcode:
        case "shfl" | "movmatrix":
            return queued | {"repeats": 1, "latency": load_store.shuffle_latency_cycles}
        case "match":
            counts_values = "any" in instruction.modifiers and bool(operation.writes)
            queued["kind"] = OpKind.MATCH if counts_values else OpKind.SHUFFLE
            return queued | {"repeats": _MATCH_PASSES, "latency": load_store.shuffle_latency_cycles + _MATCH_PASSES}
    copies = instruction.opcode == "mov" and all(leaf.kind != "special" for leaf in _sources(operation))
    fields: Fields = cost_of(gpu, instruction, copies)._asdict()
    if instruction.opcode == "wgmma" and is_product(instruction):
        return fields | {"kind": OpKind.ASYNC_PRODUCT, "queue": PRODUCT_QUEUE, "repeats": factor_passes(instruction)}
    if fields["pipe"] == Pipe.CONSTANT:
        return fields | {"kind": OpKind.CONSTANT_LOAD}
    return fields | _ordering(gpu, operation)
