import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.isa.binary.samples import TWO_TARGETS, cuobjdump, fat_binary, sample
from tests.support.programs import compile_cuda
from warploom.cli.main import main
from warploom.isa.binary import contents


def archive(folder):
    shutil.copy(sample("-c", *TWO_TARGETS), folder / "a_member_with_a_long_name.o")
    shutil.copy(sample("-dc", "-arch=sm_90"), folder / "b.o")
    subprocess.run(["ar", "rc", "lib.a", "a_member_with_a_long_name.o", "b.o"], cwd=folder, check=True)
    return folder / "lib.a"


def library():
    return sample("-shared", "-Xcompiler=-fPIC", "-arch=sm_90")


FILES = {
    "executable": lambda _: sample(*TWO_TARGETS),
    "rdc executable": lambda _: sample("-rdc=true", "-arch=sm_90"),
    "library": lambda _: library(),
    "object": lambda _: sample("-c", *TWO_TARGETS),
    "rdc object": lambda _: sample("-dc", "-arch=sm_90"),
    "archive": archive,
    "LZ4 fat binary": lambda _: fat_binary("speed"),
    "zstd fat binary": lambda _: fat_binary("size"),
    "cubin": lambda _: sample("-cubin", "-arch=sm_90"),
}


@pytest.fixture
def inspect(capsys):
    def printed(*arguments):
        assert main(["inspect", *map(str, arguments)]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return printed


@pytest.fixture
def program_with_library(tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(library(), tmp_path / "lib" / "libkernels.so")
    link = ["-Llib", "-Wl,--no-as-needed,-rpath,$ORIGIN/lib", "-lkernels"]
    subprocess.run(["gcc", "-xc", "-", "-o", "app", *link], input=b"int main() {}", cwd=tmp_path, check=True)
    return tmp_path / "app"


@pytest.mark.parametrize("kind", FILES)
def test_images_and_resources_are_those_that_cuobjdump_lists(kind, inspect, tmp_path):
    path = FILES[kind](tmp_path)
    images = inspect("--json", path)["images"]
    listed = re.findall(r"(sm_\w+)\.(cubin|ptx)$", cuobjdump("-lelf", "-lptx", path), re.MULTILINE)
    assert [(image["arch"], image["kind"]) for image in images] == (listed or [("sm_90", "cubin")])
    usage = re.findall(r"Function (\S+):\s+REG:(\d+)", cuobjdump("-res-usage", path))
    assert len(usage) >= 2
    assert sorted(usage) == sorted(
        (name, str(details["registers"]))
        for image in images
        if image["kind"] == "cubin"
        for name, details in zip(image["kernels"], image["details"], strict=True)
    )
    assert all(image["kernels"] == ["_Z7reversePi", "f"] for image in images if image["kind"] == "ptx")


@pytest.mark.parametrize("kind", [kind for kind in FILES if kind != "archive"])
def test_extracted_code_is_what_cuobjdump_extracts(kind, tmp_path):
    path = FILES[kind](tmp_path)
    cuobjdump("-xelf", "all", "-xptx", "all", path, cwd=tmp_path)
    expected = sorted(each.read_bytes() for each in tmp_path.iterdir())
    assert main(["extract", str(path), "-o", str(tmp_path / "out")]) == 0
    assert sorted(each.read_bytes() for each in (tmp_path / "out").iterdir()) == expected


def test_the_listing_names_kernels_resources_and_toolkit(inspect):
    text = inspect(sample(*TWO_TARGETS))
    assert "2 kernels, built by CUDA 13.0" in text
    assert "sm_90a cubin (chosen)" in text
    assert re.search(r"\d+ +400 +0 +yes +reverse\(int\*\)\n", text)
    assert re.search(r"\d+ +0 +64 +yes +f\n", text)


def test_a_kernel_with_no_usable_image_is_said_not_to_run(inspect):
    text = inspect("--max-capability", "75", "--kernel", "reverse(", sample(*TWO_TARGETS))
    assert re.search(r"no +reverse\(int\*\)\n.*use --max-capability 80", text)
    assert " f\n" not in text


def test_a_kernel_with_an_unknown_instruction_is_said_not_to_run(inspect, tmp_path):
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry good() { ret; }\n.entry bad() { frobnicate; }\n"
    )
    (image,) = inspect("--json", "--isa", "ptx", tmp_path / "k.ptx")["images"]
    assert image["details"][1]["runs"] is False
    assert "frobnicate" in image["details"][1]["reason"]


def test_the_unlinked_code_of_an_rdc_build_is_listed_on_request(inspect):
    path = sample("-rdc=true", "-arch=sm_90")
    listed = cuobjdump("-all", "-lelf", "-lptx", path).splitlines()
    assert len(inspect("--json", "--images", "--unlinked", path)["images"]) == len(listed) > 1


def test_device_code_is_found_in_linked_libraries(inspect, program_with_library, tmp_path):
    found = inspect("--json", program_with_library)
    assert found["libraries"] == [str(tmp_path / "lib" / "libkernels.so")]
    assert {image["file"] for image in found["images"]} == set(found["libraries"])
    assert main(["extract", str(program_with_library), "-o", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "libkernels.so.1.sm_90.ptx").exists()


def test_a_missing_library_is_named(inspect, program_with_library, tmp_path):
    shutil.rmtree(tmp_path / "lib")
    assert "app: no device code\n\nlibraries not found: libkernels.so" in inspect(program_with_library)


def test_several_processes_read_the_same_as_one(inspect, monkeypatch):
    alone = inspect("--json", sample(*TWO_TARGETS))
    monkeypatch.setattr(contents, "_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(contents, "_BATCH_IMAGES", 2)
    assert inspect("--json", sample(*TWO_TARGETS)) == alone


def test_names_from_a_binary_reach_neither_a_path_nor_the_terminal(inspect, tmp_path):
    honest = compile_cuda("__global__ void k() {}", "-fatbin", "-lineinfo", "-arch=sm_90").read_bytes()
    hostile = tmp_path / "-a $(b);.fatbin"
    hostile.write_bytes(honest.replace(b"/program.cu", b"/../\x1b[2J.cu"))
    assert r"/../\x1b[2J.cu" in inspect(hostile)
    assert main(["extract", str(hostile), "-o", str(tmp_path / "out")]) == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_a___b__.fatbin.1.sm_90.cubin",
        "_a___b__.fatbin.1.sm_90.ptx",
    ]


def test_extracting_again_keeps_a_file_that_was_edited(tmp_path):
    command = ["extract", str(fat_binary("size")), "-o", str(tmp_path)]
    main(command)
    (tmp_path / "program.1.sm_90.ptx").write_text("edited")
    main(command)
    assert (tmp_path / "program.1.sm_90.ptx").read_text() == "edited"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("command", [["inspect"], ["extract", "-o", "out"]])
def test_a_truncated_program_gets_one_line(command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app").write_bytes(sample(*TWO_TARGETS).read_bytes()[:500_000])
    assert main([*command, "app"]) != 0
    assert re.fullmatch(r"warploom: app: truncated.*\n", capsys.readouterr().err)
    assert not Path("out").exists()
