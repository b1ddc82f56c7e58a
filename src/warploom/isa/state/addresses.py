"""Where each state space, and code, lies among generic addresses."""

WINDOW_BITS = 32
SHARED_WINDOW = 0x7F00_0000_0000
LOCAL_WINDOW = 0x7E00_0000_0000
WINDOWS = {"global": 0, "shared": SHARED_WINDOW, "cluster": SHARED_WINDOW, "local": LOCAL_WINDOW}
RANK_SHIFT = 24  # as on hardware, a shared address holds its block's rank in the cluster from this bit up

CODE_WINDOW = 0x7D00_0000_0000
FUNCTION_SHIFT = 24
INSTRUCTION_BYTES = 16

PARAMETER_BANK = 0
VARIABLE_BANK = 3
BANK_BYTES = 1 << 16


def code_address(function_number: int, instruction: int = 0) -> int:
    """It is the same in every kernel of a module, so programs may store it."""
    return CODE_WINDOW + (function_number << FUNCTION_SHIFT) + instruction * INSTRUCTION_BYTES


RESERVED_SHARED_END = 0x120  # how much of a block's reserved shared memory the driver says it uses
