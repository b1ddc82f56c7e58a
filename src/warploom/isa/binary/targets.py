"""Compilation targets, such as sm_90a, and the GPUs that run them."""

import re
from typing import NamedTuple

from warploom.errors import InputError

ARCHITECTURE_SPECIFIC = "a"
FAMILY_SPECIFIC = "f"


class Target(NamedTuple):
    capability: int  # 90 for compute capability 9.0
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.capability}{self.suffix}"

    @classmethod
    def parse(cls, name: str) -> "Target":
        if not (match := re.fullmatch(r"(?:sm|compute)_(\d{2,3})([af]?)", name)):
            raise InputError(f"{name!r} is not a GPU target such as sm_90")
        return cls(int(match[1]), match[2])

    def cubin_runs_on(self, capability: int) -> bool:
        """Machine code runs on later GPUs of the same major version, unless it is tied to one."""
        if self.suffix == ARCHITECTURE_SPECIFIC:
            return capability == self.capability
        return capability // 10 == self.capability // 10 and capability >= self.capability

    def ptx_runs_on(self, capability: int) -> bool:
        """PTX runs on every later GPU, unless it is tied to one or to a family."""
        return self.cubin_runs_on(capability) if self.suffix else capability >= self.capability
