"""Every routine of levels 1 to 3, called by its signature with random choices."""

import re
import zlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from conformance.driver import call, created, must
from conformance.libraries.answers import suite_of
from conformance.libraries.client import TYPES, Case, Cases, OnDevice, contents, small_numbers, stored

# A line is names, the letters that stand for their *, and parameters. Capitals are arrays and [A] is an array of
# pointers; a real scalar or result starts with r; a data type is type:<role>.
SIGNATURES = """
*axpy_v2 SDCZ n alpha X inc Y inc
*scal_v2 SDCZ n alpha X step
Csscal_v2,Zdscal_v2 CZ n ralpha X step
*copy_v2,*swap_v2 SDCZ n X inc Y inc
*dot_v2 SD n X inc Y inc result
*dotu_v2,*dotc_v2 CZ n X inc Y inc result
*nrm2_v2,*asum_v2 SD n X step rresult
Scnrm2_v2,Scasum_v2 C n X step rresult
Dznrm2_v2,Dzasum_v2 Z n X step rresult
I~amax_v2,I~amin_v2 SDCZ n X step place
*rot_v2 SDCZ n X inc Y inc ralpha beta
Csrot_v2,Zdrot_v2 CZ n X inc Y inc ralpha rbeta
*rotm_v2 SD n X inc Y inc rotation
*rotg_v2 SDCZ result result rresult result
*rotmg_v2 SD weight weight result result rotation
*gemv_v2 SDCZ op m n alpha A ld X inc beta Y inc
*gbmv_v2 SDCZ op m n band band alpha A ld X inc beta Y inc
*gemvBatched SDCZ op m n alpha [A] ld [X] step beta [Y] step batches
*gemvStridedBatched SDCZ op m n alpha A ld stride X step stride beta Y step stride batches
*symv_v2 SDCZ flag n alpha A ld X inc beta Y inc
*hemv_v2 CZ flag n alpha A ld X inc beta Y inc
Ssbmv_v2,Dsbmv_v2,Chbmv_v2,Zhbmv_v2 SDCZ flag n band alpha A ld X inc beta Y inc
Sspmv_v2,Dspmv_v2,Chpmv_v2,Zhpmv_v2 SDCZ flag n alpha A X inc beta Y inc
*trmv_v2,*trsv_v2 SDCZ flag op flag n A ld X inc
*tbmv_v2,*tbsv_v2 SDCZ flag op flag n band A ld X inc
*tpmv_v2,*tpsv_v2 SDCZ flag op flag n A X inc
Sger_v2,Dger_v2,Cgeru_v2,Zgeru_v2,Cgerc_v2,Zgerc_v2 SDCZ m n alpha X inc Y inc A ld
*syr_v2 SDCZ flag n alpha X inc A ld
*her_v2 CZ flag n ralpha X inc A ld
Sspr_v2,Dspr_v2,Chpr_v2,Zhpr_v2 SDCZ flag n ralpha X inc A
*syr2_v2,Cher2_v2,Zher2_v2 SDCZ flag n alpha X inc Y inc A ld
Sspr2_v2,Dspr2_v2,Chpr2_v2,Zhpr2_v2 SDCZ flag n alpha X inc Y inc A
*tpttr SDCZ flag n X A ld
*trttp SDCZ flag n A ld X
*gemm_v2,Cgemm3m,Zgemm3m SDCZ op op m n k alpha A ld B ld beta C ld
Hgemm H op op m n k alpha A ld B ld beta C ld
*gemmBatched SDCZH op op m n k alpha [A] ld [B] ld beta [C] ld batches
*gemmStridedBatched SDCZH op op m n k alpha A ld stride B ld stride beta C ld stride batches
*symm_v2,Chemm_v2,Zhemm_v2 SDCZ flag flag m n alpha A ld B ld beta C ld
*syrk_v2 SDCZ flag flag n k alpha A ld beta C ld
*herk_v2 CZ flag adjoint n k ralpha A ld rbeta C ld
*syr2k_v2,*syrkx SDCZ flag flag n k alpha A ld B ld beta C ld
*her2k_v2 CZ flag adjoint n k alpha A ld B ld rbeta C ld
*trmm_v2 SDCZ flag flag op flag m n alpha A ld B ld C ld
*trsm_v2 SDCZ flag flag op flag m n alpha A ld B ld
*trsmBatched SDCZ flag flag op flag m n alpha [A] ld [B] ld batches
*geam SDCZ op op m n alpha A ld beta B ld C ld
*dgmm SDCZ flag m n A ld X inc C ld
*getrfBatched SDCZ n [A] ld PIVOTS PIVOTS batches
*getrsBatched SDCZ op n m [A] ld PIVOTS [B] ld status batches
"""
_GEMM = "op op m n k alpha {A} type:A ld {s} {B} type:A ld {s} beta {C} type:C ld {s} {n} compute -1"
TYPED_SIGNATURES = {
    "GemmEx": _GEMM.format(A="A", B="B", C="C", s="", n=""),
    "GemmBatchedEx": _GEMM.format(A="[A]", B="[B]", C="[C]", s="", n="batches"),
    "GemmStridedBatchedEx": _GEMM.format(A="A", B="B", C="C", s="stride", n="batches"),
}
# The letters of the scalars, the factors and the result, and the compute type. The last two are refused.
GEMM_TYPES = "HHH64 SHH68 STT68 SHS68 STS68 SSS68 SSS77 SSS74 SBS68 IBI72 DDD70 CCC68 ZZZ70 SSH68 SDD68"
TYPED_VECTORS = {
    "DotEx": "n A type:A inc B type:A inc result type:A 0",
    "Nrm2Ex": "n A type:A step result type:A 0",
    "AxpyEx": "n alpha 0 A type:A inc C type:A inc 0",
    "ScalEx": "n alpha 0 C type:A step 0",
    "DotcEx": "n A type:A inc B type:A inc result type:A 0",
    "AsumEx": "n A type:A step alpha 0 0",
    "IamaxEx": "n A type:A step place",
    "CopyEx": "n A type:A inc C type:A inc",
    "SwapEx": "n A type:A inc C type:A inc",
    "SgemmEx": "op op m n k alpha A type:A ld B type:A ld beta C type:C ld",
}
SMALL = {"m": 7, "n": 5, "k": 6, "ld": 12}
LARGE = {"m": 70, "n": 67, "k": 37, "ld": 72}
INEXACT = re.compile("sv_|trsm|nrm2|rotm?g|getr", re.IGNORECASE)
NO_WIDE_FORM = re.compile("rotm?g|getr|tpttr|trttp")
CHOICES = {"op": [0, 1, 2], "flag": [0, 1], "adjoint": [0, 2], "inc": [1, 2, -1, -3], "step": [1, 2], "band": [0, 1, 2]}


