"""The cases in which the stand-ins are known to answer otherwise than NVIDIA's libraries, as patterns of names."""

import re

from conformance.libraries.client import Case

# Patterns of the cases' names, by the reason why they differ.
_PATTERNS = {
    "The library lets these wrong calls pass, or fails in them later. Its manual says that they are refused.": [
        r"gemv\w* with (op@0=[39]|[mn]@\d=-1|(inc|step)@\d+=0|batches@\d+=-1)$",
        r"getrsBatched with (batches@9=-1|no handle)$",
        r"wrong plan 5|cufftEstimate[23]d|curandCreateGenerator \[0\]",
        r"Lt .* with how.(on_a=[39]|epilogue=(0|3|128))$|transform with how.pointer_mode=5",
    ],
    "It refuses these too, but with another status, or only in the product and not in the heuristic.": [
        r"E4M3 T 68 with how.aux_mode=3|Lt S S S 68 with A.plane=64",
    ],
    "It has no kernel for these valid requests on an H100, or none that meets the wish. The stand-in computes them.": [
        r"GemmEx(_64)? IBI72 [^4]|GemmBatchedEx(_64)? IBI72|StridedBatchedEx(_64)? IBI72 [^03]",
        r"I shapes of 8-bit products 1 1",
        r"Lt \{'pointer_mode': [234]|Lt [^t].*how.pointer_mode=[234]$",
        r"E4M3 T 68 with (how.a_scale=two,how.b_scale=two,how.a_mode=3|wish.search=2)|wish.waves=1",
        r"getrsBatched with batches@9=0(, \[A|$)",
    ],
    "Some of its kernels multiply by an alpha of zero, and so pass on a NaN. As in BLAS, the stand-in reads nothing.": [
        r"(gbmv|sbmv|hbmv|spmv|symv|hemv|hemm|Ssyr\w*k\w*|her2?k|trmm)(_v2)? with "
        r"r?alpha@\d=zero, [AB]@\d=nan(, [BX]@\d=nan)?$",
        r"(gbmv|sbmv|hbmv|[sh]pmv|symv|hemv|symm|hemm|syr2?kx?|her2?k)(_v2)? with r?alpha@\d=zero, r?beta@\d+=zero",
        r"(symv|hemv)_v2 with alpha@2=zero, beta@7=one|trmm_v2 with alpha@6=zero",
    ],
}


def known_miss(case: Case) -> str | None:
    return next((reason for reason, patterns in _PATTERNS.items() if re.search("|".join(patterns), case.name)), None)
