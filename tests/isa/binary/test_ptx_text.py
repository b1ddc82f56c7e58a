"""PTX runs as editors save it, though ptxas refuses every byte past ASCII."""

import pytest

from warploom.device.modules.front_ends import program_of
from warploom.errors import InputError
from warploom.isa.binary.choice import choose_code
from warploom.isa.binary.modules import read_images

PLAIN = """.version 8.0
.target sm_90
.address_size 64
.file 1 "cafe.cu"
.visible .entry store(.param .u64 place) {
    .reg .u64 address;
    ld.param.u64 address, [place];  // cafe
    /* cafe */ st.u32 [address], 7;
    ret;
}
"""
ACCENTED = PLAIN.replace("cafe", "café")


def code_of(content, isa):
    return choose_code(read_images(content, "kernel.ptx"), 90, isa)


@pytest.mark.parametrize("isa", ["ptx", "sass"])
@pytest.mark.parametrize(
    "content",
    [ACCENTED.encode(), ACCENTED.encode("latin-1"), ACCENTED.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["utf-8", "latin-1", "windows"],
)
def test_comments_and_strings_may_hold_any_letter(content, isa):
    code = code_of(content, isa)
    assert list(program_of(code, isa).kernel_names) == ["store"]
    assert code.cubin == code_of(PLAIN.encode(), isa).cubin


def test_such_a_letter_in_a_name_is_an_error_on_its_line():
    with pytest.raises(InputError, match="line 6"):
        assert code_of(PLAIN.replace("address;", "café;").encode(), "sass").cubin
