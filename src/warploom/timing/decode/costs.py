"""Which pipe an instruction takes, for how long, and when its result is ready."""

import re
from typing import NamedTuple

from warploom.gpus import Gpu
from warploom.program.instruction import Instruction
from warploom.program.operands import Vector
from warploom.timing.decode.ops import Pipe


class Cost(NamedTuple):
    pipe: Pipe
    interval: int
    latency: int
    slots: int = 1  # how many machine instructions it stands for


FREE = Cost(Pipe.NONE, 0, 0, 0)


def _by_word(table: dict[Pipe, str]) -> dict[str, Pipe]:
    return {word: pipe for pipe, words in table.items() for word in words.split()}


# The rest of the machine's instructions that compute are the ALU's, or the uniform datapath's if they start with U.
_MACHINE_PIPES = _by_word(
    {
        Pipe.FP32: "FADD FMUL FFMA VIADD",
        Pipe.IMAD: "IMAD IMUL IDP",
        Pipe.FP16: "HADD2 HMUL2 HFMA2 HSETP2 HSET2 HMNMX2",
        Pipe.FP64: "DADD DMUL DFMA DSETP",
        Pipe.SPECIAL: "MUFU F2I I2F F2F FRND POPC FLO BREV FCHK",
        Pipe.UNIFORM: "R2UR VOTEU",
        Pipe.REDUCE: "REDUX",
        Pipe.SPECIAL_REGISTER: "S2R S2UR",
        Pipe.NONE: "NOP BRA BRX BRXU CALL RET EXIT BSSY BSYNC BREAK BMOV YIELD WARPSYNC ENDCOLLECTIVE BAR DEPBAR "
        "LDGDEPBAR ERRBAR CGAERRBAR CCTL MEMBAR FENCE NANOSLEEP WARPGROUP ELECT",
    }
)
_PTX_PIPES = _by_word(
    {
        Pipe.SPECIAL: "rcp rsqrt sqrt ex2 lg2 sin cos tanh popc clz bfind brev",
        Pipe.IMAD: "dp2a dp4a mul24 mad24",
        Pipe.REDUCE: "redux",
        Pipe.NONE: "bra jump exit bar barrier nop yield membar fence nanosleep",
    }
)
_PTX_ARITHMETIC = frozenset(("add", "sub", "mul", "mad", "fma", "neg", "abs"))
_FLOAT_PIPES = _by_word({Pipe.FP32: "f32", Pipe.FP64: "f64", Pipe.FP16: "f16 f16x2 bf16 bf16x2"})
_WIDE_INTEGERS = frozenset(("s64", "u64", "b64"))
# ptxas makes routines of these: the machine instructions of their fast paths, and the longest dependent chain.
_ROUTINES = {"f32": (10, 9), "f64": (20, 13), "s64": (70, 45), "u64": (60, 40)}
_INTEGER_DIVISION = (18, 27)
_FACTOR_BITS = {"tf32": 32, "f16": 16, "bf16": 16, "s4": 4, "u4": 4, "b1": 1}
_FACTOR_BITS |= dict.fromkeys(("s8", "u8", "e4m3", "e5m2"), 8)
_WARPGROUP_WARPS = 4
_FACTOR_ROWS_A_PASS = 4  # of 32 bytes


def _on_pipe(gpu: Gpu, pipe: Pipe, turns: int = 1) -> Cost:
    if pipe is Pipe.NONE:
        return Cost(pipe, 0, 1)
    timing = getattr(gpu.pipes, pipe.name.lower())
    return Cost(pipe, timing.interval_cycles * turns, timing.latency_cycles + timing.interval_cycles * (turns - 1))


def _shape(instruction: Instruction) -> tuple[int, int, int, bool]:
    """A product's m, n and k, and whether it is sparse."""
    words = instruction.modifiers
    shape = next(found for word in words if (found := re.fullmatch(r"m(\d+)n(\d+)k(\d+)", word)))
    return int(shape[1]), int(shape[2]), int(shape[3]), any(word.startswith("sp") for word in words)


def _shared_left_rows(instruction: Instruction) -> int:
    return 0 if isinstance(instruction.operands[1], Vector) else _shape(instruction)[0]


