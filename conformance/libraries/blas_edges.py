"""Every cuBLAS routine with each argument in turn at the edge of its range, and in a capture."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from conformance.driver import call, must
from conformance.libraries.answers import suite_of
from conformance.libraries.blas import SMALL, draw_arguments, handle, routines, tolerance_of
from conformance.libraries.client import Case, Cases, OnDevice, captured, contents, side_stream

Changes = dict[int, int | str]  # by position: a number, or what to do with the memory that it points to
EDGES = {
    **dict.fromkeys(["m", "n", "k", "band", "batches"], (-1, 0)),
    **dict.fromkeys(["op", "adjoint"], (1, 2, 3, 9)),
    **dict.fromkeys(["inc", "step"], (0, -2)),
    "flag": (2, 7),
    "ld": (0, 2, 5, 6),
}
SCALARS = re.compile("r?(alpha|beta|result)|place|rotation|weight|status")
WITH_NULL_ARRAYS = re.compile("(S(ge[am]|gemv|gbmv|dot|axpy|scal|nrm2|getr|sy[rm]|ger|tr[sm]|dgmm)|Isamax)")
ALIASES = {"Strmm_v2": [(9, 11)], "Sgeam": [(5, 10), (8, 10)], "Sdgmm": [(3, 7)], "Saxpy_v2": [(2, 4)]}


def cases() -> Cases:
    for name, pattern, letter, signature in routines():
        # The other types share their checks with these.
        if letter != "S" and not (letter == "C" and re.search("^C|he|syr|rotg", pattern)):
            continue
        words, tolerance = signature.split(), tolerance_of(name, letter)
        run = partial(_run, name, signature, letter)
        labelled = {_label(words, changes): changes for changes in _changes(name, words)}
        for label, changes in labelled.items():
            yield Case(f"{letter} {name} with {label}", partial(run, changes), tolerance)
        yield Case(f"{letter} {name} with no handle", partial(run, {}, owner=0), tolerance)
        for on_device in 0, 1:
            yield Case(
                f"{letter} {name} captured {on_device=}",
                partial(_captured, name, signature, letter, on_device),
                tolerance,
            )
        for at, word in enumerate(words):
            if SCALARS.fullmatch(word) and name in ("Sgemm_v2", "Sgemv_v2", "Sdot_v2"):
                yield Case(
                    f"{letter} {name} with {word}@{at} null on device", partial(run, {at: 0}, variant=1), tolerance
                )


def _label(words: list[str], changes: Changes) -> str:
    return ", ".join(f"{words[at]}@{at}={value}" for at, value in changes.items())


def _changes(name: str, words: list[str]) -> Iterator[Changes]:
    def each(pattern: str, value: int | str) -> Changes:
        return {at: value for at, word in enumerate(words) if re.fullmatch(pattern, word)}

    arrays = list(each(r"\[?[A-Z]\]?", 0))
    for at, word in enumerate(words):
        is_written = word == "inc" and (re.search("swap|rot", name) or ("axpy" in name and at == len(words) - 1))
        is_written = is_written or (word == "step" and words[at - 1] == "Y" and "Batched" in name)
        yield from ({at: value} for value in EDGES.get(word, ()) if value or not is_written)  # else its stores race
        if (SCALARS.fullmatch(word) and name[0] in "SI") or (word.isupper() and WITH_NULL_ARRAYS.match(name)):
            yield {at: 0}
        if word in ("m", "n", "k", "batches"):
            yield {at: 0} | each(r"\[?[A-Z]\]?" if word != "k" else r"\[?[AB]\]?", 0)
        if word in ("n", "batches"):
            yield {at: 0} | each(SCALARS.pattern, 0) | each("[A-Z]", "nan")
        if word == "stride" and at < len(words) - 2:
            yield {at: 0}
    if "ld" in words:
        yield each("[mnk]", 0) | each("ld", 0)
    if "stride" in words:
        yield each("stride", "backward")
        yield each("stride", "apart") | each("batches", 2)
        yield each("stride", 1 << 62) | each("batches", 1)
    if alpha := each("r?alpha", "zero"):  # what a zero multiplies may hold anything
        inputs = [at for at in arrays[:-1] or arrays if "[" not in words[at]]
        yield alpha | dict.fromkeys(inputs, "nan")
        yield alpha | each("r?beta", "one") | each("[A-Z]", "infinity")
        yield alpha | each("r?beta", "zero") | each("[A-Z]", "nan")
    if (beta := each("r?beta", "zero")) and "[" not in words[arrays[-1]]:
        yield beta | {arrays[-1]: "nan"}
    for source, target in ALIASES.get(name, ()):
        yield {source: f"same as {target}"} | each("op", 0) | each("inc", 1)
        if name == "Sgeam":
            yield {source: f"same as {target}", source + 1: 11} | each("op", 0)


def _change(arguments: list[Any], outputs: list[Any], at: int, how: int | str) -> None:
    held, stride = arguments[at], SMALL["ld"] ** 2
    if isinstance(how, int):
        arguments[at] = how
    elif how.startswith("same as"):
        arguments[at] = arguments[int(how.split()[-1])]
    elif how in ("zero", "one"):
        held[:] = how == "one"
    elif how in ("nan", "infinity"):
        content = np.full_like(held.content, np.nan if how == "nan" else np.inf)
        must("cudaMemcpy", held, content, content.nbytes, 1)
    else:  # a stride, which comes two places after its array
        first = arguments[at - 2]
        size = first.content.itemsize
        if how == "backward":
            arguments[at - 2], arguments[at] = first.address + 2 * stride * size, -stride
        else:
            outputs.append(second := OnDevice(np.resize(first.content[::-1], (3 << 20) // size)))
            arguments[at] = (second.address - first.address) // size


def _run(
    name: str, signature: str, letter: str, changes: Changes, variant: int = 0, owner: int | None = None
) -> list[Any]:
    arguments, outputs = draw_arguments(name, signature, letter * 3, SMALL, variant)
    for at, how in changes.items():
        _change(arguments, outputs, at, how)
    must("cublasSetPointerMode_v2", handle(), variant)
    return [call(f"cublas{name}", handle() if owner is None else owner, *arguments), *contents(*outputs)]


def _captured(name: str, signature: str, letter: str, on_device: int) -> list[Any]:
    arguments, outputs = draw_arguments(name, signature, letter * 3, SMALL, on_device)
    must("cublasSetPointerMode_v2", handle(), on_device)
    must("cublasSetStream_v2", handle(), side_stream())
    answers = captured(lambda: call(f"cublas{name}", handle(), *arguments), lambda: contents(*outputs))
    must("cublasSetStream_v2", handle(), 0)
    return answers


SUITE = suite_of(cases)
