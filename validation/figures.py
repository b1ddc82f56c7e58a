"""The passages of the README and the docs that state the model's error, made from the baselines."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from validation.baseline import SETUPS, Baseline, read_baseline
from validation.errors import COUNTERS, groups_of, mean_error, worst_error
from validation.microbenchmarks import read_misses, recording
from validation.suite import ROOT, SET_ASIDE, UNSEEN

_SMALL, _MEDIUM, _PTX, _H200 = SETUPS
_README, _ACCURACY = ROOT.parent / "README.md", ROOT.parent / "docs/accuracy.md"


def _summary_rows(baseline: Baseline) -> Iterator[str]:
    for label, names in groups_of(baseline[_SMALL]).items():
        for setup in (_SMALL, _MEDIUM):
            cycles, *others = (f"{mean_error(baseline[setup], names, counter):.1%}" for counter in COUNTERS)
            worst = f"{worst_error(baseline[setup], names, 'cycles'):.1%}"
            yield " | ".join((f"{len(names)} {label}", setup.size, f"**{cycles}**", worst, *others))


def _program_rows(baseline: Baseline) -> Iterator[str]:
    cells = [
        f"{name}{' ‡' if name in UNSEEN else ' †' if name in SET_ASIDE else ''} | "
        + " | ".join(f"{100 * baseline[setup][name]['cycles']:.1f}" for setup in (_SMALL, _MEDIUM))
        for name in baseline[_SMALL]
    ]
    half = (len(cells) + 1) // 2
    return map(" | ".join, zip_longest(cells[:half], cells[half:], fillvalue="| |"))


def _table(page: Path, last_headings: str, rows: Iterator[str]) -> tuple[Path, str, str]:
    pattern = rf"{re.escape(last_headings)}\n[-|]+\n((?:\|.*\n)+)"
    return page, pattern, "".join(f"| {row} |\n" for row in rows)


def _figure(page: Path, before: str, value: str, after: str) -> tuple[Path, str, str]:
    """The number between two phrases, however the lines are wrapped."""
    start, end = (r"\s+".join(map(re.escape, phrase.split(" "))) for phrase in (before, after))
    return page, rf"{start}([-+]?[\d.]+%?){end}", value


def passages() -> Iterator[tuple[Path, str, str]]:
    """Each is a page, a pattern whose one group is the passage, and what the passage should be."""
    baseline = read_baseline()
    medium, ptx, h200 = baseline[_MEDIUM], baseline[_PTX], baseline[_H200]
    tuned, aside, unseen = groups_of(medium).values()
    for names, before, after in (
        (tuned, "", f" on the {len(tuned)} programs that guided the model"),
        (aside, "and ", f" on {len(aside)} set aside"),
        (unseen, "(", f" on the {len(unseen)} never looked at"),
    ):
        yield _figure(_README, before, f"{mean_error(medium, names, 'cycles'):.1%}", after)
    yield _figure(_README, "worst program is off by ", f"{worst_error(medium, medium, 'cycles'):.0%}", "")
    yield _table(_ACCURACY, "| DRAM reads | DRAM writes |", _summary_rows(baseline))
    yield _table(_ACCURACY, "| Program | Small | Medium |", _program_rows(baseline))
    yield _figure(_ACCURACY, "signed error is ", f"{mean_error(medium, medium, 'bias'):+.1%}", "")
    yield _figure(_ACCURACY, "", f"{mean_error(ptx, ptx, 'cycles'):.0%}", " mean error at small")
    yield _figure(_ACCURACY, "at small and ", f"{worst_error(ptx, ptx, 'cycles'):.0%}", " at worst")
    yield _figure(_ACCURACY, "programs at medium is **", f"{mean_error(h200, h200, 'cycles'):.1%}", "**")
    yield _figure(_ACCURACY, "and the worst is ", f"{worst_error(h200, h200, 'cycles'):.1%}", "")
    total, misses = len(recording("h100")), [gpu for gpu, _, _ in read_misses()]
    yield _figure(_ACCURACY, f"Of the {total} figures, ", str(total - misses.count("h100")), " are within")
    yield _figure(_ACCURACY, "of the H100's and ", str(total - misses.count("h200")), " of the H200's")


def updated_pages() -> dict[Path, str]:
    pages: dict[Path, str] = {}
    for page, pattern, passage in passages():
        text = pages.get(page) or page.read_text(encoding="utf-8")
        if not (found := re.search(pattern, text)):
            raise LookupError(f"{page} no longer has the words that validation/figures.py looks for: {pattern}")
        pages[page] = text[: found.start(1)] + passage + text[found.end(1) :]
    return pages
