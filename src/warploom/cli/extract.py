"""`warploom extract`: saves the PTX and cubins of a file."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from warploom.cli.streams import say
from warploom.errors import InputError
from warploom.isa.binary.files import read_file
from warploom.isa.binary.libraries import linked_libraries
from warploom.isa.binary.saving import save
from warploom.isa.binary.targets import Target
from warploom.support.sizes import count_of


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="an executable, library, object, archive, fat binary or cubin")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--arch", metavar="sm_NN", help="only the images for this target")
    add("--unlinked", action="store_true", help="also the unlinked code of an -rdc=true build")
    add("--libraries", action="store_true", help="also the linked libraries (always, if FILE has no device code)")


def main(arguments: Namespace) -> int:
    wanted = arguments.arch and Target.parse(arguments.arch)
    files = [read_file(arguments.file, arguments.unlinked)]
    if arguments.libraries or not files[0].images:
        files += linked_libraries(files[0], arguments.unlinked).with_device_code
    saved = 0
    for file in files:
        numbers: Counter[str] = Counter()
        for image in file.images:
            numbers[image.kind] += 1
            if wanted in (None, image.target):
                suffix = f".{numbers[image.kind]}.{image.target}.{image.kind}"
                save(arguments.output, file.path.name, suffix, image.content())
                saved += 1
    if not saved:
        raise InputError(f"{arguments.file}: holds no device code" + (f" for {wanted}" if wanted else ""))
    say(f"saved {count_of(saved, 'image')} in {arguments.output}")
    return 0
