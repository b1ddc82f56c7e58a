"""Device code from the text that `cuobjdump -ptx -elf -sass` prints.

The `-elf` part lists every section that matters, so each cubin is put together again and then read like any other.
"""

import re
import struct
from collections.abc import Iterator
from itertools import accumulate

from warploom.errors import InputError, UnsupportedError
from warploom.isa.binary import cubin
from warploom.isa.binary.cubin import Attribute
from warploom.isa.binary.image import Image, ImageKind, ptx_image
from warploom.isa.binary.relocations import RELOCATION_TYPES
from warploom.isa.binary.targets import Target

_IMAGE_START = re.compile(r"^(?=Fatbin \w+ code:|64-?bit (?:ELF|elf):)", re.MULTILINE)
_ELF_HEADER = re.compile(r"64-?bit (?:ELF|elf): type=(\w+),.*?sm=(\d+a?)")
_SECTION_ROW = re.compile(r"^ +[0-9a-f]+ +[0-9a-f]+ +([0-9a-f]+) +\w+ +([0-9a-f]+) .* (\S+)$", re.MULTILINE)
_BODY = re.compile(r"^(?:\.section )?(\.\S+)[^\n]*\n((?:(?!\.)[^\n]*\n)*)", re.MULTILINE)
_HEX_ROW = re.compile(r"^(?:0x[0-9a-f]+ *)+$", re.MULTILINE)
_ATTRIBUTE = re.compile(r"Attribute:\s+EI(?:COMPAT_)?_?ATTR_(\w+)\n\s+Format:.*\n(?:\s+Value:(.*))?")
_HEX_NUMBER = re.compile(r"\b0x[0-9a-f]+\b")
_RELOCATION_NUMBERS = {f"R_CUDA_{kind.name}": number for number, kind in RELOCATION_TYPES.items()}
_SYMBOL_WORDS = {"OBJECT": cubin.OBJECT, "FUNC": cubin.FUNCTION}
_SYMBOL_FLAGS = {"ENTRY": cubin.ENTRY_FLAG, "MANAGED": cubin.MANAGED_FLAG}
_LOADED = (".text.", ".nv.constant", ".nv.global.init")
_PROGRAM_BITS, _ABI = 1, 8


def is_cuobjdump_text(text: str) -> bool:
    return bool(_IMAGE_START.search(text) or re.search(r"^\tcode for sm_", text, re.MULTILINE))


def read_cuobjdump_text(text: str, origin: str) -> list[Image]:
    images = []
    for part in _IMAGE_START.split(text):
        if header := _ELF_HEADER.match(part):
            try:
                content = _rebuild(part, target := Target.parse(f"sm_{header[2]}"))
            except (KeyError, IndexError, ValueError, struct.error) as error:
                raise InputError(f"{origin}: the dump of an sm_{header[2]} cubin is cut short or damaged") from error
            relocatable = header[1] in ("ET_REL", "1")
            images.append(
                Image(ImageKind.CUBIN, target, origin, memoryview(content), len(content), relocatable=relocatable)
            )
        elif part.startswith("Fatbin ptx") and ".version" in part:
            images.append(ptx_image(part[part.index(".version") :].encode(), origin))
    if not images:
        raise InputError(
            f"{origin}: has no parameters or variables for its code; make it with cuobjdump -ptx -elf -sass"
        )
    return images


def _rebuild(dump: str, target: Target) -> bytes:
    table = dump[: dump.index("\n.section")]
    shapes = {name: (int(size, 16), int(alignment, 16)) for size, alignment, name in _SECTION_ROW.findall(table)}
    bodies = dict(_BODY.findall(dump + "\n"))
    symbols = [row.split() for row in bodies[".symtab"].strip().splitlines()[1:]]
    symbol_names = [row[-1] for row in symbols]
    symbol_strings, name_offsets = _string_table(symbol_names)
    contents = {
        ".strtab": symbol_strings,
        ".symtab": b"".join(map(_symbol, symbols, name_offsets)),
        ".nv.compat": struct.pack("<BBH", 2, Attribute.CUDA_ACCELERATOR_TARGET, bool(target.suffix)),
    }
    for name, (size, _) in shapes.items():
        if name.startswith(_LOADED):
            contents[name] = _hex_bytes(bodies[name], size)
        elif name.startswith(".nv.info"):
            contents[name] = b"".join(_attributes(bodies[name]))
        elif name.startswith(".rel") and name[name.index(".", 1) :].startswith(_LOADED):
            rows = (row.split() for row in bodies[name].splitlines() if "R_CUDA" in row)
            contents[name] = b"".join(_relocation(row, symbol_names) for row in rows)
    shapes.setdefault(".nv.compat", (0, 1))
    return _elf_file({"": (0, 0), **shapes}, contents, target)


