"""NVML's answers to calls that are early, late, or given null or too little room."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conformance.driver import call, function, must
from conformance.libraries.answers import suite_of
from conformance.libraries.client import Array, Case, Cases

# `out` is room for a result, and `room` is its size.
CALLS = """
SystemGetDriverVersion out room
SystemGetCudaDriverVersion out
SystemGetCudaDriverVersion_v2 out
DeviceGetCount out
DeviceGetCount_v2 out
DeviceGetHandleByIndex 0 out
DeviceGetHandleByIndex_v2 0 out
DeviceGetHandleByUUID uuid out
DeviceGetHandleByPciBusId_v2 bus out
DeviceGetIndex device out
DeviceGetMinorNumber device out
DeviceGetName device out room
DeviceGetUUID device out room
DeviceGetPciInfo_v3 device out
DeviceGetCudaComputeCapability device out out
DeviceGetMemoryInfo device out
DeviceGetNvLinkRemoteDeviceType device 99 out
DeviceGetNvLinkRemotePciInfo_v2 device 99 out
DeviceGetGpuFabricInfoV device out
"""
ROOM = 256
BUS_ID = slice(36, 68)  # in an nvmlPciInfo_t


def cases() -> Cases:
    for name, *words in map(str.split, CALLS.strip().splitlines()):
        yield Case(f"S nvml{name} with nulls", partial(_with_nulls, f"nvml{name}", words))
        if "room" in words:
            yield Case(
                f"S nvml{name} with little room", partial(_started, partial(_with_little_room, f"nvml{name}", words))
            )
    yield Case("S nvml starts and stops", _starts_and_stops)
    yield Case("S nvml searches", partial(_started, _searches))
    yield Case("S nvml clocks", partial(_started, _clocks))
    yield Case("S nvml texts", _texts)


def _text(content: Array) -> str:
    return content.tobytes().partition(b"\0")[0].decode()


def _c_text(text: str) -> Array:
    return np.frombuffer(text.encode() + b"\0", "u1")


def _started(run: Callable[[dict[str, Any]], list[Any]]) -> list[Any]:
    must("nvmlInit_v2")
    must("nvmlDeviceGetHandleByIndex_v2", 0, device := np.zeros(1, "u8"))
    must("nvmlDeviceGetUUID", device[0], uuid := np.zeros(ROOM, "u1"), ROOM)
    must("nvmlDeviceGetPciInfo_v3", device[0], bus := np.zeros(ROOM, "u1"))
    answers = run({"device": device[0], "uuid": uuid, "bus": bus[BUS_ID], "room": ROOM})
    must("nvmlShutdown")
    return answers


def _filled(words: list[str], known: dict[str, Any]) -> list[Any]:
    return [np.zeros(ROOM, "u1") if word == "out" else known.get(word, word) for word in words]


def _with_nulls(name: str, words: list[str]) -> list[Any]:
    """Each argument is null in turn. Then the call is made after the library has been shut down."""
    arguments: list[Any] = []

    def run(known: dict[str, Any]) -> list[Any]:
        arguments.extend(_filled(words, known))
        return [
            call(name, *arguments[:at], 0, *arguments[at + 1 :]) for at, word in enumerate(words) if not word.isdigit()
        ]

    return [*_started(run), call(name, *arguments)]


def _with_little_room(name: str, words: list[str], known: dict[str, Any]) -> list[Any]:
    must(name, *(arguments := _filled(words, known)))
    length, answers = len(_text(arguments[-2])), []
    for room in 1, length, length + 1:
        arguments = _filled(words, known | {"room": room})
        answers += [call(name, *arguments), bool(arguments[-2].any())]
    return answers


def _starts_and_stops() -> list[Any]:
    steps = "Shutdown Init_v2 Init Shutdown DeviceGetCount_v2 Shutdown DeviceGetCount_v2 Shutdown"
    answers = [call(f"nvml{name}", np.zeros(1)) for name in steps.split()]
    for flags in 0, 1, 2, 1 << 20:
        answers += [call("nvmlInitWithFlags", flags), call("nvmlDeviceGetCount_v2", np.zeros(1)), call("nvmlShutdown")]
    return answers


def _searches(known: dict[str, Any]) -> list[Any]:
    uuid, bus, found = _text(known["uuid"]), _text(known["bus"]), np.zeros(1)
    uuids = uuid, uuid.upper(), uuid.lower(), uuid[4:], uuid[:12], uuid[:-1] + "01"[uuid[-1] == "0"], "", "nonsense"
    buses = bus, bus.lower(), bus[4:], bus[9:], bus[:-2], bus[7:], "00000000:FE:1F.0", "", "nonsense"
    return [
        *(call("nvmlDeviceGetHandleByUUID", _c_text(each), found) for each in uuids),
        *(call("nvmlDeviceGetHandleByPciBusId_v2", _c_text(each), found) for each in buses),
        *(call("nvmlDeviceGetHandleByIndex_v2", index, found) for index in (99, -1)),
    ]


def _clocks(known: dict[str, Any]) -> list[Any]:
    names = "nvmlDeviceGetMaxClockInfo", "nvmlDeviceGetClockInfo"
    return [call(name, known["device"], which, np.zeros(1)) for name in names for which in (0, 1, 2, 4, 99)]


def _texts() -> list[Any]:
    function("nvmlErrorString").restype = ctypes.c_char_p
    return [function("nvmlErrorString")(code).decode() for code in (*range(32), 999)]


SUITE = replace(suite_of(cases), isas=("auto",))
