"""Runs the cases on whichever libraries the loader finds.

python -m conformance.libraries --record recording.json.xz    # on a GPU
warploom run python -m conformance.libraries blas             # prints each difference from the recording
"""

import argparse
import re
from itertools import zip_longest
from pathlib import Path

from conformance.libraries import (
    blas,
    blas_edges,
    blas_settings,
    fourier,
    fourier_edges,
    light,
    light_edges,
    management,
    random_numbers,
)
from conformance.libraries.differences import KNOWN_DIFFERENCES
from conformance.libraries.recording import CRASHED, agree, answers_of, record, recorded

FAMILIES = {
    "blas": blas,
    "blas_edges": blas_edges,
    "blas_settings": blas_settings,
    "light": light,
    "light_edges": light_edges,
    "fourier": fourier,
    "fourier_edges": fourier_edges,
    "random": random_numbers,
    "management": management,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES)
    parser.add_argument("--matching", default="", help="a pattern; a case's name starts with the type it computes in")
    parser.add_argument("--known", action="store_true", help="only the cases that are known to differ")
    parser.add_argument("--record", type=Path)
    arguments = parser.parse_args()
    cases = [
        case
        for name in arguments.families
        for case in FAMILIES[name].cases()
        if re.search(arguments.matching, case.name)
    ]
    if arguments.record:
        return record(cases, arguments.record)
    recording, agreeing = recorded(), 0
    cases = [case for case in cases if recording[case.name] != CRASHED]
    cases = [case for case in cases if bool(KNOWN_DIFFERENCES.search(case.name)) == arguments.known]
    for case in cases:
        pairs = enumerate(zip_longest(answers_of(case), recording[case.name]))
        differences = [f"[{at}] {ours}, not {its}" for at, (ours, its) in pairs if not agree(ours, its, case.tolerance)]
        if differences:
            print(f"{case.name}: {'; '.join(differences)}")
        agreeing += not differences
    print(f"{agreeing} of {len(cases)} cases agree")


if __name__ == "__main__":
    main()
