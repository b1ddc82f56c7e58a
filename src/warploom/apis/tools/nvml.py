"""Enough of NVML to discover the devices. Its calls need no cuInit, and have error codes of their own."""

import re
import struct
from collections.abc import Callable
from typing import Annotated, Any

from warploom.apis.cuda.arguments import Argument, Int, IntOut, Out, Pointer, Text, Unsigned, WordOut
from warploom.apis.cuda.calls.devices.properties import bus_id_of, index_on_bus, properties_of
from warploom.apis.cuda.declarations import Declaration, F, api, arguments_of, declare
from warploom.apis.cuda.headers import TOOLKIT_VERSION
from warploom.apis.cuda.thread import Thread
from warploom.apis.cuda.visibility import uuid_text
from warploom.device.status import DeviceError, require

DRIVER_VERSION = "580.0.0"  # the first series that runs CUDA 13.0
UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND, INSUFFICIENT_SIZE = 1, 2, 3, 6, 7
CLOCK_TYPES, MOST_LINKS = 4, 18
_TEXTS = (
    *("Success", "Uninitialized", "Invalid Argument", "Not Supported", "Insufficient Permissions"),
    *("Already Initialized", "Not Found", "Insufficient Size", "Insufficient External Power", "Driver Not Loaded"),
    *("Timeout", "Interrupt Request Issue", "NVML Shared Library Not Found", "Function Not Found", "Corrupted infoROM"),
    *("GPU is lost", "GPU requires reset", "GPU access blocked by the operating system"),
    *("Driver/library version mismatch", "In use by another client", "Insufficient Memory", "No data"),
    *("vGPU ECC not supported", "Insufficient Resources", "Invalid Frequency", "Argument version mismatch"),
    *("Requested functionality has been deprecated", "System is not in ready state", "No supported GPUs were found"),
    "Resource not in correct state to perform requested operation",
    "Reset type is not supported for given device",
)
_BUS_ID = re.compile(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)(?:\.([0-9a-f]))?", re.IGNORECASE)


def nvml(*names: str) -> Callable[[F], F]:
    """Declares calls that need nvmlInit. Whatever is wrong with their arguments is NVML's `INVALID_ARGUMENT`."""

    def register(handler: F) -> F:
        arguments = arguments_of(handler)

        def run(thread: Thread, *values: Any) -> Any:
            if not thread.process.nvml_starts:
                return UNINITIALIZED
            try:
                pairs = zip(arguments, values, strict=True)
                return handler(thread, *(each.convert(thread, x) if each.convert else x for each, x in pairs))
            except DeviceError:
                return INVALID_ARGUMENT

        plain = [Argument(each.code) for each in arguments]
        declare([f"nvml{name}" for name in names], Declaration(run, plain, before_init=True))
        return handler

    return register


def _index(thread: Thread, handle: int) -> int:
    """A device's handle is its index plus one."""
    require(0 < handle <= thread.process.settings.devices, "there is no such device")
    return handle - 1


DeviceHandle = Annotated[int, Argument("Q", _index)]


@api("nvmlInit", "nvmlInit_v2", "nvmlInitWithFlags", before_init=True)
def start(thread: Thread) -> None:
    thread.process.nvml_starts += 1


@nvml("Shutdown")
def stop(thread: Thread) -> None:
    thread.process.nvml_starts -= 1


@api("nvmlErrorString", before_init=True)
def error_text(thread: Thread, error: Int) -> int:
    return thread.process.constant((_TEXTS[error] if 0 <= error < len(_TEXTS) else "Unknown Error").encode())


@nvml("SystemGetDriverVersion")
def driver_version(thread: Thread, result: Pointer, room: Unsigned) -> int:
    return _write_text(thread, result, room, DRIVER_VERSION)


@nvml("SystemGetCudaDriverVersion", "SystemGetCudaDriverVersion_v2")
def cuda_version(thread: Thread, result: IntOut) -> None:
    result.set(TOOLKIT_VERSION)


@nvml("DeviceGetCount", "DeviceGetCount_v2")
def count(thread: Thread, result: IntOut) -> None:
    result.set(thread.process.settings.devices)


@nvml("DeviceGetHandleByIndex", "DeviceGetHandleByIndex_v2")
def by_index(thread: Thread, index: Unsigned, result: WordOut) -> None:
    result.set(_index(thread, index + 1) + 1)


