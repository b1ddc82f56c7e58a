import os
import resource
import stat
import threading
from pathlib import Path

import pytest

from warploom.errors import InputError
from warploom.support.files import OutputFile, refuse_overwriting, write_file


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old").write_bytes(b"precious")
    return path


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_owner(old, mode):
    old.chmod(mode)
    if os.geteuid() == 0:
        os.chown(old, 1234, 5678)
    before = old.stat()
    write_file(old, b"new")
    after = old.stat()
    assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (mode, before.st_uid, before.st_gid)
    assert old.read_bytes() == b"new" and list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("content", [b"new", b"new, and longer than the old"])
@pytest.mark.parametrize("make_link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_still_leads_to_the_same_file(old, make_link, content):
    make_link(link := old.with_name("link"), old)
    write_file(link, content)
    assert link.samefile(old) and old.read_bytes() == content


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_write_that_does_not_fit_leaves_the_old_content(old, is_linked):
    if is_linked:
        old.with_name("link").hardlink_to(old)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match="old: a file cannot grow"):
            write_file(old, bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_bytes() == b"precious" and len(list(old.parent.iterdir())) == 1 + is_linked


def test_a_descriptor_is_written_where_it_stands(old):
    with old.open("ab", buffering=0) as log:
        write_file(Path(f"/dev/fd/{log.fileno()}"), b", then this")
        log.write(b", and more")
    assert old.read_bytes() == b"precious, then this, and more"


def test_a_named_pipe_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (writer := threading.Thread(target=write_file, args=(pipe, b"through"))).start()
    assert pipe.read_bytes() == b"through"
    writer.join()
    assert pipe.is_fifo()


def test_what_cannot_be_written_is_refused_at_once(old, tmp_path):
    old.chmod(0o444)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "locked").mkdir(mode=0o555)
    with old.open("rb") as reading:
        causes = {
            "old": "it is read-only",
            "locked": "it is a folder",
            "locked/new": "its folder is read-only",
            "missing/new": "its folder does not exist",
            "loop": "symbolic links",
            f"/dev/fd/{reading.fileno()}": "not open for writing",
            "/dev/fd/999": "Bad file descriptor",
        }
        for name, cause in causes.items():
            with pytest.raises(InputError, match=cause):
                OutputFile(tmp_path / name)


def test_a_file_is_known_under_any_of_its_names(old, tmp_path):
    (tmp_path / "hard").hardlink_to(old)
    (tmp_path / "soft").symlink_to(old)
    (tmp_path / "dangling").symlink_to("new")
    for first, second in ("old", "hard"), ("soft", "old"), ("dangling", "new"):
        with pytest.raises(InputError, match="also an input"):
            refuse_overwriting([OutputFile(tmp_path / first)], [tmp_path / second])
        with pytest.raises(InputError, match="named twice"):
            refuse_overwriting([OutputFile(tmp_path / first), OutputFile(tmp_path / second)], [])
    refuse_overwriting([OutputFile(Path(os.devnull))] * 2, [Path(os.devnull), Path("x" * 5000)])
