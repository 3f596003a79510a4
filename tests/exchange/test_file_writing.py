"""`save` treats its path as `open` would, and never leaves half a file."""

import errno
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from estimators import fitted
from quickwood import RandomForestRegressor, load, save
from quickwood.core import Forest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these are the rules of POSIX")

MODEL = fitted(RandomForestRegressor)[0]
NOBODY = 65534


@pytest.fixture
def path():
    """An existing file in a folder that any user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        (path := Path(folder, "model.qw")).write_bytes(b"old")
        save(MODEL, path.with_name("first"))  # Another user may be unable to import what it needs.
        path.with_name("first").unlink()
        yield path


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def identity(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode


@pytest.mark.parametrize("name", ["model.qw", "no/model.qw", "model.qw/x", ".", "loop", "x" * 300])
def test_errors_are_those_of_open(name, path):
    path.chmod(0o444)
    path.with_name("loop").symlink_to("loop")
    target = path.parent / name
    with unprivileged(), pytest.raises(OSError) as expected:
        target.write_bytes(b"")
    with unprivileged(), pytest.raises(type(expected.value)) as found:
        save(MODEL, target)
    assert (found.value.errno, str(found.value)) == (expected.value.errno, str(expected.value))
    assert path.read_bytes() == b"old"
    assert len(list(path.parent.iterdir())) == 2


def test_paths_that_name_nothing(path):
    for call in Forest.load, lambda name: save(MODEL, name):
        with pytest.raises(FileNotFoundError) as error:
            call("")
        assert (error.value.errno, error.value.filename) == (errno.ENOENT, "")
        with pytest.raises(ValueError):
            call(f"{path}\0")


def test_links_are_written_through(path):
    first, second, hard = (path.with_name(name) for name in ("first", "second", "hard"))
    first.symlink_to("second")
    second.symlink_to("absent")
    save(MODEL, first)
    assert first.is_symlink() and second.is_symlink()
    path.write_bytes(bytes(10**6))
    hard.hardlink_to(path)
    save(MODEL, path)
    assert hard.read_bytes() == path.with_name("absent").read_bytes()


def test_a_replaced_file_keeps_its_owner_and_attributes(path):
    if os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY)
    path.chmod(0o640)
    try:
        os.setxattr(path, "user.team", b"risk")
    except (OSError, AttributeError):
        has_attribute = False
    else:
        has_attribute = True
    before = identity(path)
    with path.open("rb") as reader:
        save(MODEL, path)
        assert reader.read() == b"old"
    assert identity(path) == before
    assert not has_attribute or os.getxattr(path, "user.team") == b"risk"


@pytest.mark.parametrize("folder_mode", [0o777, 0o555])
def test_a_file_that_may_be_written_but_not_replaced(path, folder_mode):
    path.chmod(0o666)
    path.parent.chmod(folder_mode)
    before = identity(path)
    with unprivileged():
        save(MODEL, path)
    assert identity(path) == before
    assert len(load(path)) == len(MODEL)
    assert list(path.parent.iterdir()) == [path]


NO_SPACE = """
import errno, resource, sys, numpy as np
from quickwood.core import Forest
forest = Forest.fit(np.eye(50), np.arange(50.0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    forest.save(sys.argv[1])
except OSError as error:
    print(errno.errorcode[error.errno])
"""


@pytest.mark.parametrize("size", [3, 10**6])
@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_failed_write_leaves_the_old_contents(path, size, has_hard_link):
    path.write_bytes(old := b"x" * size)
    if has_hard_link:
        path.with_name("hard").hardlink_to(path)
    command = [sys.executable, "-B", "-c", NO_SPACE, path]
    assert subprocess.run(command, capture_output=True, check=True).stdout.strip() == b"EFBIG"
    assert [file.read_bytes() for file in path.parent.iterdir()] == [old] * (1 + has_hard_link)
