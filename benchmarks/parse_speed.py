"""How fast PTX is parsed, in lines per CPU second.

python benchmarks/parse_speed.py FILE.ptx...    # real code, such as what `warploom extract` writes
python benchmarks/parse_speed.py                # text of several shapes at two sizes: the rates should agree
"""

import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from warploom.isa.ptx.parser import parse_module

SIZES = (20_000, 200_000)


def kernel(body: str) -> str:
    return f".entry k() {{\n.reg .b32 %r<1000000>;\n{body}}}\n"


def lines(pattern: str, count: int) -> str:
    return "".join(pattern.format(n=n, m=n + 1) + "\n" for n in range(count))


SHAPES: dict[str, Callable[[int], str]] = {
    "arithmetic": lambda count: kernel(lines("mad.lo.s32 %r{m}, %r{n}, 3, %r0;", count)),
    "loads": lambda count: kernel(lines("ld.shared.u32 %r{m}, [%r0+{n}];", count)),
    "labels": lambda count: kernel(lines("L{n}:\nbra L{n};", count // 2)),
    "repeated names": lambda count: kernel(lines("{{\n.reg .b32 t;\nmov.b32 t, %r{n};\n}}", count // 4)),
    "comments": lambda count: kernel(lines('/* }} */ ret; // "{{', count)),
    "small kernels": lambda count: lines(".entry k{n}(\n.param .u64 p)\n{{\nret;\n}}", count // 5),
    "byte table": lambda count: ".global .b8 table[] = {\n" + lines("1, 2, 3, 4, 5, 6, 7, 8,", count) + "0};",
}


def report(name: str, texts: Iterable[tuple[str, str]]) -> None:
    count, finding, parsing = 0, 0.0, 0.0
    for text, origin in texts:
        start = time.process_time()
        module = parse_module(text, origin)
        found = time.process_time()
        list(module.functions.values())
        finding += found - start
        parsing += time.process_time() - start
        count += text.count("\n")
    print(f"{name:16}{count:12,}{count / finding:18,.0f}{count / parsing:18,.0f}")


def main() -> None:
    print(f"{'':16}{'lines':>12}{'finding bodies':>18}{'parsing all':>18}")
    if paths := sys.argv[1:]:
        report(f"{len(paths)} files", ((Path(path).read_text(), path) for path in paths))
        return
    for name, shape in SHAPES.items():
        for size in SIZES:
            report(name, [(".target sm_90\n" + shape(size), name)])


if __name__ == "__main__":
    main()
