"""A result appears whole or not at all, and leaves nothing behind."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import REPOSITORY
from uvl.messages import describe
from uvl.store.fit import write_rows
from uvl.store.staging import staged

KILLED = """
import os, pathlib, sys
from uvl.store.staging import staged
with staged(pathlib.Path(sys.argv[1]), ["done"], None) as folder:
    (folder / "half").touch()
    os._exit(9)
"""


def test_what_a_killed_command_left_is_cleared_by_the_next(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=REPOSITORY)
    assert list(tmp_path.rglob("half"))
    (tmp_path / ".unfinished-of0an0older0release").mkdir()
    with staged(tmp_path, ["done"], None) as folder:
        (folder / "done").touch()
    assert os.listdir(tmp_path) == ["done"]  # noqa: PTH208


def test_a_second_writer_is_refused_and_the_first_goes_on(tmp_path):
    with staged(tmp_path, ["done"], None) as folder:
        (folder / "done").touch()
        with (
            pytest.raises(FileExistsError, match="another command"),
            staged(tmp_path, ["done"], None),
        ):
            pass
    assert (tmp_path / "done").exists()


def test_files_are_made_in_a_folder_with_the_usual_rights(tmp_path):
    """On Windows they inherit that folder's rights, and keep them when they are moved."""
    (tmp_path / "usual").mkdir()
    with staged(tmp_path / "out", ["done"], None) as folder:
        assert folder.stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as fault:
        write_rows(tmp_path / "full", np.ones((500, 300), np.float32), np.arange(500))
    assert "The disk is full" in describe(fault.value)
