"""A program runs however it is started."""

import os
import re
import shlex
import shutil
import sys

import pytest

from tests.host.shim.units import PROGRAMS, SHARED_RUNTIME, STATIC_RUNTIME, assert_prints, link, needs
from tests.support.programs import compile_cuda, simulate
from warploom.support.cache import cache_folder

EVERYTHING = "square 36\nshared 16 25 32\nthreads 140\n"
VALGRIND = ("valgrind", "-q", "--error-exitcode=42", "--leak-check=full")


def ways_object():
    return compile_cuda(PROGRAMS / "ways.cu", "-c", "-g", "-arch=sm_90")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return link(tmp_path_factory.mktemp("ways") / "app", ways_object(), *STATIC_RUNTIME)


@needs("valgrind")
def test_valgrind_finds_no_error_of_ours(app):
    outcome = simulate(*VALGRIND, app, "everything", options=["--quiet"])
    assert_prints(outcome, EVERYTHING)
    assert outcome.stderr == ""


@needs("valgrind")
def test_valgrind_blames_the_program_for_copying_what_it_never_wrote(app):
    outcome = simulate(*VALGRIND, app, "unwritten")
    assert outcome.status == 42
    assert re.search(
        r"(?s)uninitialised byte.*cudaMemcpy.*copy_in.*ways\.cu:\d+.*60 bytes inside a block of size 64", outcome.stderr
    )


@pytest.mark.parametrize("options", [(), ("-static-libasan",)], ids=["shared", "static"])
def test_address_sanitizer_finds_the_programs_errors_and_none_of_ours(tmp_path, options):
    program = link(tmp_path / "app", "-fsanitize=address", *options, ways_object(), *STATIC_RUNTIME)
    assert_prints(simulate(program, "everything"), EVERYTHING)
    outcome = simulate(program, "overrun")
    assert outcome.status != 0
    assert re.search(r"(?s)heap-buffer-overflow.*copy_in", outcome.stderr)


@needs("gdb")
@pytest.mark.parametrize("runtime", [STATIC_RUNTIME, SHARED_RUNTIME], ids=["static", "shared"])
def test_gdb_stops_in_the_program_and_in_cuda_calls(tmp_path, runtime):
    program = link(tmp_path / "app", ways_object(), *runtime)
    script = ["set breakpoint pending on", "break cudaFree", "run", "backtrace", "up", "print value", "continue"]
    outcome = simulate("gdb", "-batch", "-nx", *(f"-ex={line}" for line in script), "--args", program, "7")
    assert re.search(r"(?s)Breakpoint 1.*square_of.*\$1 = 49\n.*square 49\n.*exited normally", outcome.stdout), outcome
    assert len(outcome.kernels) == 1


def test_a_script_starts_processes_in_turn_and_at_once(app):
    outcome = simulate("sh", "-c", '"$0" 2; "$0" 3 & "$0" 4 & "$0" 5 & wait; exit 7', app)
    assert outcome.status == 7
    assert sorted(outcome.stdout.split()[1::2], key=int) == ["4", "9", "16", "25"]
    assert sorted(kernel["process"] for kernel in outcome.kernels) == [0, 1, 2, 3]
    assert len({process["pid"] for process in outcome.stats["processes"]}) == 4


@pytest.mark.parametrize(
    "starter",
    [
        ("env", "-i"),
        ("sh", "-c", 'LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=/none exec "$0" "$1"'),
        (sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], env={})"),
        (sys.executable, "-c", "import os, sys; os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)"),
        (
            sys.executable,
            "-c",
            "import ctypes as c, sys; a, b = map(str.encode, sys.argv[1:]); c.CDLL(None).execle(a, a, b, None, None)",
        ),
    ],
    ids=["env", "shell", "subprocess", "posix_spawn", "execle"],
)
def test_a_child_with_an_environment_of_its_own_is_simulated(app, starter):
    assert_prints(simulate(*starter, app, "3"), "square 9\n")


def test_make_runs_a_program(app, tmp_path):
    (tmp_path / "Makefile").write_text(f"all: 2 3\n2 3:\n\t@{shlex.quote(str(app))} $@ > $@\n")
    outcome = simulate("make", "-s", "-j2", cwd=tmp_path)
    assert (outcome.status, len(outcome.kernels)) == (0, 2)
    assert (tmp_path / "3").read_text() == "square 9\n"


@needs("ctest")
def test_ctest_runs_its_tests(app, tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text(
        f'add_test(square "{app}" 9)\nset_tests_properties(square PROPERTIES PASS_REGULAR_EXPRESSION "square 81")\n'
    )
    outcome = simulate("ctest", cwd=tmp_path)
    assert "100% tests passed" in outcome.stdout
    assert len(outcome.kernels) == 1


def test_a_program_may_be_started_through_the_loader(app):
    assert_prints(simulate("/lib64/ld-linux-x86-64.so.2", app, "3"), "square 9\n")


def test_a_child_may_use_cuda_unless_its_parent_already_has(app):
    """As on an H100, where the late child gets cudaErrorInitializationError."""
    assert_prints(simulate(app, "fork"), "early child 9\nparent 16\nlate child -3\nparent 25\n")


def test_threads_share_one_device(app):
    outcome = simulate(app, "threads")
    assert_prints(outcome, "threads 140\n")
    assert [kernel["process"] for kernel in outcome.kernels] == [0] * 8


def test_odd_paths_work_and_a_run_leaves_nothing(app, tmp_path):
    folder = tmp_path / 'it\'s "très" $(odd) `one`'
    folder.mkdir()
    program = shutil.copy(app, folder / "my äpp")
    folder.chmod(0o555)
    outcome = simulate("./my äpp", "3", cwd=folder, env=os.environ | {"TMPDIR": str(folder)})
    assert_prints(outcome, "square 9\n")
    assert list(folder.iterdir()) == [program]


@pytest.mark.slow
def test_a_first_run_with_a_damaged_cache_in_an_odd_path_leaves_only_the_cache(app, tmp_path):
    odd = tmp_path / 'it\'s "très" $(odd) `one`'
    work, scratch, home = (odd / name for name in ("work", "scratch", "home"))
    for folder in work, scratch, home:
        folder.mkdir(parents=True)
    program = shutil.copy(app, work / "my äpp")
    work.chmod(0o555)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "WARPLOOM_"))}
    for path in (cache_folder() / "shim").rglob("*"):  # the right names, with the wrong content
        damaged = home / ".cache" / "warploom" / path.relative_to(cache_folder())
        damaged.parent.mkdir(parents=True, exist_ok=True)
        damaged.mkdir(exist_ok=True) if path.is_dir() else damaged.write_text("damaged")
    outcome = simulate("./my äpp", "3", cwd=work, env=environment | {"HOME": str(home), "TMPDIR": str(scratch)})
    assert_prints(outcome, "square 9\n")
    left = {path for path in odd.rglob("*") if not path.is_relative_to(home / ".cache" / "warploom")}
    assert left == {work, scratch, home, home / ".cache", program}
