"""The commands that `make` plans."""

import os
import subprocess

from tests.helpers import REPOSITORY


def planned(folder, *words):
    """Return the commands that `make` would run."""
    words = "make", "--dry-run", "--file", REPOSITORY / "Makefile", *words
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(words, cwd=folder, env=environment, text=True)


def test_make_takes_another_build_of_torch_and_windows_folders(tmp_path):
    (tmp_path / "setup.cfg").touch()
    on_windows = planned(tmp_path, "test", "OS=Windows_NT")
    assert ".venv/Scripts/pytest" in on_windows
    assert ".venv/bin" not in on_windows
    (tmp_path / ".venv").mkdir()
    for name in "torch-installed", "installed":
        (tmp_path / ".venv" / name).touch()
    assert "pip" not in planned(tmp_path, "run")
    asked = planned(tmp_path, "setup", "TORCH=torch==2.11.0", "TORCH_INDEX=file:///wheels")
    assert "install --force-reinstall --index-url file:///wheels torch==2.11.0\n" in asked
