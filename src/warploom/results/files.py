"""Reads the JSON files that users keep from one release to the next."""

from pathlib import Path
from typing import Any

from warploom.errors import InputError
from warploom.support.inputs import parse_json, read_bytes


def read_versioned(path: Path, what: str, newest_format: int) -> dict[str, Any]:
    """A JSON object with a `format` that this release knows."""
    try:
        content = parse_json(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged, or does not hold {what}: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} does not hold {what}: it has no format number")
    if content["format"] > newest_format:
        raise InputError(f"{path} has format {content['format']}, which needs a newer warploom")
    return content