def factor_passes(instruction: Instruction) -> int:
    """One warp's share of the passes over shared memory that a wgmma takes."""
    _, columns, _, sparse = _shape(instruction)
    return -(-(_shared_left_rows(instruction) + (columns << sparse)) // (_FACTOR_ROWS_A_PASS * _WARPGROUP_WARPS))


def _product(gpu: Gpu, instruction: Instruction) -> Cost:
    words, tensor, (rows, columns, depth, sparse) = instruction.modifiers, gpu.tensor, _shape(instruction)
    macs = rows * columns * depth >> sparse
    if "f64" in words:
        busy = macs / tensor.fp64_macs_per_cycle
    else:
        bits = min((_FACTOR_BITS[word] for word in words if word in _FACTOR_BITS), default=16)
        busy = macs * bits / 16 / tensor.macs_per_cycle
    if instruction.opcode == "wgmma":
        busy = max(busy / _WARPGROUP_WARPS, tensor.wgmma_interval_cycles)
        latency = tensor.wgmma_latency_cycles + _shared_left_rows(instruction) // (2 * _FACTOR_ROWS_A_PASS)
    else:
        busy, latency = busy + ("f64" not in words) * tensor.mma_overhead_cycles, tensor.latency_cycles
    interval = min(max(1, round(busy)), 0xFFFF)
    return Cost(Pipe.TENSOR, interval, interval + latency)


def is_product(instruction: Instruction) -> bool:
    return instruction.opcode == "mma" or not {"mma", "mma_async"}.isdisjoint(instruction.modifiers)


def _machine_cost(gpu: Gpu, mnemonic: str) -> Cost:
    opcode, *words = mnemonic.split(".")
    if opcode == "LDC":
        return Cost(Pipe.CONSTANT, gpu.constant_cache.interval_cycles, gpu.constant_cache.latency_cycles)
    if opcode == "B2R":  # it asks the barrier unit, and so goes there and back
        return _on_pipe(gpu, Pipe.SPECIAL_REGISTER)._replace(latency=2 * gpu.pipes.special_register.latency_cycles)
    pipe = _MACHINE_PIPES.get(opcode, Pipe.UNIFORM if opcode.startswith("U") else Pipe.ALU)
    is_long = (opcode == "IMAD" and ("WIDE" in words or "HI" in words)) or (pipe is Pipe.FP16 and "MMA" not in words)
    return _on_pipe(gpu, pipe, 1 + is_long)


def _ptx_cost(gpu: Gpu, instruction: Instruction, copies: bool) -> Cost:
    opcode, words = instruction.opcode, instruction.modifiers
    type = words[-1] if words else ""
    if copies or opcode == "cvta":  # ptxas does away with nearly all of these
        return FREE
    if opcode in ("div", "rem", "sqrt", "rcp") and "approx" not in words and "full" not in words:
        slots, chain = _ROUTINES.get(type, _INTEGER_DIVISION)
        step = _on_pipe(gpu, _FLOAT_PIPES.get(type, Pipe.IMAD))
        return Cost(step.pipe, slots * step.interval, gpu.pipes.special.latency_cycles + chain * step.latency, slots)
    if opcode == "cvt":
        floats = sum(word in _FLOAT_PIPES for word in words)
        is_slow = "f64" in words or any(word.endswith("i") for word in words) or (floats and "s64" in words)
        return _on_pipe(gpu, Pipe.SPECIAL if is_slow else Pipe.ALU)
    if opcode in _PTX_PIPES or opcode == "div":
        return _on_pipe(gpu, _PTX_PIPES.get(opcode, Pipe.SPECIAL))
    if type in _FLOAT_PIPES and (opcode in _PTX_ARITHMETIC or (type == "f64" and opcode == "setp")):
        return _on_pipe(gpu, _FLOAT_PIPES[type])
    if opcode in ("mul", "mad"):
        return _on_pipe(gpu, Pipe.IMAD, (4 if type in _WIDE_INTEGERS else 2 if "lo" not in words else 1))
    # ptxas spreads integer sums over two pipes.
    cost = _on_pipe(gpu, Pipe.FP32 if opcode in ("add", "sub") else Pipe.ALU, 2 if type in _WIDE_INTEGERS else 1)
    return cost._replace(slots=2) if type in _WIDE_INTEGERS else cost


def cost_of(gpu: Gpu, instruction: Instruction, copies: bool) -> Cost:
    """Of an instruction that the load-store unit does not take. `copies` says that it only moves a value."""
    if instruction.implicit:
        return FREE
    if is_product(instruction):
        return _product(gpu, instruction)
    if instruction.schedule:
        return _machine_cost(gpu, instruction.schedule.mnemonic)
    return _ptx_cost(gpu, instruction, copies)
