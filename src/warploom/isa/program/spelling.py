"""How names and strings are spelt in PTXPlus text: what the printer and the parser must agree on."""

import re

IDENTIFIER = r"(?:[A-Za-z_$]|%[\w$])[\w$]*+"
DOTTED_WORD = r"\.\w++(?:::\w++)*+"
PHYSICAL_REGISTER = re.compile(r"(U?[RP]|B)(0|[1-9]\d{0,2})(?:\.([1-9]\d{0,3}))?(?:\.(.+))?", re.ASCII)
MACHINE_CONSTANTS = {"RZ": 0, "URZ": 0, "PT": 1, "UPT": 1}

_ISA_DIRECTIVE = re.compile(r"(?m)^[ \t]*\.isa\s")
_IDENTIFIER = re.compile(IDENTIFIER, re.ASCII)
_RESERVED = frozenset({"_", "WARP_SZ", *MACHINE_CONSTANTS})
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", '"': '"', "\\": "\\"}
_ESCAPED = {letter.encode(): character.encode() for character, letter in _ESCAPES.items()}


def is_ptxplus(text: str) -> bool:
    """As against plain PTX, which ptxas can assemble."""
    return _ISA_DIRECTIVE.search(text) is not None


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


def spell_name(name: str) -> str:
    """A name as it is written: in quotes if it would otherwise be read as something else."""
    plain = is_identifier(name) and name not in _RESERVED and not PHYSICAL_REGISTER.fullmatch(name)
    return name if plain else quote(name)


def quote(text: str) -> str:
    def escape(character: str) -> str:
        if character in _ESCAPES:
            return "\\" + _ESCAPES[character]
        if character.isprintable():
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))

    return '"' + "".join(map(escape, text)) + '"'


def unquote(string: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if len(match[1]) == 3 else _ESCAPED.get(match[1], match[1])

    return _ESCAPE.sub(unescape, string[1:-1].encode(errors="surrogateescape")).decode(errors="surrogateescape")
