"""Splits text into tokens, and turns a token's index back into a place for an error message."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, chain, islice
from typing import NamedTuple, TypeVar

from warploom.errors import InputError
from warploom.isa.program.spelling import DOTTED_WORD, IDENTIFIER, is_identifier, unquote

T = TypeVar("T")

END = ""
# Strings and comments match even when left open, so that no input makes a scan start over.
STRING = r'"(?:[^"\\\n]|\\.)*+"?'
COMMENT = r"//.*|/\*(?s:.*?)(?:\*/|\Z)|#[ \t]*+(?:line\b|\d).*|@@DWARF.*"

_TOKEN = re.compile(
    rf"""(?u:\s)*+([,;] | {IDENTIFIER}(?:{DOTTED_WORD})*+ | (?:\d++\.?|\.\d)\d*+[eE][+-]\d++ | \d[\w.]*+ | {DOTTED_WORD}
    | {STRING} | << | >> | [<>=!]= | && | \|\| | \S)""",
    re.VERBOSE | re.ASCII,
)
_STRING_OR_COMMENT = re.compile(f"{STRING}|{COMMENT}")
_CLOSED_STRING = re.compile(STRING.removesuffix("?"))
_DOTTED_WORD = re.compile(DOTTED_WORD, re.ASCII)
_EXCERPT_COLUMNS = 60


class Span(NamedTuple):
    start: int
    end: int


class SourceText(NamedTuple):
    text: str
    origin: str

    def error(self, position: int, message: str) -> InputError:
        line_start = self.text.rfind("\n", 0, position) + 1
        line = self.text.count("\n", 0, position) + 1
        before = self.text[max(line_start, position - _EXCERPT_COLUMNS) : position].lstrip()
        after = self.text[position : position + _EXCERPT_COLUMNS].partition("\n")[0]
        excerpt = "".join(character if character.isprintable() else " " for character in before + after)
        place = f"{self.origin}:{line}:{position - line_start + 1}"
        return InputError(f"{place}: {message}\n  {excerpt.rstrip()}\n  {' ' * len(before)}^")

    def without_comments(self, span: Span) -> str:
        """The text of `span`, with every other character still in its line and column."""

        def blank(match: re.Match[str]) -> str:
            found = match[0]
            if found[0] == '"':
                return found
            if found[1] == "*" and not found.endswith("*/", 2):
                raise self.error(span.start + match.start(), "expected '*/' to close this comment")
            return "\n".join([" " * len(line) for line in found.split("\n")])

        return _STRING_OR_COMMENT.sub(blank, self.text[span.start : span.end])


def is_name(token: str) -> bool:
    """Whether `token` can be declared: an identifier or, as PTXPlus allows, any text in quotes."""
    return is_identifier(token) or _CLOSED_STRING.fullmatch(token) is not None


def name_of(token: str) -> str:
    return unquote(token) if token[0] == '"' else token


class Tokens:
    """A cursor over the tokens of some spans of a source. Tokens are plain strings, which keeps parsing fast."""

    def __init__(self, source: SourceText, *spans: Span) -> None:
        self.source = source
        self.items: list[str] = []
        self.index = 0
        self.line_ends: list[int] = []  # for each line of the spans, the index that follows its last token
        self.span_starts: list[int] = []  # for each span, the index of its first token
        self._spans = spans
        for span in spans:
            lines = list(map(_TOKEN.findall, map(str.rstrip, source.without_comments(span).split("\n"))))
            self.span_starts.append(len(self.items))
            self.line_ends += islice(accumulate(map(len, lines), initial=len(self.items)), 1, None)
            self.items += chain.from_iterable(lines)
        self.items += (END, END)  # two, so that looking ahead by one is always safe

    def peek(self, ahead: int = 0) -> str:
        return self.items[self.index + ahead]

    def take(self) -> str:
        self.index += 1
        return self.items[self.index - 1]

    def accept(self, token: str) -> bool:
        if self.items[self.index] != token:
            return False
        self.index += 1
        return True

    def expect(self, token: str, what: str = "") -> None:
        if not self.accept(token):
            raise self.expected(what or f"'{token}'")

    def name(self, what: str = "a name") -> str:
        if not is_name(self.peek()):
            raise self.expected(what)
        return name_of(self.take())

    def string(self) -> str:
        if not _CLOSED_STRING.fullmatch(self.peek()):
            raise self.expected("a string in double quotes")
        return unquote(self.take())

    def dotted_words(self) -> list[str]:
        """The words, without their dots, that stand apart from what they modify, as in `ld .global .f32`."""
        words = []
        while _DOTTED_WORD.fullmatch(self.peek()) and not self.peek()[1:].isdigit():
            words.append(self.take()[1:])
        return words

    def separated(self, read: Callable[[], T]) -> list[T]:
        """One or more of what `read` reads, with commas between them."""
        found = [read()]
        while self.accept(","):
            found.append(read())
        return found

    def until(self, closer: str, read: Callable[[], T]) -> list[T]:
        """A list with commas, perhaps empty, and the `closer` that ends it."""
        found = [] if self.peek() == closer else self.separated(read)
        self.expect(closer, f"',' or '{closer}'")
        return found

    def expected(self, what: str, index: int | None = None) -> InputError:
        """The error for finding the token at `index`, by default the next one, in the place of `what`."""
        index = self.index if index is None else index
        token = self.items[index]
        found = "the end of the file" if token == END else repr(token[:_EXCERPT_COLUMNS])
        return self.source.error(self._position(index), f"expected {what}, found {found}")

    def _position(self, index: int) -> int:
        which = bisect_right(self.span_starts, index) - 1
        span = self._spans[which]
        text = self.source.without_comments(span).rstrip()
        match = next(islice(_TOKEN.finditer(text), index - self.span_starts[which], None), None)
        return span.start + (match.start(1) if match else len(text))
