"""Changes settings in a description's file, and keeps everything else in it."""

from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from warploom.gpus.calibration.rules import Value
from warploom.support.files import write_file
from warploom.support.inputs import MAX_SETTINGS_BYTES, read_text


class DescriptionFile:
    def __init__(self, path: Path, extends: str | None) -> None:
        """`extends` is for a new file. Without it, the file is read."""
        self._path = path
        if extends:
            self._document = tomlkit.parse(f'# Written by `warploom calibrate`.\nextends = "{extends}"\n')
        else:
            self._document = tomlkit.parse(read_text(path, MAX_SETTINGS_BYTES))

    def set(self, setting: str, value: Value, source: str) -> None:
        *tables, key = setting.split(".")
        table: Any = reduce(lambda outer, name: outer.setdefault(name, tomlkit.table()), tables, self._document)
        item = tomlkit.item(value)
        if not isinstance(table, InlineTable):  # whose entries can have no comments
            item.comment(source).trivia.comment_ws = "  "
        table[key] = item

    def save(self) -> None:
        write_file(self._path, tomlkit.dumps(self._document).encode())
