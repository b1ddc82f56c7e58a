"""The validation programs, and what an H100 counted for each of their launches."""

import csv
from collections import defaultdict
from functools import cache
from pathlib import Path

from workloads.running import WORKLOADS, compile_cuda

ROOT = Path(__file__).parent
RECORDINGS = {
    "h100": (WORKLOADS / "h100_counters.csv", ROOT / "h100_counters.csv"),
    "h200": (ROOT / "h200_counters.csv",),
}
SIZES = ("small", "medium")
# Every third in alphabetical order, of the first 44 programs and of the later 23. Their errors are for reporting:
# change nothing in the model because of them.
_SET_ASIDE = """bitonic_sort collatz cp_async_pipeline dgemm_blocked hash_insert kmeans_assign managed_pinned
matvec_rows nbody reduce_shuffle sgemm_registers spinlock_divergent streams_events transpose_tile"""
_UNSEEN = "cluster_histogram embedding_gather group_by_key modular_power ray_tree texture_rotate triton_matmul"
UNSEEN = frozenset(_UNSEEN.split())  # neither their counters nor their errors have guided the model
SET_ASIDE = UNSEEN.union(_SET_ASIDE.split())
# What `make test` runs at both sizes: every kind of program, and those with the worst errors.
_QUICK = """aes_tables binary_search black_scholes cluster_histogram collatz dgemm_blocked device_printf_malloc
embedding_gather fft_shared gemv_int4 hash_insert histogram_atomic jacobi3d lattice_boltzmann managed_pinned mandelbrot
mma_pipelined nbody particle_structs pointer_chase reduce_shuffle register_spills saxpy scatter_add spinlock_divergent
texture_fetch tma_stencil triton_attention wgmma_gemm"""
QUICK = frozenset(_QUICK.split())
WITH_WGMMA = "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]"
_RENAMED = {"warp_inst": "warp_instructions", "thread_inst": "thread_instructions"}


def sources() -> dict[str, Path]:
    paths = (*WORKLOADS.glob("*.cu"), *ROOT.glob("programs/*.cu"))
    return dict(sorted((path.stem, path) for path in paths))


def built(name: str) -> Path:
    source = sources()[name]
    if name.startswith("triton_"):
        kernel = compile_cuda(source.parent / "triton" / f"{name}.ptx", "-fatbin", WITH_WGMMA)
        return compile_cuda(source, "-O2", f'-DTRITON_BINARY="{kernel}"')
    return compile_cuda(source, "-O2", WITH_WGMMA if name.startswith("wgmma_") else "-arch=sm_90")


@cache
def recorded(gpu: str = "h100") -> dict[tuple[str, str], list[dict[str, str]]]:
    """The launches of each program at each size."""
    launches = defaultdict(list)
    for path in RECORDINGS[gpu]:
        with open(path, newline="") as file:
            for row in csv.DictReader(file):
                launches[row["program"], row["size"]].append({_RENAMED.get(key, key): row[key] for key in row})
    return dict(launches)


def recorded_programs(gpu: str, size: str) -> list[str]:
    return [name for name in sources() if (name, size) in recorded(gpu)]
