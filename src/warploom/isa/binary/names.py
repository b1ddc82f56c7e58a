"""Names that come from a binary, and so cannot be trusted."""

import re

_MAX_STEM_CHARACTERS = 48  # a file name holds 255 bytes, and a character takes up to four


def safe_stem(name: str) -> str:
    """One plain word: no folder, no leading dot or dash, nothing that a shell reads."""
    return re.sub(r"^[.-]|[^\w.+-]", "_", name.rpartition("/")[2])[:_MAX_STEM_CHARACTERS] or "_"


def printable(text: str) -> str:
    """One line, with no control codes for a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
