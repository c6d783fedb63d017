"""The released commit, taken from the repository's history and run in a process of its own."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY

COMMIT = "2d40a1d"


def export(tree):
    git = "git", "-C", REPOSITORY
    try:
        subprocess.run([*git, "cat-file", "-e", COMMIT], check=True, capture_output=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"this copy lacks the git history that holds the released commit {COMMIT}")
    archive = subprocess.check_output([*git, "archive", COMMIT])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tree, filter="data")


def use(tree, out):
    """Run `usage.py` on the code in `tree`."""
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name("usage.py"), tree],
        cwd=out,
        env=os.environ | {"PYTHONPATH": str(tree), "XDG_CACHE_HOME": str(out / "cache")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
