"""Constant bank 0: what the driver tells machine code about its launch, ahead of the parameters.

Each architecture's table has the offsets. The values agree with the bank of an H100.
"""

import math
import struct
from collections.abc import Iterable
from operator import floordiv
from typing import NamedTuple

from warploom.isa.arch.architecture import Architecture
from warploom.isa.arch.generations import COMMON_LAUNCH_CONSTANTS
from warploom.isa.program.module import Dim3
from warploom.isa.state.addresses import LOCAL_WINDOW, RESERVED_SHARED_END, SHARED_WINDOW

SERIAL_OFFSET = COMMON_LAUNCH_CONSTANTS["serial"]


class LaunchFacts(NamedTuple):
    grid: Dim3
    block: Dim3
    cluster: Dim3
    explicit_cluster: bool
    stack_top: int  # the local address that R1 starts from; the stack grows down
    dynamic_shared_bytes: int
    reserved_shared_bytes: int
    shared_bytes: int  # static, dynamic and reserved
    serial: int  # %gridid
    sm_count: int
    bank_address: int  # the generic address of bank 0 itself
    bank_bytes: int  # to the end of the parameters
    variables_address: int  # the generic address of bank 3
    workspace: int  # the address of the grid-wide barrier of a cooperative launch


def launch_constants(architecture: Architecture, facts: LaunchFacts, parameter_offset: int) -> bytes:
    """The first `parameter_offset` bytes of bank 0, for code compiled for `architecture`."""
    values: dict[str, tuple[str, Iterable[float]]] = {
        "block": ("3I", facts.block),
        "grid": ("3I", facts.grid),
        "shared_window": ("Q", [SHARED_WINDOW]),
        "local_window": ("Q", [LOCAL_WINDOW]),
        "stack_top": ("I", [facts.stack_top]),
        "dynamic_shared_bytes": ("I", [facts.dynamic_shared_bytes]),
        "serial": ("Q", [facts.serial]),
        "sm_count": ("I", [facts.sm_count]),
        "workspace": ("2I", divmod(facts.workspace, 1 << 32)),  # %envreg1 and %envreg2
        "variables_address": ("Q", [facts.variables_address]),
        "bank_address": ("Q", [facts.bank_address]),
        "bank_bytes": ("I", [facts.bank_bytes]),
        "parameters_start": ("Q", [facts.bank_address + parameter_offset]),
        "parameters_end": ("Q", [facts.bank_address + facts.bank_bytes]),
        "reserved_shared_bytes": ("I", [facts.reserved_shared_bytes]),
        "reserved_shared_end": ("I", [RESERVED_SHARED_END]),
        "shared_bytes": ("I", [facts.shared_bytes]),
        "explicit_cluster": ("I", [facts.explicit_cluster]),
        "cluster": ("3I", facts.cluster),
        "cluster_reciprocals": ("3f", map(_reciprocal, facts.cluster)),
        "clusters": ("3I", map(floordiv, facts.grid, facts.cluster)),
        "blocks_per_cluster": ("I", [math.prod(facts.cluster)]),
    }
    bank = bytearray(parameter_offset)
    for name, offset in architecture.launch_constants.items():
        layout, numbers = values[name]
        struct.pack_into(f"<{layout}", bank, offset, *numbers)
    return bytes(bank)


def _reciprocal(size: int) -> float:
    """Rounded up, because code multiplies a block's index by it and truncates, to find its cluster."""
    fraction, exponent = math.frexp(1 / size)
    return math.ldexp(math.ceil(fraction * 2**24), exponent - 24)
