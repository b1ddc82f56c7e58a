import os
import subprocess
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.isa.binary.samples import TWO_TARGETS, fat_binary, sample
from warploom.errors import InputError
from warploom.isa.binary.contents import read_contents
from warploom.isa.binary.fatbin import read_container
from warploom.isa.binary.files import read_file
from warploom.isa.binary.image import Compression

quick = settings(max_examples=250, derandomize=True, deadline=None, database=None)
MODES = {"none": Compression.NONE, "speed": Compression.LZ4, "size": Compression.ZSTD}
CONTAINER_SIZE, FIRST_IMAGE_SIZE = 8, 16 + 56


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    archive = tmp_path_factory.mktemp("archive") / "lib.a"
    subprocess.run(["ar", "rc", archive, sample("-c", *TWO_TARGETS)], check=True)
    paths = [*map(fat_binary, MODES), sample("-cubin", "-arch=sm_90"), sample("-c", *TWO_TARGETS), archive]
    return paths


def read_everything(path):
    return [read_contents(image) for image in read_file(path).images]


def assert_one_line_naming(path, error):
    assert str(error).startswith(str(path))
    assert "\n" not in str(error)


@pytest.mark.parametrize("mode", MODES)
def test_every_compression_gives_the_code_that_the_compiler_made(mode):
    cubin, ptx = read_file(fat_binary(mode)).images
    assert cubin.compression is ptx.compression is MODES[mode]
    assert [cubin.content(), ptx.content()] == [image.content() for image in read_file(fat_binary("none")).images]
    assert ".entry _Z7reversePi" in ptx.text()


@quick
@given(st.data())
def test_a_truncated_file_is_refused_in_one_line(originals, tmp_path_factory, data):
    content = data.draw(st.sampled_from(originals[:3] + originals[4:5])).read_bytes()
    path = tmp_path_factory.getbasetemp() / "truncated"
    path.unlink(missing_ok=True)
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(InputError) as refusal:
        read_everything(path)
    assert_one_line_naming(path, refusal.value)


@settings(quick, max_examples=int(os.environ.get("WARPLOOM_FUZZ_EXAMPLES", "600")))
@given(st.randoms(use_true_random=True))
def test_a_corrupt_file_is_read_or_refused_in_one_line(originals, tmp_path_factory, random):
    content = bytearray(random.choice(originals).read_bytes())
    for _ in range(random.randint(1, 6)):  # headers are at the start, and ELF tables at the end
        at = random.choice(
            [random.randrange(128), -random.randrange(9, 1500) % len(content), random.randrange(len(content))]
        )
        size = random.choice([1, 1, 2, 4, 8])
        content[at : at + size] = random.choice([random.randbytes(size), b"\xff" * size, bytes(size), b"\n" * size])
    path = tmp_path_factory.getbasetemp() / "corrupt"
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        read_everything(path)
    except InputError as error:
        assert_one_line_naming(path, error)


@pytest.mark.parametrize("mode", ["speed", "size"])
@pytest.mark.parametrize(
    ("offset", "claim", "fault"),
    [
        (CONTAINER_SIZE, 1 << 40, "past the limit of 4,294,967,296"),
        (FIRST_IMAGE_SIZE, 1 << 40, "past the limit of 1,073,741,824"),
        (FIRST_IMAGE_SIZE, 1 << 29, "where its header claims 536,870,912"),
    ],
)
def test_a_size_that_a_header_claims_is_not_allocated(mode, offset, claim, fault):
    content = bytearray(fat_binary(mode).read_bytes())
    content[offset : offset + 8] = claim.to_bytes(8, "little")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=fault):
            read_container(content, "app")[0].content()
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


def test_images_are_listed_without_reading_their_code():
    content = bytearray(fat_binary("size").read_bytes())
    content[80:120] = bytes(40)
    cubin, ptx = read_container(content, "app")
    assert ptx.text()
    with pytest.raises(InputError, match="app: the sm_90 cubin has corrupt zstd data"):
        cubin.content()


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("#!/bin/sh\n"), "not an ELF file"),
        (lambda path: path.write_text("!<thin>\n"), "thin archive"),
    ],
)
def test_what_is_no_binary_is_refused_with_the_reason(tmp_path, make, fault):
    make(tmp_path / "input")
    with pytest.raises(InputError, match=f"input: .*{fault}"):
        read_file(tmp_path / "input")
