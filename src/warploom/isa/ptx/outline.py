"""Finds the bodies of functions and debug sections without reading them."""

import re
from typing import NamedTuple

from warploom.isa.ptx.tokens import COMMENT, STRING, Span

_OPAQUE = f"{STRING}|{COMMENT}|[/#@]"
_PLAIN = r'[^{}"/#@]'
# Each runs to the next brace that is not in a string or comment. The second also passes pairs with nothing nested.
_TO_BRACE = re.compile(rf"(?:{_PLAIN}++|{_OPAQUE})*+")
_TO_BLOCK_BRACE = re.compile(rf"(?:{_PLAIN}++|\{{{_PLAIN}*+\}}|{_OPAQUE})*+")
_KEYWORD = re.compile(rf"{STRING}|{COMMENT}|(\.(?:entry|func|section)\b|=)")


class Body(NamedTuple):
    header_start: int  # of the `.entry`, `.func` or `.section` that it belongs to
    header_line: int
    start: int  # after its opening brace
    end: int  # after its closing brace
    closed: bool  # if not, it ends with the text


def find_bodies(text: str) -> list[Body]:
    bodies = []
    start, counted_to, line = 0, 0, 1
    while (brace := _skip(_TO_BRACE, text, start)) < len(text):
        end = _closing(text, brace)
        keywords = [match for match in _KEYWORD.finditer(text, start, brace) if match[1]]
        if text[brace] == "{" and keywords and keywords[-1][1] != "=":
            header = keywords[-1].start()
            line, counted_to = line + text.count("\n", counted_to, header), header
            bodies.append(Body(header, line, brace + 1, end or len(text), closed=end is not None))
        start = end or len(text)
    return bodies


def spans_around(bodies: list[Body], length: int) -> list[Span]:
    """What is left of a text without its bodies. Each span but the last ends with a body's opening brace."""
    starts = [0, *(body.end for body in bodies)]
    return list(map(Span, starts, [*(body.start for body in bodies), length]))


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _closing(text: str, position: int) -> int | None:
    """Where the group that opens at `position` ends."""
    depth = 0
    while position < len(text):
        depth += 1 if text[position] == "{" else -1
        if depth <= 0:
            return position + 1
        position = _skip(_TO_BLOCK_BRACE, text, position + 1)
    return None
