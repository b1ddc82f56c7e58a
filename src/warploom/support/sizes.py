"""Rounds sizes, and puts them into words."""


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def count_of(count: int, noun: str) -> str:
    """`1 byte`, `4,000 bytes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
