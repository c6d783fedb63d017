"""In a real kernel: the sorter leaves its caller alone, and docs/api.md and the notebook run."""

import re

import nbformat
from nbclient import NotebookClient

from tests.folders import write_digits
from tests.helpers import REPOSITORY, results_of, rows_of

LEAVES_THE_CALLER_ALONE = """
import logging, os, random, sys, warnings
from pathlib import Path

import uvl

assert not {"torch", "sklearn"} & set(sys.modules)

import numpy as np
import sklearn
import torch

ours = logging.getLogger("pytorch_lightning")
ours.setLevel(logging.ERROR)


def state():
    return {
        "random": (random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()),
        "environment": dict(os.environ),
        "logging": [(log.level, log.handlers[:], log.propagate) for log in (logging.root, ours)],
        "warnings": warnings.filters[:],
        "files": sorted(Path("..").rglob("*")),
    }


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, place):
        return torch.rand(8, 8) * np.random.rand() * random.random()


before = state()
first = uvl.Sorter(3, overrides={"trainer.max_steps": 2}).fit("my images")
first.predict(Noisy())
assert [name for name, now in state().items() if now != before[name]] == []
first
"""
SILENT = """
quiet = uvl.Sorter(3, "folder_scratch", overrides={"trainer.max_steps": 2}, progress=False)
quiet.fit(Noisy());
"""
SHORTEN_TRAINING = """
import uvl.training.fitting

uvl.training.fitting.TRAINER_DEFAULTS["max_steps"] = 2
"""
EXPORT_AGREES = """
wanted = torch.tensor(sorter.transform(images))
assert ((program.module()(batch) - wanted).norm(dim=1) <= 0.02 * wanted.norm(dim=1)).all()
"""


def test_in_a_notebook(tmp_path, monkeypatch):
    home = tmp_path / "home"
    write_digits(home / "work/my images", 40)
    write_digits(home / "work/more images", 5)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "MPLCONFIGDIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    snippets = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/api.md").read_text(), re.S)
    shipped = nbformat.read(REPOSITORY / "docs/sort-a-folder.ipynb", as_version=4).cells
    snippets += EXPORT_AGREES, *(cell.source for cell in shipped if cell.cell_type == "code")
    sources = LEAVES_THE_CALLER_ALONE, SILENT, SHORTEN_TRAINING, *snippets
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=home / "work")

    shown, silent = (cell.outputs for cell in notebook.cells[:2])
    assert "Epoch" in str(shown) or "widget" in str(shown)
    assert "Sorter(clusters=3" in shown[-1].data["text/plain"]
    assert silent == []
    assert (home / "work/sorted/report.html").exists()
    assert any("image/png" in output.get("data", {}) for output in notebook.cells[-3].outputs)
    assert len(rows_of(home / "work/example sorter/clusters.csv")) == 600
    assert results_of(home / "work/example sorter")["answers"] == 30
    assert (home / "work/example sorter/exports/labels.csv").exists()
