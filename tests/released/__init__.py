"""The released commits, taken from the repository's history and run in processes of their own."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.helpers import REPOSITORY

SCRIPTS = {"2d40a1d": "training.py", "0acbcb8": "sort_folders.py", "91bd21b": "exports.py"}


def made_by(commit, tmp_path_factory, request):
    """That release's code, in `tree`, and what its script made. Parallel workers share one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / commit
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _export(commit, folder / "tree")
            _use(SCRIPTS[commit], folder)
            (folder / "done").touch()
    return folder


def _export(commit, tree):
    git = "git", "-C", REPOSITORY
    try:
        subprocess.run([*git, "cat-file", "-e", commit], check=True, capture_output=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"this copy lacks the git history that holds the released commit {commit}")
    archive = subprocess.check_output([*git, "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tree, filter="data")


def _use(script, out):
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name(script)],
        cwd=out,
        env=os.environ | {"PYTHONPATH": str(out / "tree"), "XDG_CACHE_HOME": str(out / "cache")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
