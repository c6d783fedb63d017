"""Installed from a wheel or from git, the four commands work outside the checkout."""

import os
import shutil
import subprocess
import sys

from tests.folders import write_digits
from tests.helpers import REPOSITORY, rows_of
from tests.processes import as_slurm

LEFT_OUT = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "data", "runs")
PIP = sys.executable, "-m", "pip", "--quiet"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"
HOOK = """
from pathlib import Path
from pytorch_lightning import Callback

class Hook(Callback):
    def on_train_start(self, trainer, _):
        Path(f"{__name__} in rank {trainer.global_rank}").touch()
"""


def call(*words, **options):
    process = subprocess.run(map(str, words), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process


def installed(requirement, target):
    """Its files by name, but for pip's own records."""
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", target, requirement)
    files = (path for path in target.rglob("*") if path.is_file() and "-info" not in str(path))
    return {path.relative_to(target).as_posix(): path.read_bytes() for path in files}


def test_the_installed_commands(tmp_path):
    source = shutil.copytree(REPOSITORY, tmp_path / "source", ignore=LEFT_OUT)
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for words in ["init"], ["add", "."], ["commit", "--message=all"]:
        call(*git, *words)
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
    files = installed(next(tmp_path.glob("*.whl")), tmp_path / "site")
    assert installed(f"git+{source.as_uri()}", tmp_path / "from_git") == files

    # The checkout is installed too, and would stand in for a module that the wheel lacks.
    packages = {name.split("/")[0] for name in files} - {"bin"}
    in_packages = (path for package in packages for path in (source / package).rglob("*.*"))
    assert {path.relative_to(source).as_posix() for path in in_packages} <= set(files)
    assert {path.parent.name for path in source.glob("*/__init__.py")} - packages == {
        "benchmarks",
        "tests",
    }

    def uvl(name, *flags, **variables):
        """Returns the modules that it imported."""
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        environment |= {key: str(value) for key, value in variables.items()}
        words = sys.executable, "-X", "importtime", tmp_path / f"site/bin/uvl-{name}", *flags
        lines = call(*words, cwd=tmp_path, env=environment).stderr.splitlines()
        return {line.split("|")[-1].strip() for line in lines}

    write_digits(tmp_path / "my images", 40)
    # A project with modules of its own, in a SLURM job whose one task has to start both ranks.
    (tmp_path / "callbacks").mkdir()
    theirs = "report", "experiment", "callbacks.validation"
    for module in theirs:
        (tmp_path / f"{module.replace('.', '/')}.py").write_text(HOOK)
    hooks = [f"--trainer.callbacks+={module}.Hook" for module in theirs]
    flags = "--data.root=my images", "--trainer.max_steps=2", "--run_dir=run", *hooks
    ranks = "--trainer.accelerator=cpu", "--trainer.devices=2"
    imported = uvl("train", "--config=image_folder", *flags, *ranks, **as_slurm(nodes=1)[0])
    marks = {f"{module} in rank {rank}" for module in theirs for rank in (0, 1)}
    assert {path.name for path in tmp_path.glob("* in rank *")} == marks
    assert "torch" in imported
    assert not imported & {"OpenGL", "pyrender", "trimesh", "timm", "numba"}
    uvl("predict", "--run_dir=run", "--images=my images", "--out=sorted")
    assert len(rows_of(tmp_path / "sorted/clusters.csv")) == 40
    assert "torch" not in uvl("render", "--out=chairs", "--views=7", "--size=16", "--workers=1")
    assert (tmp_path / "chairs/manifest.json").exists()
    assert "torch" not in uvl("study", "--help")
    grid = "--config=kmeans_mnist", "--out=sweep", "--dry_run"
    (tmp_path / "callbacks/__init__.py").touch()
    uvl("study", "sweep", *grid, *hooks)
    shutil.rmtree(tmp_path / "callbacks")
    (tmp_path / "callbacks.py").write_text(HOOK)
    uvl("study", "sweep", *grid, "--trainer.callbacks+=callbacks.Hook")
