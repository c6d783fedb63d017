"""The Numba kernels, where their compiled code cannot be kept."""

import os
import shutil
import subprocess
import sys

from tests.helpers import REPOSITORY

PROGRAM = """
import importlib, sys
for module in sys.argv[1:]:
    importlib.import_module(module)
from lightning_modules.shared import kernels
print(kernels.__file__, kernels.sigmoid(0.0))
"""


def test_the_kernels_run_with_a_read_only_install_and_home(tmp_path):
    """A file stands where each cache's folder would be made, since no rights would stop root."""
    package = tmp_path / "lightning_modules"
    shutil.copytree(
        REPOSITORY / package.name, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    files = [file for file in package.rglob("*.py") if "from numba" in file.read_text("utf-8")]
    for blocked in tmp_path / "home", *(file.with_name("__pycache__") for file in files):
        blocked.touch()
    modules = [".".join(file.relative_to(tmp_path).with_suffix("").parts) for file in files]
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, *modules],
        cwd=tmp_path,
        env=os.environ | home | {"PYTHONPATH": str(REPOSITORY)},
        text=True,
    )
    assert printed.strip() == f"{package / 'shared/kernels.py'} 0.5"
