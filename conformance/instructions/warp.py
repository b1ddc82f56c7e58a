"""Warp collectives, over the whole warp, over some of its lanes, and over several groups at once."""

from collections.abc import Iterator

from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of

# Each way of choosing the members: the statements before the collective, and its member mask.
MEMBERS = (
    ("", "-1"),
    ("vote.sync.ballot.b32 %d3:b32, %e:pred, -1; @%e ", "%d3"),
    ("match.any.sync.b32 %d3:b32, %e:agreeing32, -1; ", "%d3"),
)


def forms() -> Iterator[Form]:
    shuffle = "shfl.sync<.up,.down,.bfly,.idx>.b32 %d:b32<,|%d2:pred>, %a:b32"
    yield from expand(f"{shuffle}, %b:position, %c:b32, -1")
    yield from expand(f"{shuffle}, <%b:lane,1,16>, <0,31,0x1800,0x181F>, -1")
    for before, mask in MEMBERS:
        yield from expand(f"{before}vote.sync<.all,.any,.uni>.pred %d:pred, <,!>%a:agreeing_pred, {mask}")
        yield from expand(f"{before}vote.sync.ballot.b32 %d:b32, <,!>%a:agreeing_pred, {mask}")
        for bits in (32, 64):
            yield from expand(f"{before}match.any.sync.b{bits} %d:b32, %a:agreeing{bits}, {mask}")
            yield from expand(f"{before}match.all.sync.b{bits} %d:b32<,|%d2:pred>, %a:agreeing{bits}, {mask}")
        reduce = "redux.sync<.add,.min,.max,.and,.or,.xor><.u32,.s32,.b32>"
        yield from expand(f"{before}{reduce} %d:b32, %a:<b32,agreeing32>, {mask}")
        yield from expand(f"{before}elect.sync <%d:b32,_>|%d2:pred, {mask}")
    yield from expand("<bar,barrier>.red.popc.u32 %d:u32, 0, <,!>%a:agreeing_pred")
    yield from expand("<bar,barrier>.red<.and,.or>.pred %d:pred, 0, <,!>%a:agreeing_pred")
    yield from expand("activemask.b32 %d:b32")
    yield from expand("mov.u32 %d:u32, %<laneid,lanemask_eq,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge>")
    yield from expand("mov.b32 %d:b32, {%a:b16, %b:b16}")
    yield from expand("mov.b64 %d:b64, {%a:b32, %b:b32}")
    yield from expand("mov.b64 %d:b64, {%a:b16, %b:b16, %c:b16, %e:b16}")
    yield from expand("mov.b32 {%d:b16, %d2:b16}, %a:b32")
    yield from expand("mov.b64 {%d:b32, %d2:b32}, %a:b64")
    yield from expand("mov.b64 {%d:b16, %d2:b16, %d3:b16, %d4:b16}, %a:b64")


SUITE = suite_of(forms)
