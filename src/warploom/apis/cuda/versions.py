"""The older runtimes whose programs run. One process may hold several, each in a library of its own."""

from typing import NamedTuple


class OlderRuntime(NamedTuple):
    major: int
    newest: int  # its last release, as cudaRuntimeGetVersion gives it
    library: str  # which is also the version of its symbols
    mark: str  # a function that no other runtime has

    @property
    def suffix(self) -> str:
        """Where a call has kept its name and changed its meaning, the old one is declared with this after its name."""
        return f"_cuda{self.major}"


CUDA_11 = OlderRuntime(11, 11080, "libcudart.so.11.0", "__cudaRegisterTexture")
CUDA_12 = OlderRuntime(12, 12090, "libcudart.so.12", "cudaGetDeviceProperties_v2")
OLDER_RUNTIMES = (CUDA_11, CUDA_12)


def split_runtime(name: str) -> tuple[str, OlderRuntime | None]:
    for runtime in OLDER_RUNTIMES:
        if name.endswith(runtime.suffix):
            return name.removesuffix(runtime.suffix), runtime
    return name, None
