"""Atomics and reductions: what each returns, and what it leaves in memory."""

from collections.abc import Iterator
from itertools import product

from conformance.instructions.floating import FLOATS
from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of
from conformance.values import KINDS

OPERATION = "<.add,.min,.max,.inc,.dec,.and,.or,.xor,.exch><,.noftz>"
WORDS = ("b16", "b32", "b64", "u32", "s32", "u64", "s64")


def vector(name: str, kind: str, count: int) -> str:
    return "{" + ", ".join(f"%{name}{index}:{kind}" for index in range(count)) + "}"


def forms() -> Iterator[Form]:
    for space, t in product(("global", "shared"), (*WORDS, *FLOATS)):
        cell, access = f"[%{space}]", f"{space}.b{KINDS[t].bits}"
        for before, named, at in (("", f".{space}", cell), (f"cvta.{space}.u64 %at, %{space}; ", "", "[%at]")):
            store, load = f"{before}st.{access} {cell}, %a:{t}", f"ld.{access} %d2:{t}, {cell}"
            yield from expand(f"{store}; atom{named}{OPERATION}.{t} %d:{t}, {at}, %b:{t}; {load}")
            yield from expand(f"{store}; atom{named}.cas.{t} %d:{t}, {at}, %b:{t}, %c:{t}; {load}")
            yield from expand(f"{store}; red{named}{OPERATION}.{t} {at}, %b:{t}; {load}")
    for t, count in product(FLOATS, (2, 4, 8)):
        given, returned, kind = vector("b", t, count), vector("d", t, count), KINDS[t]
        cells = list(enumerate(f"[%global+{index * kind.bytes}]" for index in range(count)))
        store = "; ".join(f"st.global.b{kind.bits} {at}, %a{index}:{t}" for index, at in cells)
        load = "; ".join(f"ld.global.b{kind.bits} %dm{index}:{t}, {at}" for index, at in cells)
        operation = f"global<.add,.min,.max><,.noftz>.v{count}.{t}"
        yield from expand(f"{store}; atom.{operation} {returned}, [%global], {given}; {load}", 2048)
        yield from expand(f"{store}; red.{operation} [%global], {given}; {load}", 2048)
    for space, (operation, sources) in product(("global", "shared"), (("exch", "new"), ("cas", "expected, new"))):
        yield from expand(
            f".reg .b128 expected, new, old; st.{space}.v2.b64 [%{space}], {vector('a', 'agreeing64', 2)}; "
            f"mov.b128 expected, {{%a0, %a1}}; st.{space}.b8 [%{space}+8], %e:lane; "
            f"mov.b128 new, {vector('c', 'b64', 2)}; atom.{space}.{operation}.b128 old, [%{space}], {sources}; "
            f"mov.b128 {vector('d', 'b64', 2)}, old; ld.{space}.v2.b64 {vector('dm', 'b64', 2)}, [%{space}]",
            2048,
        )


SUITE = suite_of(forms)
