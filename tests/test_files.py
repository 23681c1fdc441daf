"""Every file that we write respects the umask, and one that was there keeps its permissions."""

import fcntl
import os
import stat
import threading

import pytest

from gjc_sdk import hermes, write_templates
from gjc_sdk._base.files import exclusively, is_locked, write_atomically
from gjc_sdk.errors import GjcError


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("mask", "before", "mode", "after"),
    [
        (0o022, None, None, 0o644),
        (0o002, None, None, 0o664),
        (0o077, None, None, 0o600),
        (0o027, None, 0o755, 0o750),
        (0o000, 0o644, 0o600, 0o600),
        (0o077, 0o664, None, 0o664),
        (0o000, 0o400, None, 0o400),
    ],
)
def test_the_permissions_of_a_written_file(tmp_path, umask, mask, before, mode, after):
    path = tmp_path / "file"
    if before is not None:
        path.touch()
        path.chmod(before)
    umask(mask)

    write_atomically(path, b"new", mode=mode)

    assert (mode_of(path), path.read_bytes(), [*tmp_path.iterdir()]) == (after, b"new", [path])


def test_a_strict_umask_keeps_all_that_is_installed_private(sim, repo, tmp_path, umask):
    (folder := tmp_path / "made").mkdir()
    umask(0o077)
    (home := folder / "hermes").mkdir()

    write_templates(folder / "templates")
    assert hermes.install([repo], home=home).files

    assert [path for path in folder.rglob("*") if mode_of(path) & 0o077] == []
    assert hermes.install(home=home).files == ()


def test_looking_at_a_lock_does_not_keep_its_owner_out(tmp_path):
    lock, taken = tmp_path / "lock", GjcError("file_in_use", "It is taken.")
    looking = lock.open("wb")
    fcntl.flock(looking, fcntl.LOCK_SH)  # As `is_locked` does, in a process that is held up.
    threading.Timer(0.05, looking.close).start()

    with exclusively(lock, taken):
        assert is_locked(lock)
        with pytest.raises(GjcError, match="It is taken"), exclusively(lock, taken):
            pass
    assert not is_locked(lock)