@nvml("DeviceGetHandleByUUID")
def by_uuid(thread: Thread, wanted: Text, result: WordOut) -> int:
    settings = thread.process.settings
    indices = {uuid_text(settings.gpu, index).removeprefix("GPU-"): index for index in range(settings.devices)}
    return _found(result, indices.get(wanted.removeprefix("GPU-")))


@nvml("DeviceGetHandleByPciBusId", "DeviceGetHandleByPciBusId_v2")
def by_bus(thread: Thread, wanted: Text, result: WordOut) -> int:
    if not (parts := _BUS_ID.fullmatch(wanted)):
        return INVALID_ARGUMENT
    domain, bus, device, function = (int(part, 16) for part in parts.groups("0"))
    return _found(result, index_on_bus(thread, f"{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))


@nvml("DeviceGetIndex", "DeviceGetMinorNumber")
def index_of(thread: Thread, index: DeviceHandle, result: IntOut) -> None:
    result.set(index)


@nvml("DeviceGetName")
def name_of(thread: Thread, index: DeviceHandle, result: Pointer, room: Unsigned) -> int:
    return _write_text(thread, result, room, thread.gpu.name)


@nvml("DeviceGetUUID")
def uuid_of(thread: Thread, index: DeviceHandle, result: Pointer, room: Unsigned) -> int:
    return _write_text(thread, result, room, uuid_text(thread.gpu, index))


@nvml("DeviceGetPciInfo_v3")
def bus_of(thread: Thread, index: DeviceHandle, result: WordOut) -> None:
    gpu = thread.gpu
    bus_id, properties = bus_id_of(gpu, index).encode(), properties_of(gpu, index)
    fields = "pciDomainID", "pciBusID", "pciDeviceID", "gpuPciDeviceID", "gpuPciSubsystemID"
    numbers = (properties.get(field, 0) for field in fields)
    result.write(struct.pack("16s5I32s", bus_id, *numbers, b"0000" + bus_id))


@nvml("DeviceGetCudaComputeCapability")
def capability(thread: Thread, index: DeviceHandle, major: IntOut, minor: IntOut) -> None:
    major.set(thread.gpu.capability // 10)
    minor.set(thread.gpu.capability % 10)


@nvml("DeviceGetMemoryInfo")
def memory_in_use(thread: Thread, index: DeviceHandle, result: WordOut) -> None:
    total, visible = thread.space.capacity_bytes, thread.process.visible
    used = thread.space.used_bytes[visible.index(index)] if index in visible else 0
    thread.write_array(result.address, [total, total - used, used])


@nvml("DeviceGetMaxClockInfo")
def highest_clock(thread: Thread, index: DeviceHandle, which: Unsigned, result: IntOut) -> int:
    return clock(thread, index, which, result) if which < CLOCK_TYPES else INVALID_ARGUMENT


@nvml("DeviceGetClockInfo")
def clock(thread: Thread, index: DeviceHandle, which: Unsigned, result: IntOut) -> int:
    gpu = thread.gpu
    graphics_sm_memory = gpu.sm.clock_mhz, gpu.sm.clock_mhz, gpu.dram.clock_mhz
    if which >= len(graphics_sm_memory):
        return NOT_SUPPORTED
    result.set(graphics_sm_memory[which])
    return 0


@nvml("DeviceGetNvLinkRemoteDeviceType", "DeviceGetNvLinkRemotePciInfo_v2")
def far_end_of_link(thread: Thread, index: DeviceHandle, link: Unsigned, result: IntOut) -> int:
    """What a GPU with no NVLink answers. PyTorch insists that these exist, and the next two."""
    return NOT_SUPPORTED if link < MOST_LINKS else INVALID_ARGUMENT


@nvml("DeviceGetGpuFabricInfoV", "DeviceGetComputeRunningProcesses")
def absent_feature(thread: Thread, index: DeviceHandle, result: IntOut) -> int:
    return NOT_SUPPORTED


def _write_text(thread: Thread, address: int, room: int, text: str) -> int:
    require(address, "the result's address is null")
    if len(content := text.encode() + b"\0") > room:
        return INSUFFICIENT_SIZE
    thread.program.write(address, content)
    return 0


def _found(result: Out, index: int | None) -> int:
    if index is None:
        return NOT_FOUND
    result.set(index + 1)
    return 0
