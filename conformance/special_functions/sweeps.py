"""Saves whole binades of a real GPU's results, from which derive.py recovers the coefficient tables.

python -m conformance.special_functions.sweeps sweeps.zip
"""

import lzma
import sys
import zipfile

import numpy as np

from conformance import driver
from conformance.special_functions.digests import BINADE, BLOCK_THREADS, probe

ONE = 127
# The biased exponent of each binade that is kept whole.
SWEEPS = {
    "rcp.approx.ftz.f32": [ONE],
    "rsqrt.approx.ftz.f32": [ONE, ONE + 1],
    "sqrt.approx.ftz.f32": [ONE, ONE + 1],
    "ex2.approx.ftz.f32": [ONE],
    "lg2.approx.ftz.f32": [ONE],
    "sin.approx.turns.f32": [ONE - 2],
    "tanh.approx.f32": list(range(ONE - 8, ONE + 3)),
}


def pack(results: np.ndarray) -> bytes:
    """Neighbouring results differ little, so compress their differences, a byte plane at a time."""
    steps = np.diff(results, prepend=np.uint32(0))
    return lzma.compress(steps.view(np.uint8).reshape(-1, 4).T.tobytes(), preset=2)


def unpack(packed: bytes) -> np.ndarray:
    planes = np.frombuffer(lzma.decompress(packed), np.uint8).reshape(4, -1)
    return np.cumsum(planes.T.copy().view(np.uint32).ravel(), dtype=np.uint32)


def sweep(form: str, binade: int) -> np.ndarray:
    given = np.arange(binade * BINADE, (binade + 1) * BINADE, dtype=np.uint32).tobytes()
    with driver.loaded(probe(form)) as module, driver.on_device(given, bytes(8 * BINADE)) as (inputs, results):
        driver.launch(module, "evaluate", BINADE // BLOCK_THREADS, BLOCK_THREADS, inputs, results)
        return np.frombuffer(driver.read(results, 8 * BINADE), np.uint64).astype(np.uint32)


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "w") as archive:
        for form, binades in SWEEPS.items():
            for binade in binades:
                archive.writestr(f"{form}/{binade}", pack(sweep(form, binade)))
