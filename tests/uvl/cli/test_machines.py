"""Several machines that embed one folder into one cache."""

import subprocess
import sys

import numpy as np
import pytest

from tests.folders import small_screening, write_scenes, write_tiny_pair
from tests.helpers import REPOSITORY, results_of, sort
from uvl.cli.sort import main


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("machines")
    write_scenes(home / "images", [45, 45])
    sort(home / "images", home / "alone", f"--config={write_tiny_pair(home)}")
    return home


def words_for(home, folder):
    flags = {"config": home / "pair.yaml", "out": folder / "out", "cache": folder / "cache"}
    return [str(home / "images"), *(f"--{flag}={value}" for flag, value in flags.items())]


def assert_as_alone(home, out):
    features, alone = (np.load(folder / "embeddings.npy") for folder in (out, home / "alone"))
    np.testing.assert_allclose(features, alone, atol=1e-3)


def test_two_processes_of_torchrun_write_one_result(home, tmp_path):
    launcher = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"
    words = [*launcher, "--local_addr=127.0.0.1", "-m", "uvl", *words_for(home, tmp_path)]
    done = subprocess.run(words, cwd=REPOSITORY, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Rank 1 has embedded 45 images" in done.stdout
    assert done.stdout.count("Results are in") == 1
    assert_as_alone(home, tmp_path / "out")


def test_the_first_rank_takes_the_others_shares_and_does_that_of_one_that_died(
    home, tmp_path, monkeypatch
):
    small_screening(monkeypatch)
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    for rank in "2", "0":
        monkeypatch.setenv("SLURM_PROCID", rank)
        assert not (tmp_path / "out").exists()
        main(words_for(home, tmp_path))
    assert results_of(tmp_path / "out")["n_embedded"] == 60
    assert_as_alone(home, tmp_path / "out")


def test_a_batch_script_of_many_tasks_is_one_machine(home, tmp_path, monkeypatch):
    small_screening(monkeypatch)
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    main(words_for(home, tmp_path))
    assert results_of(tmp_path / "out")["n_estimated"] > 0
