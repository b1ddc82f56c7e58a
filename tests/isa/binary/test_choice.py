import pytest

from tests.isa.binary.samples import sample
from warploom.errors import InputError
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.choice import NoImageError, choose_code
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.files import read_file
from warploom.isa.binary.image import Image, ImageKind
from warploom.isa.binary.targets import Target


def images(names):
    """`sm_80` is a cubin and `compute_80` is PTX, as in nvcc's options."""
    kinds = {"sm": ImageKind.CUBIN, "compute": ImageKind.PTX}
    return [Image(kinds[n.split("_")[0]], Target.parse(n), "app", memoryview(b""), 0) for n in names.split()]


@pytest.mark.parametrize(
    ("held", "capability", "options", "chosen"),
    [
        ("sm_80 sm_86 sm_90", 89, {}, "sm_86 cubin"),
        ("sm_80 compute_86", 86, {}, "sm_80 cubin"),
        ("sm_80 compute_75 compute_80", 90, {}, "sm_80 PTX"),
        ("sm_90 sm_90a", 90, {}, "sm_90a cubin"),
        ("compute_90a compute_80", 100, {}, "sm_80 PTX"),
        ("sm_100a sm_100f", 103, {}, "sm_100f cubin"),
        ("compute_100f compute_90", 103, {}, "sm_100f PTX"),
        ("compute_100f compute_90", 120, {}, "sm_90 PTX"),
        ("sm_90 compute_90 compute_80", 90, {"max_capability": 89}, "sm_80 PTX"),
        ("sm_90 compute_80", 90, {"isa": "ptx"}, "sm_80 PTX"),
    ],
)
def test_the_image_is_chosen_by_cudas_rules(held, capability, options, chosen):
    assert str(choose_code(images(held), capability, **options).image) == chosen


@pytest.mark.parametrize(
    ("held", "capability", "options", "fix"),
    [
        ("sm_80", 90, {}, "holds sm_80 cubin; rebuild with -arch=sm_90, or choose a matching GPU with --gpu"),
        ("sm_86", 80, {}, "rebuild with -arch=sm_80"),
        ("sm_100 compute_100", 90, {}, "holds sm_100 cubin, sm_100 PTX; rebuild"),
        ("sm_90a compute_90a", 100, {}, "rebuild with -arch=sm_100"),
        ("sm_90", 90, {"isa": "ptx"}, "leave out --isa ptx"),
        ("sm_90", 90, {"max_capability": 80}, "use --max-capability 90"),
    ],
)
def test_with_no_usable_image_the_message_lists_them_and_names_the_fix(held, capability, options, fix):
    with pytest.raises(NoImageError, match=fix):
        choose_code(images(held), capability, **options)


def test_older_ptx_is_assembled_for_the_gpu_with_the_options_it_was_built_with(tmp_path, monkeypatch):
    built = sample("-fatbin", "-gencode=arch=compute_80,code=compute_80", "-lineinfo")
    monkeypatch.setenv("WARPLOOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    cubin = Cubin(choose_code(read_file(built).images, 90).cubin)
    assert (cubin.arch, cubin.resources("_Z7reversePi").shared_bytes) == ("sm_90", 400)
    assert ".debug_line" in cubin.sections
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_options_from_a_binary_cannot_make_ptxas_write_a_file(tmp_path, monkeypatch):
    ptx = sample("-ptx", "-arch=sm_90").read_bytes()
    monkeypatch.setenv("WARPLOOM_CACHE", str(tmp_path / "cache"))
    assert Cubin(assemble(ptx, Target(90), "app", f"-o {tmp_path}/planted")).kernel_names
    assert not (tmp_path / "planted").exists()


def test_ptx_that_does_not_assemble_names_its_file_and_line():
    with pytest.raises(InputError, match=r"^app: ptxas cannot assemble the PTX for sm_90: line 3\b[^\n]*$"):
        assemble(b".version 8.0\n.target sm_90\nnonsense;\n", Target(90), "app")
