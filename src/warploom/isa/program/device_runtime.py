"""The calls that kernels make into CUDA's device runtime, which the host answers."""

import re
import struct
from collections.abc import Iterator

from warploom.isa.program import grid_groups

PTX_HEADER = ".version 9.0\n.target sm_75\n.address_size 64\n"
ARGUMENT_WORDS = 16  # machine code passes arguments in R4 to R19, aligned as the fields of a structure are

# The parameters of each call, as codes of the struct module. Calls are numbered in this order.
SIGNATURES = {
    "GetParameterBuffer": "Q Q",
    "GetParameterBufferV2": "Q 3I 3I I",
    "LaunchDevice": "Q Q 3I 3I I Q",
    "LaunchDeviceV2": "Q Q",
    "GetLastError": "",
    "PeekAtLastError": "",
    "GetErrorString": "i",
    "GetErrorName": "i",
    "GetDevice": "Q",
    "GetDeviceCount": "Q",
    "DeviceGetAttribute": "Q i i",
    "DeviceGetLimit": "Q i",
    "StreamCreateWithFlags": "Q I",
    "StreamDestroy": "Q",
    "StreamWaitEvent": "Q Q I",
    "EventCreateWithFlags": "Q I",
    "EventRecord": "Q Q",
    "EventRecordWithFlags": "Q Q I",
    "EventDestroy": "Q",
    "Malloc": "Q Q",
    "Free": "Q",
    "MemcpyAsync": "Q Q Q i Q",
    "Memcpy2DAsync": "Q Q Q Q Q Q i Q",
    "MemsetAsync": "Q i Q Q",
    "Memset2DAsync": "Q Q i Q Q Q",
    "OccupancyMaxActiveBlocksPerMultiprocessor": "Q Q i Q",
    "GraphSetConditional": "Q I",
}
RETURNS_POINTER = ("GetParameterBuffer", "GetParameterBufferV2", "GetErrorString", "GetErrorName")
RETURNS_NOTHING = ("GraphSetConditional",)
CALLS = tuple(SIGNATURES)

# CUDA 11 has the same calls without the prefix.
_SYMBOL = re.compile(r"(?:__cudaCDP2|cuda)(\w+?)(?:_ptsz)?")
_DECLARED = re.compile(r"\.extern\s+\.func\s*(?:\([^)]*\))?\s*(\w+)")


def call_named(symbol: str) -> str | None:
    return match[1] if (match := _SYMBOL.fullmatch(symbol)) and match[1] in SIGNATURES else None


def _parameter_words(call: str) -> Iterator[range]:
    """The argument words that each parameter fills."""
    codes = SIGNATURES[call].split()
    for count, code in enumerate(codes, 1):
        end = struct.calcsize(" ".join(codes[:count]))
        yield range((end - struct.calcsize(code)) // 4, end // 4)


def ptx_for_calls_in(text: str) -> str:
    """Definitions of the calls that PTX declares, as a module to link with it. Empty if it declares none."""
    definitions = "".join(
        _ptx_definition(symbol, call) if (call := call_named(symbol)) else grid_groups.DEFINITIONS.get(symbol, "")
        for symbol in dict.fromkeys(_DECLARED.findall(text))
    )
    return definitions and PTX_HEADER + definitions


def _ptx_definition(symbol: str, call: str) -> str:
    parameters = list(_parameter_words(call))
    bits = 64 if call in RETURNS_POINTER else 32
    result, store = f"(.param .b{bits} result)", f"st.param.b{bits} [result], %answer;"
    if call in RETURNS_NOTHING:
        result = store = ""
    declared = ", ".join(f".param .align 4 .b8 p{index}[{4 * len(words)}]" for index, words in enumerate(parameters))
    loads = {
        word: f"ld.param.b32 %w{word}, [p{index}+{4 * (word - words.start)}];"
        for index, words in enumerate(parameters)
        for word in words
    }
    arguments = ", ".join(f"%w{word}" if word in loads else "0" for word in range(ARGUMENT_WORDS))
    return f"""
.visible .func {result} {symbol}({declared})
{{
    .reg .b32 %w<{ARGUMENT_WORDS}>;
    .reg .b64 %answer;
    {" ".join(loads.values())}
    service.runtime %answer, {CALLS.index(call)}, {{{arguments}}};
    {store}
    ret;
}}
"""