@cache
def handle() -> int:
    return created("cublasCreate_v2")


def routines() -> Iterator[tuple[str, str, str, str]]:
    """Each one's name, the pattern that it comes from, its type's letter and its signature."""
    for line in SIGNATURES.strip().splitlines():
        names, letters, signature = line.split(maxsplit=2)
        for pattern in names.split(","):
            for letter in letters if re.search("[*~]", pattern) or len(letters) == 1 else pattern[0]:
                yield pattern.replace("*", letter).replace("~", letter.lower()), pattern, letter, signature


def cases() -> Cases:
    for name, _, letter, signature in routines():
        yield from _variants(name, signature, letter * 3)
    for name, signature in TYPED_SIGNATURES.items():
        for types in GEMM_TYPES.split():
            yield from _variants(name, signature.replace("compute", types[3:]), types)
    for name, signature in TYPED_VECTORS.items():
        for letter in "SHT":
            yield from _variants(name, signature, "S" + letter * 2)


def _variants(name: str, signature: str, types: str) -> Cases:
    choices = sum(word in CHOICES for word in signature.split())
    for variant in range(2 + 2 * choices + 8 * ("rot" in name)):
        is_large = variant == 1 and not re.search("sv_|trsm|getr", name)  # large solves are ill-conditioned
        full_name = name + "_64" * (variant % 3 == 2 and not NO_WIDE_FORM.search(name))
        run = partial(_run, full_name, signature, types, LARGE if is_large else SMALL, variant)
        yield Case(f"{types[0]} {full_name} {types} {variant}", run, tolerance_of(name, types[0]))


def tolerance_of(name: str, letter: str) -> float:
    return (1e-12 if letter in "DZ" else 1e-5) if INEXACT.search(name) else 0


def _run(name: str, signature: str, types: str, sizes: dict[str, int], variant: int) -> list[Any]:
    arguments, outputs = draw_arguments(name, signature, types, sizes, variant)
    must("cublasSetPointerMode_v2", handle(), variant % 2)
    return [call(f"cublas{name}", handle(), *arguments), *contents(*outputs)]


def draw_arguments(
    name: str, signature: str, types: str, sizes: dict[str, int], variant: int
) -> tuple[list[Any], list[Any]]:
    """Also gives the memory that they point to. In an odd variant, scalars are in device memory."""
    random = np.random.RandomState(zlib.crc32(f"{name}{variant}".encode()))
    scalar, factor, result = types[0], types[1], types[2]
    on_device, batches, stride = variant % 2, 3, sizes["ld"] ** 2
    known = {"batches": batches, "stride": stride, "type:A": TYPES[factor][0], "type:C": TYPES[result][0]} | sizes
    arguments: list[Any] = []
    outputs: list[Any] = []
    for word in signature.split():
        if word in known or word in CHOICES or word.lstrip("-").isdigit():
            value = known[word] if word in known else random.choice(CHOICES[word]) if word in CHOICES else int(word)
        elif word == "PIVOTS":
            outputs.append(value := OnDevice(random.randint(1, sizes["n"] + 1, stride).astype("i4")))
        elif word.isupper():
            content = small_numbers(random, result if "C" in word else factor, batches * stride)
            outputs.append(
                value := OnDevice(content * (1 + random.rand(len(content))).astype("f4") if "getr" in name else content)
            )
            if "[" in word:
                value = OnDevice(value.address + np.arange(batches)[::-1] * stride * content.itemsize)
        else:
            content = _scalars(random, word, result if word == "result" else scalar)
            outputs.append(value := OnDevice(content) if on_device and word != "status" else content)
        arguments.append(value)
    return arguments, outputs


def _scalars(random: np.random.RandomState, word: str, letter: str) -> Any:
    if word in ("place", "status"):
        return np.full(2, 99, "i4")
    if word == "rotation":
        return stored([random.randint(-2, 2), 2, -1, 3, 0.5], letter)
    if word == "weight":
        return stored(random.choice([1, 3, 1e9, 1e-9]), letter)
    if word in ("ralpha", "rbeta", "rresult"):
        letter = {"C": "S", "Z": "D"}.get(letter, letter)
    return stored(random.choice([2 - 1j, -1 + 2j, 1, 3j if "beta" in word else -2]), letter)


SUITE = suite_of(cases)
