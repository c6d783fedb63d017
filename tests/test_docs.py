"""The commands and the example that the docs show really run."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from experiment.predict import main as predict
from sorting.cli import main as sort
from tests.folders import write_digits
from tests.helpers import REPOSITORY, results_of, rows_of, train

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
OWN_IMAGES = REPOSITORY / "docs/own-images.md"


def commands_in(page, script="train"):
    lines = re.findall(
        rf"^python {script}\.py (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE
    )
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize(
    "words", [*commands_in(PAGES[0]), commands_in(OWN_IMAGES)[0]], ids=" ".join
)
def test_the_commands_that_train(words, brief, chairs_root, tmp_path, monkeypatch):
    flags = [f"--data.root={chairs_root}"] if "shapenet" in words[1] else []
    if "image_folder" in words[1]:
        flags = [f"--data.root={write_digits(tmp_path / 'my images', 120)}"]
    flags += "--trainer.devices=1", "--trainer.max_steps=2"
    train(*words, *brief, *flags, "--run_dir", tmp_path / "run")
    assert results_of(tmp_path / "run")["steps"] == 2
    for line in commands_in(OWN_IMAGES, "predict") if "image_folder" in words[1] else []:
        monkeypatch.chdir(tmp_path)
        predict([*line, "--run_dir=run"])
        assert len(rows_of(tmp_path / "sorted/clusters.csv")) == 120


def test_the_commands_that_sort_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "my images", 60)
    pages = (REPOSITORY / name for name in ("README.md", "docs/sorting.md", "docs/labelling.md"))
    lines = re.findall(r"^python -m uvl (.*)", "".join(page.read_text() for page in pages), re.M)
    first, *later = map(shlex.split, dict.fromkeys(lines))
    sort([*first, "--trainer.max_steps=2"])
    question = rows_of(tmp_path / "sorted/questions.csv")[0]["path"]
    (tmp_path / "answers.csv").write_text(f"path,label\n{question},seven\n")
    for words in later:
        sort(words)
    assert results_of(tmp_path / "sorted-25")["clusters"] == 25
    assert results_of(tmp_path / "sorted-2")["answers"] == 1


def test_the_added_method_learns(tmp_path):
    page = REPOSITORY / "docs/adding-a-method.md"
    for package in REPOSITORY.glob("*/__init__.py"):
        shutil.copytree(package.parent, tmp_path / package.parent.name)
    shutil.copy(REPOSITORY / "train.py", tmp_path)
    for name, text in re.findall(
        r"Save this as `(.+?)`:\s+```\w+\n(.*?)```", page.read_text(), re.S
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (words,) = commands_in(page)
    subprocess.run([sys.executable, "train.py", *words], cwd=tmp_path, check=True, timeout=300)
    (folder,) = (tmp_path / "runs").iterdir()
    assert results_of(folder)["method"] == "twins"
    assert results_of(folder)["accuracy"] > 0.7  # K-means on the pixels gives under 0.6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
