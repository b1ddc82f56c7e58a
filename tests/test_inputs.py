"""No file that a user names can hang a command or end it with a traceback."""

import os
import subprocess

import pytest

from tests.support.programs import WARPLOOM
from warploom.errors import InputError
from warploom.support import inputs

DEEP = 100_000


def test_a_bom_and_any_line_ends_are_read_as_plain_text(tmp_path):
    (path := tmp_path / "file").write_bytes("\ufeffcafé\r\nb\rc\n".encode())
    assert inputs.read_text(path) == "café\nb\nc\n"


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "it is not UTF-8"), ("latin-1", "line 2 is not UTF-8")])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding, cause):
    (path := tmp_path / "file").write_text("a\ncafé\n", encoding)
    with pytest.raises(InputError, match=f"{cause}.* as UTF-8"):
        inputs.read_text(path)


def test_a_pipe_is_read_to_its_end_or_to_the_limit(tmp_path):
    def read_output_of(*command):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            return inputs.read_bytes(tmp_path / f"/dev/fd/{writer.stdout.fileno()}", 1 << 20)

    assert read_output_of("echo", "text") == b"text\n"
    with pytest.raises(InputError, match="past the limit of 1 MiB"):
        read_output_of("yes")


def test_a_named_pipe_with_no_writer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_WAIT_FOR_WRITER_SECONDS", 0)
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(InputError, match="nothing writes"):
        inputs.read_bytes(path)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (inputs.parse_toml, "a = " + "[" * DEEP),
        (inputs.parse_toml, "a = " + "{a = " * 40 + "1" + "}" * 40),
        (inputs.parse_toml, "a." * DEEP + "a = 1"),
        (inputs.parse_toml, "[" + "'a' . " * DEEP + "a]"),
        (inputs.parse_json, "[" * DEEP + "]" * DEEP),
    ],
    ids=["arrays", "tables", "key", "header", "json"],
)
def test_deep_nesting_is_refused(parse, text):
    with pytest.raises(ValueError, match="nested more than 32 deep"):
        parse(text)


def test_a_long_line_of_decimals_is_not_taken_for_a_deep_key():
    assert inputs.parse_toml(f"rates = {[0.5] * 100}") == {"rates": [0.5] * 100}


@pytest.mark.parametrize(
    "command",
    [
        "run --gpu {} true",
        "run --replace {} true",
        "run --check --suppressions {} true",
        "inspect {}",
        "convert {} -o /dev/null",
        "replay {}",
        "diff {} {}",
        "sweep {}",
    ],
)
@pytest.mark.parametrize("kind", ["endless", "huge"])
def test_each_command_refuses_a_file_that_it_could_never_finish(tmp_path, command, kind):
    path = "/dev/zero" if kind == "endless" else str(tmp_path / "huge")
    if kind == "huge":
        with open(path, "wb") as file:
            file.truncate(1 << 36)
    limited = ["bash", "-c", 'ulimit -d 2000000 && exec "$@"', "bash"]  # a reader with no bound must not fill the host
    done = subprocess.run([*limited, *WARPLOOM, *command.replace("{}", path).split()], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and path in line
