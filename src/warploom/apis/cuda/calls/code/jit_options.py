"""The options that loading and linking take, and the logs that they fill."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from warploom.apis.cuda.arguments import Pointer, Unsigned
from warploom.apis.cuda.headers import enum_names
from warploom.apis.cuda.thread import Thread
from warploom.device.status import DeviceError, Status, require
from warploom.errors import InputError
from warploom.gpus.occupancy import MAX_REGISTERS_PER_THREAD, blocks_per_sm
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.targets import ARCHITECTURE_SPECIFIC, FAMILY_SPECIFIC, Target
from warploom.support.sizes import round_up

_LOGS = "INFO_LOG_BUFFER", "ERROR_LOG_BUFFER"
_SYMBOLS = {"GLOBAL_SYMBOL_NAMES", "GLOBAL_SYMBOL_ADDRESSES", "GLOBAL_SYMBOL_COUNT"}
# The option that each of these cannot go without.
_COMPANIONS = {f"{log}_SIZE_BYTES": log for log in _LOGS}
_COMPANIONS |= {f"REFERENCED_{kind}_NAMES": f"REFERENCED_{kind}_COUNT" for kind in ("KERNEL", "VARIABLE")}
# What ptxas is told for each option that is not zero.
_ASSEMBLER_OPTIONS = {
    "GENERATE_DEBUG_INFO": "--device-debug",
    "GENERATE_LINE_INFO": "--generate-line-info",
    "POSITION_INDEPENDENT_CODE": "--position-independent-code=true",
    "OVERRIDE_DIRECTIVE_VALUES": "--override-directive-values",
    "MAX_THREADS_PER_BLOCK": "--maxntid={}",
    "MIN_CTA_PER_SM": "--minnctapersm={}",
}
_CACHE_MODES = "", "--def-load-cache=cg", "--def-load-cache=ca"
_TARGET_SUFFIXES = "", ARCHITECTURE_SPECIFIC, FAMILY_SPECIFIC
_FULL_OPTIMIZATION = 3  # of ptxas
# The options that one input of a link can have.
_OF_AN_INPUT = {*_ASSEMBLER_OPTIONS, "MAX_REGISTERS", "THREADS_PER_BLOCK", "OPTIMIZATION_LEVEL", "CACHE_MODE"}
_OF_AN_INPUT |= {"LOG_VERBOSE", "NEW_SM3X_OPT", "FAST_COMPILE", "SPLIT_COMPILE"}


@dataclass
class JitArguments:
    count: Unsigned = 0
    keys: Pointer = 0
    values: Pointer = 0


class JitOptions:
    """The program's array of values also takes the answers, for as long as a link lasts."""

    def __init__(self, thread: Thread, asked: JitArguments, link: "JitOptions | None" = None) -> None:
        """With the options of a `link`, these are for one of its inputs."""
        self._program, self._gpu = thread.program, thread.gpu
        self._places: dict[str, int] = {}
        self._values: dict[str, int] = {}
        self._logs: dict[str, list[str]] = link._logs if link else {log: [] for log in _LOGS}
        keys, values = thread.read_array(asked.keys, asked.count, "i"), thread.read_array(asked.values, asked.count)
        for index, (key, value) in enumerate(zip(keys, values, strict=True)):
            name = enum_names("CUjit_option").get(key, "").removeprefix("CU_JIT_")
            require(name in _OF_AN_INPUT if link else name not in ("", "NUM_OPTIONS"), f"option {key} does not apply")
            if name not in self._values:
                self._places[name], self._values[name] = asked.values + 8 * index, value
        self._check()
        if link:
            self._values = link._values | self._values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def number(self, name: str) -> int:
        """0 when it was not given."""
        return self._values.get(name, 0) & 0xFFFF_FFFF

    @property
    def target(self) -> Target:
        kind, capability = divmod(self.number("TARGET") or self._gpu.capability, 1 << 16)
        return Target(capability, _TARGET_SUFFIXES[kind])

    @property
    def for_assembler(self) -> str:
        words = [text.format(self.number(name)) for name, text in _ASSEMBLER_OPTIONS.items() if self.number(name)]
        words.append(_CACHE_MODES[self.number("CACHE_MODE")])
        if limits := [each for each in (self.number("MAX_REGISTERS"), self._registers_for_threads()) if each]:
            words.append(f"--maxrregcount={min(limits)}")
        if "OPTIMIZATION_LEVEL" in self and self.number("OPTIMIZATION_LEVEL") < _FULL_OPTIMIZATION:
            words.append(f"-O{self.number('OPTIMIZATION_LEVEL')}")
        return " ".join(filter(None, words))

    def log_resources(self, cubin: Cubin) -> None:
        for name in cubin.kernel_names if self.number("LOG_VERBOSE") else ():
            registers, shared_bytes, local_bytes = cubin.resources(name)
            self._logs["INFO_LOG_BUFFER"] += [
                f"ptxas info    : Compiling entry function '{name}' for '{cubin.arch}'",
                f"ptxas info    : Used {registers} registers, {shared_bytes} bytes smem, {local_bytes} bytes lmem",
            ]

    @contextmanager
    def refusing_as(self, status: Status) -> Iterator[None]:
        """Malformed code is the program's to handle, as it is with a real driver."""
        try:
            yield
        except InputError as error:
            self._logs["ERROR_LOG_BUFFER"].append(text := str(error))
            is_too_new = "Unsupported .version" in text
            raise DeviceError(Status.UNSUPPORTED_PTX_VERSION if is_too_new else status, text) from error

    def answer(self) -> None:
        """The time is always zero, so that runs repeat."""
        numbers = {"WALL_TIME": 0, "THREADS_PER_BLOCK": self._threads}
        for log, lines in self._logs.items():
            text, room = "\n".join(lines).encode(errors="replace"), self.number(f"{log}_SIZE_BYTES")
            numbers[f"{log}_SIZE_BYTES"] = min(len(text), room)
            if self._values.get(log):
                self._program.write(self._values[log], text[: max(room - 1, 0)] + b"\0")
        for name in numbers.keys() & self._places.keys():
            self._program.write(self._places[name], numbers[name].to_bytes(4, "little"))

    @property
    def _threads(self) -> int:
        return min(round_up(self.number("THREADS_PER_BLOCK"), 32), 1024)

    def _registers_for_threads(self) -> int:
        counts = range(MAX_REGISTERS_PER_THREAD, 0, -1) if self._threads else ()
        return next((count for count in counts if blocks_per_sm(self._gpu, self._threads, count, 0)), 0)

    def _check(self) -> None:
        for name, companion in _COMPANIONS.items():
            require(name not in self or companion in self, f"CU_JIT_{name} needs CU_JIT_{companion}")
        for log in _LOGS:
            require(self._values.get(log, 1) or f"{log}_SIZE_BYTES" in self, f"CU_JIT_{log} is null")
        for name in "MAX_REGISTERS", "THREADS_PER_BLOCK":
            require(name not in self or self.number(name), f"CU_JIT_{name} is zero")
        require(self._values.keys() & _SYMBOLS in (set(), _SYMBOLS), "symbols need names, addresses and a count")
        require(self.number("CACHE_MODE") < len(_CACHE_MODES), "there is no such cache mode")
        if "TARGET" in self:
            require(self.number("TARGET") in enum_names("CUjit_target"), "there is no such target")
            require("THREADS_PER_BLOCK" not in self, "a target cannot go with a number of threads")