def _hex_bytes(body: str, size: int) -> bytes:
    words = " ".join(_HEX_ROW.findall(body)).split()
    content = b"".join(bytes.fromhex(word[2:])[::-1] for word in words)
    if len(content) < size:
        raise ValueError("rows are missing")
    return content[:size]


def _symbol(row: list[str], name_offset: int) -> bytes:
    _, value, size, *middle, section, _ = row
    if middle[0][0].isdigit():  # before CUDA 13 these are numbers
        kind, flags = (int(number, 16) for number in middle)
    else:
        kind = _SYMBOL_WORDS.get(middle[0], 0)
        flags = sum(flag for word, flag in _SYMBOL_FLAGS.items() if word in "".join(middle[3:]))
    return cubin.SYMBOL.pack(name_offset, kind, flags, int(section, 16), int(value, 16), int(size, 16))


def _attributes(body: str) -> Iterator[bytes]:
    for name, text in _ATTRIBUTE.findall(body):
        if name in Attribute.__members__:
            numbers = [int(number, 16) for number in _HEX_NUMBER.findall(text)]
            if name == "REGCOUNT":
                numbers.append(int(text.split()[-1]))
            elif name.startswith("KPARAM_INFO"):
                index, ordinal, offset, size = numbers
                numbers = [index, ordinal | offset << 16, size << cubin.PARAMETER_SIZE_SHIFTS[Attribute[name]]]
            elif name == "MIN_STACK_SIZE" and len(numbers) == 1:
                numbers.append(cubin.UNKNOWN_STACK_BYTES)
            yield struct.pack(f"<BBH{len(numbers)}I", cubin.SIZED_VALUE, Attribute[name], 4 * len(numbers), *numbers)


def _relocation(row: list[str], symbol_names: list[str]) -> bytes:
    offset, *symbol, kind = row[: next(index for index, word in enumerate(row) if word.startswith("R_CUDA")) + 1]
    addend = [int(number, 16) for number in row[len(symbol) + 2 :]]
    if kind not in _RELOCATION_NUMBERS:
        raise UnsupportedError(f"relocation type {kind} is not supported")
    number = _RELOCATION_NUMBERS[kind]
    if not RELOCATION_TYPES[number].size:
        return b""
    if symbol_names.count(symbol[0]) > 1:
        raise UnsupportedError(f"the dump has several symbols named {symbol[0]}; convert the binary itself")
    layout = cubin.RELOCATION_FORMATS[".rela" if addend else ".rel"].replace("q", "Q")
    return struct.pack(layout, int(offset, 16), number, symbol_names.index(symbol[0]), *addend)


def _string_table(names: list[str]) -> tuple[bytes, list[int]]:
    strings = [name.encode() + b"\0" for name in names]
    return b"".join(strings), list(accumulate(map(len, strings), initial=0))


def _elf_file(shapes: dict[str, tuple[int, int]], contents: dict[str, bytes], target: Target) -> bytes:
    contents[".shstrtab"], name_offsets = _string_table(list(shapes))
    data, headers = bytearray(), bytearray()
    for name_offset, (name, (size, alignment)) in zip(name_offsets, shapes.items(), strict=False):
        kind, size = (_PROGRAM_BITS, len(contents[name])) if name in contents else (cubin.NO_BITS, size)
        headers += cubin.SECTION_HEADER.pack(name_offset, kind, 0, cubin.HEADER.size + len(data), size, 0, 0, alignment)
        data += contents.get(name, b"")
    identity = (b"\x7fELF", 2, _ABI, 2, cubin.CUDA_MACHINE)
    table = (cubin.SECTION_HEADER.size, len(shapes), list(shapes).index(".shstrtab"))
    return cubin.HEADER.pack(*identity, cubin.HEADER.size + len(data), target.capability << 8, *table) + data + headers
