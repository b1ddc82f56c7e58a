"""Writes the kernels. Their results do not depend on the order in which lanes run.

Where a piece of code has a mask, that variable holds exactly the lanes that run it, so it can vote and shuffle. Where
it has none, lanes are free to jump out of it without telling the others.
"""

import hashlib
import random
from typing import NamedTuple

import numpy as np

PROGRAMS_PER_UNIT = 10
THREADS = 64
RESULT_WORDS = 4 * THREADS  # each thread's result, its own counter, then shared counters and each warp's locks
NVCC_FLAGS = ("-arch=sm_90", "-w")
PRELUDE = """
typedef unsigned u32;
#define LANE (threadIdx.x & 31)
#define OWN (out + 64 + threadIdx.x)
#define COUNTERS (out + 128)
#define LOCKS (out + 192 + (threadIdx.x & 32))
#define MIX(value) x = (x ^ x >> 15) * 0x2c1b3c6du + (value)
__shared__ u32 tile[64];
"""
PARAMETERS = "(u32* out, u32 x, u32 depth, u32 mask)"
CONDITIONS = (
    "x >> {bit} & 1",
    "x >> {bit} & 3",
    "(x >> {bit} & 7) == 0",
    "LANE < {bit}",
    "(LANE + {bit}) % 3 == 0",
    "LANE & {small}",
    "x % 5 < 2",
    "depth & {small}",
)
ALONE = (
    "MIX({number});",
    "MIX(LANE * {number});",
    "*OWN ^= x;",
    "atomicAdd(COUNTERS + (x & 7), x);",
    "atomicXor(COUNTERS + 8 + (x & 7), x);",
    "atomicMax(COUNTERS + 16 + (x & 7), x);",
    "atomicAdd(COUNTERS + 24, 1);",
    "MIX(atomicAdd(OWN, x));",
    "MIX(*(volatile u32*)OWN);",
    "MIX(__float_as_uint(__uint_as_float(x & 0x3fffffff) / (LANE + 3.0f)));",
    "MIX(((unsigned long long)x << (x & 16)) / (LANE + 7));",
    'asm("{{ ways: .branchtargets A, B, C, D; brx.idx %1, ways; A: add.u32 %0, %0, {number}; bra Z;'
    ' B: brev.b32 %0, %0; C: mul.lo.u32 %0, %0, 77; bra Z; D: not.b32 %0, %0; Z: }}" : "+r"(x) : "r"(x >> {bit} & 3));',
)
TOGETHER = (
    "MIX(__ballot_sync({mask}, {condition}));",
    "MIX(__ballot_sync({mask}, {condition}));",
    "MIX(__any_sync({mask}, {condition}));",
    "MIX(__all_sync({mask}, {condition}));",
    "MIX(__shfl_sync({mask}, x, __ffs({mask}) - 1));",
    "MIX(__shfl_sync({mask}, x, {mask} >> (LANE ^ {small}) & 1 ? LANE ^ {small} : LANE));",
    "MIX(__match_any_sync({mask}, x >> {bit} & 3));",
    "MIX(__reduce_add_sync({mask}, x));",
    "__syncwarp({mask});",
    "tile[threadIdx.x] = x; __syncwarp({mask}); MIX(tile[(threadIdx.x & 32) + 31 - __clz({mask})]);"
    " __syncwarp({mask});",
)
SPINNING = (
    "{{ u32* lock = LOCKS + (x & 3); while (atomicCAS(lock, 0, 1)) {{}} __threadfence();"
    " *(volatile u32*)(lock + 4) += x; __threadfence(); atomicExch(lock, 0); }}",
    "{{ u32 seen = LOCKS[8], old; do {{ old = seen; seen = atomicCAS(LOCKS + 8, old, old + x); }}"
    " while (seen != old); }}",
    "{{ u32 ticket = atomicAdd(LOCKS + 9, 1); while (*(volatile u32*)(LOCKS + 10) != ticket) __nanosleep(20);"
    " atomicAdd(LOCKS + 10, 1); }}",
)
MOST_CALLS = 24  # that one thread makes from one call site, so that every kernel is short


class Scope(NamedTuple):
    mask: str | None
    jumps: tuple[str, ...]  # statements that leave it
    levels: int  # how much deeper statements may nest
    repeats: int  # the most times that a thread runs it


