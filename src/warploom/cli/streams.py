"""Keeps a closed or broken standard stream from costing a command its results."""

import io
import os
import sys
from typing import Any

from warploom.errors import InputError


class _MessageFile(io.FileIO):
    """Drops what cannot be written. A message that nobody can read must not stop the work."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content) or len(content)
        except OSError:
            return len(content)


class _ResultFile(io.FileIO):
    """Turns a failed write into an error that names its cause."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            raise
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or Python would fail again as it exits
            raise InputError(f"cannot write to standard output: {error.strerror}") from error


def say(text: str) -> None:
    """Tells the user something, on standard error."""
    print(f"warploom: {text}", file=sys.stderr, flush=True)


def protect_standard_streams() -> None:
    """Call it before any file is opened."""
    # A file or socket that took a closed stream's number would get all that is printed, here or in the program.
    # So /dev/null takes the number, opened in the wrong direction: using it fails, as using a closed one does.
    for descriptor, direction in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, direction), True)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    if sys.stdout is sys.__stdout__:
        results = io.BufferedWriter(_ResultFile(1, "w", closefd=False))
        sys.stdout = io.TextIOWrapper(results, errors="backslashreplace", line_buffering=results.isatty())
    if sys.stderr is sys.__stderr__:
        messages = io.BufferedWriter(_MessageFile(2, "w", closefd=False))
        sys.stderr = io.TextIOWrapper(messages, errors="backslashreplace", line_buffering=True)
