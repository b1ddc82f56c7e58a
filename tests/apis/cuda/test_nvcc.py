import subprocess
from pathlib import Path

import pytest

from warploom.errors import InputError
from warploom.host.nvcc.build import program_build

SOURCE = """
#ifndef __CUDA_ARCH__
#include <host_only.h>
#endif
extern "C" { int from_library(); int from_object(); int from_source(); }
int main() { return from_library() + from_object() + from_source(); }
"""


def key_of(source):
    with program_build(Path(source), 90) as build:
        return build.inputs.key


def compile_c(name, value, folder="."):
    commands = f"gcc -c -x c - -o {name}.o && ar rc {folder}/lib{name}.a {name}.o"
    subprocess.run(commands, shell=True, check=True, text=True, input=f"int from_{name}() {{ return {value}; }}")


def test_a_build_is_new_when_anything_that_goes_into_it_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "include", "first", "second":
        Path(name).mkdir()
    Path("a.cu").write_text(SOURCE)
    Path("include/host_only.h").touch()
    Path("more.c").write_text("int from_source() { return 0; }")
    Path("options").write_text("-DUNUSED")
    Path("compiler").write_text('#!/bin/sh\nexec g++ "$@"\n')
    Path("compiler").chmod(0o700)
    compile_c("library", 1, "second")
    compile_c("object", 2)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-Iinclude -Lfirst -Lsecond -llibrary object.o more.c -optf options")
    changes = [
        lambda: compile_c("library", 10, "second"),
        lambda: compile_c("library", 20, "first"),
        lambda: compile_c("object", 3),
        lambda: Path("more.c").write_text("int from_source() { return 100; }"),
        lambda: Path("include/host_only.h").write_text("int unused;"),
        lambda: Path("options").write_text("-maxrregcount=32"),
        lambda: monkeypatch.setenv("NVCC_PREPEND_FLAGS", f"-ccbin {tmp_path}/compiler"),
        lambda: Path("compiler").write_text('#!/bin/sh\nexec g++ -fwrapv "$@"\n'),
    ]
    keys = [key_of("a.cu")]
    assert key_of("a.cu") == keys[0]
    for change in changes:
        change()
        keys.append(key_of("a.cu"))
    assert len(set(keys)) == len(keys)
    with program_build(Path("a.cu"), 90) as build:
        assert subprocess.run(build.executable()).returncode == 123


@pytest.mark.parametrize("name", ["src/a.cu", 'café, "$(touch ran)"/a`touch ran`.cu'])
def test_messages_name_the_users_files(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    (source := Path(name)).parent.mkdir()
    source.write_text('#include "a.h"\nint main() { return missing; }\n')
    source.with_name("a.h").touch()
    first = key_of(source)
    assert key_of(source) == first
    source.with_name("a.h").write_text("int other = absent;\n")
    assert key_of(source) != first
    with pytest.raises(InputError, match="nvcc could not compile"), program_build(source, 90) as build:
        build.executable()
    said = capsys.readouterr().err
    assert f"{source}(2): error" in said and f"{source.with_name('a.h')}(1): error" in said
    assert "text.cu" not in said and not Path("ran").exists()


def test_a_message_of_the_linker_names_no_intermediate_file(tmp_path, capsys):
    (source := tmp_path / "a.cu").write_text("int missing();\nint main() { return missing(); }\n")
    with pytest.raises(InputError), program_build(source, 90) as build:
        build.executable()
    said = capsys.readouterr().err
    assert f"{source}: in function" in said and "tmpxft" not in said
