"""What the GPU gave: for each suite, a JSON file with each case's result under the case's name."""

import base64
import hashlib
import json
import lzma
from pathlib import Path
from typing import NamedTuple

from conformance.suite import Result

FOLDER = Path(__file__).with_name("recordings")
LONGEST_LINE = 400


class Recording(NamedTuple):
    recorded_on: list[str]
    results: dict[str, Result]


def read(suite: str, folder: Path = FOLDER) -> Recording:
    """It is empty if the suite has not been recorded."""
    path = folder / f"{suite}.json"
    return Recording(**json.loads(path.read_text())) if path.exists() else Recording([], {})


def write(suite: str, recording: Recording, folder: Path = FOLDER) -> None:
    """A case has a line of its own, and a long list has one for each item, so that diffs are easy to read."""
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(result, indent=1 if len(json.dumps(result)) > LONGEST_LINE else None)}"
        for name, result in recording.results.items()
    )
    folder.mkdir(parents=True, exist_ok=True)
    text = f'{{"recorded_on": {json.dumps(recording.recorded_on)}, "results": {{\n{lines}\n}}}}\n'
    (folder / f"{suite}.json").write_text(text)


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def pack(content: bytes) -> str:
    """For a result that must be kept whole."""
    return base64.b64encode(lzma.compress(content)).decode()


def unpack(text: str) -> bytes:
    return lzma.decompress(base64.b64decode(text))
