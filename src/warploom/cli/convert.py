"""`warploom convert`: writes a file's device code as PTXPlus text."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from warploom.errors import InputError
from warploom.support.files import OutputFile, refuse_overwriting
from warploom.support.inputs import read_bytes
from warploom.support.sizes import count_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, help="an executable, library, object or cubin, or the text of cuobjdump -ptx -elf -sass"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.ptxplus", help="the file to write")
    parser.add_argument("--arch", metavar="sm_NN", help="the code that this GPU would run; default: the newest")
    parser.add_argument("--isa", choices=("auto", "ptx", "sass"), default="auto", help="as for `warploom run`")
    parser.add_argument("--kernel", metavar="TEXT", default="", help="only the kernels whose mangled name holds TEXT")
    parser.add_argument("--force", action="store_true", help="overwrite the output, which may hold your edits")


def main(arguments: Namespace) -> int:
    from warploom.cli.conversion import convert_file
    from warploom.isa.binary.targets import Target
    from warploom.isa.program.printer import format_module

    output, capability = OutputFile(arguments.output), arguments.arch and Target.parse(arguments.arch).capability
    refuse_overwriting([output], [arguments.file])
    modules = convert_file(arguments.file, capability, arguments.isa, arguments.kernel)
    content = "\n".join(map(format_module, modules)).encode()
    if output.holds_data and not arguments.force and read_bytes(output.path) != content:
        raise InputError(f"{output.path} exists with other content; use --force to overwrite it")
    output.write(content)
    kernels = sum(len(module.kernel_names) for module in modules)
    print(f"warploom: wrote {count_of(kernels, 'kernel')} to {output.path}", file=sys.stderr)
    return 0
