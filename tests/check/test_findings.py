import pytest

from tests.support.kernels import kernel_text
from warploom.device import Device, Settings
from warploom.errors import InputError
from warploom.results.findings import Finding, Side, Suppression, read_suppressions

SIDE = Side("read", "void ns::scale<float>(float*)", "/src/scale.cu", 14, "", "", (0, 0, 0), (0, 0, 0))
RACE = Finding("shared-race", "error", "race", "_Z5scale", (SIDE,))


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("shared-race", True),
        (" Shared-Race : scale.cu:14 ", True),
        ("*-race:ns::scale", True),
        ("*:/src/*", True),
        ("*:_Z5scale", True),
        ("global-race", False),
        ("*:scale.cu:1", False),
        ("*:other", False),
    ],
)
def test_a_suppression_names_a_kind_and_a_function_file_or_line(text, matches):
    assert Suppression.parse(text).matches(RACE) == matches


def test_a_suppression_of_no_known_kind_is_refused():
    with pytest.raises(InputError, match="must start with"):
        Suppression.parse("scale.cu:14")


def test_a_device_keeps_its_findings_and_without_line_numbers_they_show_the_instruction():
    device = Device(Settings(check=True))
    device.launch(
        device.load(kernel_text("st.global.u32 [at], tid;").encode()).kernel("k"), 1, 32, device.allocate(120)
    )
    device.synchronize()
    (finding,) = device.findings
    assert (finding.kind, finding.sides[0].thread, finding.occurrences) == ("out-of-bounds", (30, 0, 0), 2)
    assert "st.global" in finding.text() and "if this code is yours, build it with -lineinfo" in finding.text()


def test_a_file_of_suppressions_may_have_comments_and_a_bad_line_is_named(tmp_path):
    path = tmp_path / "known.txt"
    path.write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n leak \r\n*-race:c#/scale.cu:14  # meant\r\n")
    assert read_suppressions(path) == [("leak", "*"), ("*-race", "c#/scale.cu:14")]
    path.write_text("leak\nrace\n")
    with pytest.raises(InputError, match=r"known\.txt, line 2: cannot suppress 'race'"):
        read_suppressions(path)


def test_lanes_that_call_through_a_pointer_on_their_way_to_a_vote_have_not_skipped_it():
    callee = ".func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; } .global .u64 pointer = twice;"
    body = """mov.u32 r1, 0;
    AGAIN: add.u32 r4, r1, tid; and.b32 r4, r4, 1; setp.eq.u32 p0, r4, 0; @p0 bra VOTE;
        nanosleep.u32 0; st.global.u32 [at], r1; ld.global.u64 d1, [pointer];
        P: .callprototype (.reg .b32 _) _ (.reg .b32 _); call (r2), d1, (tid), P;
    VOTE: vote.sync.ballot.b32 r3, p0, -1; add.u32 r1, r1, 1; setp.lt.u32 p1, r1, 4; @p1 bra AGAIN;"""
    device = Device(Settings(check=True, isa="ptx"))
    device.launch(device.load(kernel_text(body, callee).encode()).kernel("k"), 1, 32, device.allocate(128))
    device.synchronize()
    assert not device.findings