class Callee(NamedTuple):
    expression: str
    needs_mask: bool
    calls: int  # the most that one call leads to


class ProgramWriter:
    def __init__(self, number: int) -> None:
        self._random = random.Random(f"divergence {number}")
        self._name, self._spins = kernel_name(number), spins(number)
        self._names = 0
        self._callees: list[Callee] = []
        self._alone = self._random.sample(ALONE, 4)

    def lines(self) -> list[str]:
        votes = self._chance(0.75)
        lines = []
        for _ in range(self._random.choice((0, 0, 1, 1, 2))):
            lines += self._functions(votes and self._chance(0.6))
        lines += [f'extern "C" __global__ void {self._name}(u32* out, u32 depth) {{', "u32 mask = ~0u;"]
        lines.append("u32 x = (threadIdx.x + depth) * 0x9e3779b9u;")
        scope = Scope("mask" if votes else None, ("{ out[threadIdx.x] = x; return; }",), 3, 1)
        for _ in range(2):
            lines += self._compound(scope)
            if self._callees:
                lines += self._call(scope)
            if self._spins:
                lines += self._spin()
            if self._chance(0.15):
                lines.append("__syncthreads();")
        return [*lines, "out[threadIdx.x] = x;", "}"]

    def _functions(self, votes: bool) -> list[str]:
        """One function, or a few that are called through a table. They may call themselves or each other."""
        name, count, recursions = self._fresh(f"{self._name}_f"), self._random.choice((1, 1, 2, 4)), self._below(3)
        members = [f"{name}_{index}" for index in range(count)]
        lines = [f"__device__ __noinline__ u32 {member}{PARAMETERS};" for member in members]
        if count > 1:
            lines.append(f"__device__ u32 (*{name}[]){PARAMETERS} = {{{', '.join(members)}}};")
        callee = Callee(f"{name}[x >> 9 & {count - 1}]" if count > 1 else members[0], votes, (1, 4, 8)[recursions])
        for member in members:
            scope = Scope("mask" if votes else None, ("return x;",), 2 if count == 1 else 1, callee.calls * 3)
            lines += [f"__device__ __noinline__ u32 {member}{PARAMETERS} {{", *self._statement(scope)]
            for level in range(recursions):
                deeper = self._invoke(callee, "depth / 2" if level else "depth - 1", "{mask}")
                lines += self._only_if(scope, f"depth && ({self._condition()})" if level else "depth", deeper)
                lines += self._simple(scope)
            lines += ["return x;", "}"]
        self._callees.append(callee)
        return lines

    def _invoke(self, callee: Callee, depth: str, mask: str | None) -> str:
        if callee.needs_mask and "[" in callee.expression:
            mask = f"__match_any_sync({mask}, {callee.expression.partition('[')[2][:-1]})"
        return f"MIX({callee.expression}(out, x, {depth}, {mask if callee.needs_mask else 0}));"

    def _only_if(self, scope: Scope, condition: str, statement: str) -> list[str]:
        taken = self._fresh("taken")
        start, inner = self._subset(scope, taken)
        return [f"bool {taken} = {condition};", *start, f"if ({taken}) {{", statement.format(mask=inner.mask), "}"]

    def _call(self, scope: Scope) -> list[str]:
        allowed = [each for each in self._callees if scope.mask or not each.needs_mask]
        allowed = [each for each in allowed if each.calls * scope.repeats <= MOST_CALLS]
        if not allowed:
            return self._simple(scope)
        depth = self._random.choice(("LANE & 3", "x >> 20 & 3", "2"))
        return [self._invoke(self._random.choice(allowed), depth, scope.mask)]

    def _block(self, scope: Scope) -> list[str]:
        return [line for _ in range(self._random.choice((1, 1, 2))) for line in self._statement(scope)]

    def _statement(self, scope: Scope) -> list[str]:
        if scope.levels > 0 and self._chance(0.55):
            return self._compound(scope)
        if scope.jumps and self._chance(0.2):
            return self._jump(scope)
        if self._spins and self._chance(0.15):
            return self._spin()
        return self._call(scope) if self._chance(0.25) else self._simple(scope)

    def _simple(self, scope: Scope) -> list[str]:
        choices = TOGETHER if scope.mask and self._chance(0.5) else self._alone
        return [self._filled(self._random.choice(choices), mask=scope.mask, condition=self._condition())]

    def _spin(self) -> list[str]:
        return [self._filled(self._random.choice(SPINNING))]

    def _compound(self, scope: Scope) -> list[str]:
        if scope.mask and self._chance(0.15):
            scope = scope._replace(mask=None, jumps=())
        kinds = [self._branch, self._branch, self._loop, self._loop, self._loop, self._skip, self._switch]
        kinds += [self._teams, self._meeting, self._departure] if scope.mask else [self._tangle]
        return ["{", *self._random.choice(kinds)(scope._replace(levels=scope.levels - 1)), "}"]

    def _subset(self, scope: Scope, condition: str) -> tuple[list[str], Scope]:
        """The scope of the lanes in which a condition holds, and the lines that find its mask."""
        return self._with_mask(scope, f"__ballot_sync({scope.mask}, {condition})")

    def _with_mask(self, scope: Scope, value: str) -> tuple[list[str], Scope]:
        if scope.mask is None:
            return [], scope
        mask = self._fresh("mask")
        return [f"u32 {mask} = {value};"], scope._replace(mask=mask, jumps=())

    def _branch(self, scope: Scope) -> list[str]:
        taken = self._fresh("taken")
        start, first = self._subset(scope, taken)
        rest, second = self._with_mask(scope, f"{scope.mask} & ~{first.mask}")
        otherwise = ["} else {", *self._block(second)] if self._chance(0.6) else []
        lines = [f"bool {taken} = {self._condition()};", *start, *rest]
        return [*lines, f"if ({taken}) {{", *self._block(first), *otherwise, "}"]

    def _loop(self, scope: Scope) -> list[str]:
        left = self._fresh("left")
        count = self._random.choice(("x >> 11 & 3", "x >> 17 & 3", "LANE & 3", "depth & 3"))
        start, looping = self._with_mask(scope._replace(repeats=scope.repeats * 3), f"{scope.mask}")
        lines = [f"int {left} = {count};", *start, *(["#pragma unroll 1"] if self._chance(0.8) else [])]
        if scope.mask is None:
            body = self._block(looping._replace(jumps=(*scope.jumps, "break;", "continue;")))
            return [*lines, f"while ({left}-- > 0) {{", *body, "}"]
        lines.append(f"while (({looping.mask} = __ballot_sync({looping.mask}, {left} > 0)), {left}-- > 0) {{")
        if self._chance(0.6):
            return [*lines, *self._block(looping._replace(jumps=("break;",))), "}"]
        # Lanes that continue are back for the next vote, so they leave only a copy of the mask.
        start, one_pass = self._with_mask(looping, f"{looping.mask}")
        return [*lines, *start, *self._block(one_pass._replace(jumps=("continue;",))), "}"]

    def _skip(self, scope: Scope) -> list[str]:
        label = self._fresh("past")
        start, inner = self._with_mask(scope, f"{scope.mask}")
        jump = inner._replace(jumps=(f"goto {label};",))
        inner = inner._replace(jumps=(*inner.jumps, *jump.jumps))
        return ["{", *start, *self._statement(inner), *self._jump(jump), *self._statement(inner), "}", f"{label}:;"]

    def _switch(self, scope: Scope) -> list[str]:
        choice, cases = self._fresh("choice"), self._random.choice((3, 5, 8))
        start, inner = self._with_mask(scope, f"__match_any_sync({scope.mask}, {choice})")
        inner = inner._replace(levels=0)
        lines = [f"u32 {choice} = (x >> 7) % {cases + 1};", *start, f"switch ({choice}) {{"]
        for case in range(cases):
            falls_through = self._chance(0.2)
            lines += [f"case {case}: {{", *self._statement(inner), "}" if falls_through else "} break;"]
        return [*lines, "}"]

    def _tangle(self, scope: Scope) -> list[str]:
        """A loop with two ways in."""
        left, top, middle = self._fresh("left"), self._fresh("top"), self._fresh("middle")
        inner = scope._replace(repeats=scope.repeats * 3)
        lines = [f"int {left} = x >> 13 & 3;", f"if ({self._condition()}) goto {middle};"]
        lines += [f"{top}: {{", *self._statement(inner), "}", f"{middle}: {{", *self._statement(inner), "}"]
        return [*lines, f"if (--{left} > 0) goto {top};"]

    def _teams(self, scope: Scope) -> list[str]:
        """Lanes run the same instructions under different masks."""
        team = self._random.choice((f"__match_any_sync({scope.mask}, x % 3)", f"{scope.mask} & 255u << (LANE & 24)"))
        start, inner = self._with_mask(scope, team)
        return [*start, *self._block(inner)]

    def _meeting(self, scope: Scope) -> list[str]:
        """Lanes meet from the two sides of a branch."""
        template = self._random.choice(TOGETHER)
        alone = scope._replace(mask=None, jumps=(), levels=0)
        first, second = (
            [*self._statement(alone), self._filled(template, mask=scope.mask, condition=self._condition())]
            for _ in range(2)
        )
        return [f"if ({self._condition()}) {{", *first, "} else {", *second, *self._simple(alone), "}"]

    def _departure(self, scope: Scope) -> list[str]:
        return [*self._jump(scope), *self._block(scope)] if scope.jumps else self._loop(scope)

    def _jump(self, scope: Scope) -> list[str]:
        jump, leaves = self._random.choice(scope.jumps), self._fresh("leaves")
        condition = f"({self._condition()}) && x >> 27 & 1"
        if scope.mask is None:
            return [f"if ({condition}) {jump}"]
        return ["{", f"bool {leaves} = {condition};", *self._leave(scope, leaves, jump), "}"]

    def _leave(self, scope: Scope, leaves: str, jump: str) -> list[str]:
        """Some lanes jump, perhaps from deep inside other statements. All learn beforehand which lanes those are."""
        lines, leavers = self._subset(scope, leaves)
        deeper = scope._replace(levels=scope.levels - 1)
        if scope.levels <= 0 or self._chance(0.4):
            lines += [f"if ({leaves}) {{", *self._simple(leavers), jump, "}"]
        elif jump in ("break;", "continue;") or self._chance(0.5):
            taken = self._fresh("taken")
            start, inner = self._subset(deeper, taken)
            lines += [f"bool {taken} = {leaves} || {self._condition()};", *start, f"if ({taken}) {{"]
            lines += [*self._simple(inner), *self._leave(inner, leaves, jump), *self._statement(inner), "}"]
        else:
            left, now = self._fresh("left"), self._fresh("leaves")
            start, inner = self._with_mask(deeper._replace(repeats=scope.repeats * 3), f"{scope.mask}")
            lines += [f"int {left} = 1 + x % 3;", *start, "#pragma unroll 1"]
            lines.append(f"while (({inner.mask} = __ballot_sync({inner.mask}, {left} > 0)), {left}-- > 0) {{")
            lines += [f"bool {now} = {leaves} && !{left};", *self._leave(inner, now, jump), *self._simple(inner), "}"]
        return [*lines, f"{scope.mask} &= ~{leavers.mask};"]

    def _condition(self) -> str:
        return self._filled(self._random.choice(CONDITIONS))

    def _filled(self, template: str, **given: str | None) -> str:
        return template.format(bit=3 + self._below(26), small=1 + self._below(7), number=self._below(1000), **given)

    def _fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def _below(self, limit: int) -> int:
        return self._random.randrange(limit)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def kernel_name(number: int) -> str:
    return f"program{number}"


def spins(number: int) -> bool:
    """Whether it has locks, so that its instruction count may follow the timing."""
    return number % 10 == 9


def argument(number: int) -> int:
    """The kernel's `depth`, which the compiler cannot know."""
    return 4 * number + 2 + number % 2


def source(unit: int) -> str:
    """Several programs are compiled together, and always the same ones, since each can change the others' code."""
    numbers = range(unit * PROGRAMS_PER_UNIT, (unit + 1) * PROGRAMS_PER_UNIT)
    return "\n".join((PRELUDE, *(line for number in numbers for line in ProgramWriter(number).lines()), ""))


def fingerprint(results: np.ndarray) -> str:
    return hashlib.sha256(results.tobytes()).hexdigest()[:16]
