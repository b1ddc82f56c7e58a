"""What the API answers to the calls that kernels make."""

from collections.abc import Mapping
from typing import Any

from warploom.apis.cuda.headers import enum_names, error_name, error_text
from warploom.device.status import require
from warploom.gpus import Gpu
from warploom.gpus.queries import device_attributes
from warploom.memory.arena import DeviceMemory
from warploom.memory.layout import Zone


class RuntimeForKernels:
    def __init__(self, gpu: Gpu, limits: Mapping[str, Any], memory: DeviceMemory) -> None:
        self._gpu, self._limits, self._memory = gpu, limits, memory
        self._texts: dict[bytes, int] = {}

    def error_name(self, error: int) -> int:
        return self._place(error_name(error))

    def error_text(self, error: int) -> int:
        return self._place(error_text(error))

    def attribute(self, which: int) -> int:
        return _look_up(device_attributes(self._gpu), "enum cudaDeviceAttr", which)

    def limit(self, which: int) -> int:
        return _look_up(self._limits, "enum cudaLimit", which)

    def _place(self, text: bytes) -> int:
        if text not in self._texts:
            address = self._texts[text] = self._memory.allocate(len(text) + 1, Zone.INTERNAL)
            self._memory.view(address, len(text))[:] = text
        return self._texts[text]


def _look_up(answers: Mapping[str, Any], enum: str, which: int) -> int:
    name = enum_names(enum).get(which, "")
    require(name in answers, f"{enum} has no value {which}")
    return int(answers[name])
