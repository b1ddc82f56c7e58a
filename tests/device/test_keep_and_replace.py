import pytest

from tests.host.shim.units import assert_prints, two_units, unit_output
from tests.support.programs import compile_cuda, simulate
from warploom.cli.main import main

SOURCE = """#include <cstdio>
__constant__ int step = 1000;
__device__ int total = 5;
__global__ void unused() {}
__global__ void advance(int extra) { total += step + extra + 0x4d; }
__global__ void twice() { total *= 2; }
int main() {
    int step_now = 2000, result;
    cudaMemcpyToSymbol(step, &step_now, sizeof step_now);
    advance<<<1, 1>>>(10);
    twice<<<1, 1>>>();
    cudaMemcpyFromSymbol(&result, total, sizeof result);
    printf("%d", result);
}"""


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "new folder"
    assert_prints(simulate(compile_cuda(SOURCE), options=["--keep", folder]), "4184")
    return {path.name.split(".", 2)[2]: path for path in folder.iterdir()}


def run_edited(path, folder, old, new, **keywords):
    text = path.read_text()
    assert old in text
    (folder / path.name).write_text(text.replace(old, new))
    return simulate(compile_cuda(SOURCE), options=["--replace", folder / path.name], **keywords)


def test_keep_saves_each_form_of_what_ran(kept):
    kernels = [f"{name}.{form}" for name in ("_Z5twicev", "_Z7advancei") for form in ("ptxplus", "sass")]
    assert sorted(kept) == [*kernels, "sm_90.cubin", "sm_90.ptx"]
    assert kept["sm_90.cubin"].read_bytes().startswith(b"\x7fELF")
    assert "0x4d" in kept["_Z7advancei.sass"].read_text()
    assert "0x4d" not in kept["_Z5twicev.sass"].read_text()


@pytest.mark.parametrize(("isa", "mode"), [("ptx", "functional"), ("sass", "timing")])
@pytest.mark.parametrize(("file", "old", "new"), [("_Z7advancei.ptxplus", "77", "78"), ("sm_90.ptx", ", 77;", ", 78;")])
def test_an_edited_kernel_runs_on_the_programs_variables(kept, tmp_path, file, old, new, isa, mode):
    outcome = run_edited(kept[file], tmp_path, old, new, isa=isa, mode=mode)
    assert_prints(outcome, "4186")
    assert "running advance(int) from" in outcome.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".param .u32 _Z7advancei_param_0", ".param .u64 _Z7advancei_param_0", "the parameters of advance(int) differ"),
        (".u32 total", ".u64 total", "the size or place of total differs"),
        ("_Z", "renamed", "the program ran none of the kernels in"),
        (".version", ".verse", "sm_90.ptx:"),
    ],
)
def test_an_edit_that_does_not_suit_the_program_fails_the_run(kept, tmp_path, old, new, message):
    outcome = run_edited(kept["sm_90.ptx"], tmp_path, old, new)
    assert outcome.status != 0
    assert message in outcome.stderr


def test_converted_text_replaces_same_named_kernels_each_in_its_own_unit(tmp_path):
    program, text = two_units(tmp_path / "app"), tmp_path / "app.ptxplus"
    assert main(["convert", str(program), "-o", str(text)]) == 0
    assert_prints(simulate(program, options=["--replace", text]), unit_output(1, 2))
    second = "// module " + text.read_text().split("// module ")[2]
    text.write_text("".join(f"  {line} \r\n" for line in second.splitlines()))  # as an editor may leave it
    outcome = simulate(program, options=["--replace", text])
    assert_prints(outcome, unit_output(1, 2))
    assert [kernel["replaced_from"] for kernel in outcome.kernels] == [None, str(text)]


def test_a_folder_that_cannot_be_made_is_refused_before_the_program_starts(tmp_path):
    (tmp_path / "file").touch()
    outcome = simulate("echo", "started", options=["--keep", tmp_path / "file"])
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "cannot make the folder" in outcome.stderr
