"""Products and sums with no rounding mode, which ptxas may fuse."""

import hashlib
import re
from collections.abc import Iterator

from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of
from conformance.values import KINDS

CASES = 1024
GRAPHS = 320
GRAPH_TYPES = ("f32", "f16x2", "f32", "f64", "f32", "f16", "bf16", "bf16x2")
# Over inputs a, b, c and e, temporaries m and n, and results d and d2. T is the type, and W its width.
PATTERNS = (
    "mul<,.rn,.ftz,.sat>.T m, a, b; <add,sub><,.rn,.ftz,.sat>.T d, m, c",
    "mul.T m, a, b; sub.T d, c, m",
    "mul.T m, a, b; <neg.T,abs.T,mov.W> n, m; <add,sub>.T d, c, n",
    "mul.T m, a, b; mul.T n, c, e; <add,sub>.T d, n, m",
    "mul.T m, a, b; add.T d, m, c; <sub,add.rn,mul,min>.T d2, e, m",
    "mul.T d2, a, b; add.T d, d2, c",
    "mul.T m, a, b; add.T d, m, m",
    "mul.T m, a, b; mov.W a, e; add.T d, m, c; mov.W d2, a",
    "mul.T a, a, b; add.T a, a, c; mul.T a, a, e; sub.T d, a, b",
    "mul.T m, a, b; @%p:pred add.T d, m, c",
    "mov.W m, e; @%p:pred mul.T m, a, b; add.T d, m, c",
    "mul.T m, a, b; @%p:pred bra SKIP; add.T d, m, c; SKIP: mov.W d2, e",
    "mov.T n, 0.3; mul.T m, a, <1.7,n>; mov.W a, e; @%p:pred bra SKIP; sub.T d, c, m; SKIP: <add,min>.T d2, m, a",
    "mul.T m, a, b; <div.rn,div.full,min>.T n, c, e; add.T d, m, n",
    "mul.T m, a, b; <sqrt,rcp>.rn.T n, c; add.T d, m, n",
    "div<.approx,.full><,.ftz>.T m, a, b; add<,.ftz>.T d, m, c",
    "<rcp,sqrt,rsqrt,ex2>.approx<,.ftz>.T m, a; sub<,.ftz>.T d, c, m",
)


def spelled(statements: str, type: str) -> str:
    width = f"b{KINDS[type].bits}"
    statements = re.sub(r"(?<= )([abcefg]|d\d?)\b", rf"%\1:{type}", statements)
    return f".reg .{width} m, n, o, r; " + statements.replace(".T", f".{type}").replace(".W", f".{width}")


def graph(seed: int) -> str:
    """Sums that compete for a few shared products, each summed at least once."""
    picks = iter(hashlib.shake_128(str(seed).encode()).digest(64))
    products = dict(list({"m": "a, b", "n": "c, e", "o": "a, f", "r": "b, g"}.items())[: 2 + seed % 3])
    terms, pairs = [*products, "f", "g"], []
    for first in [*products, *(terms[next(picks) % len(products)] for _ in range(next(picks) % 3))]:
        pair = {first, terms[next(picks) % len(terms)]}
        if len(pair) == 2 and pair not in pairs:
            pairs.append(pair)
    statements = [f"mul.T {name}, {factors}" for name, factors in products.items()]
    for index, pair in enumerate(sorted(pairs, key=lambda _: next(picks))):
        sources = ", ".join(sorted(pair, reverse=next(picks) % 2 == 0))
        statements.append(f"{('add', 'sub')[next(picks) % 2]}.T d{index}, {sources}")
    return "; ".join(statements)


def forms() -> Iterator[Form]:
    for type in ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2"):
        for pattern in PATTERNS:
            yield from expand(spelled(pattern, type), CASES)
    for seed in range(GRAPHS):
        yield Form(spelled(graph(seed), GRAPH_TYPES[seed % len(GRAPH_TYPES)]), CASES)


SUITE = suite_of(forms)
