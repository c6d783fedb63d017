"""The commands and the examples that the docs show really run."""

import re
import shlex
import subprocess
import sys

import pytest

import render.cli
import studies.cli
import uvl
from clustering.kmeans import KMeans
from datamodules.mnist import MNIST
from tests.folders import digit_picture, write_digits, write_tiny_siglip
from tests.helpers import REPOSITORY, results_of, rows_of, train
from uvl.callbacks import EvaluationSettings, Evaluator
from uvl.cli.predict import main as predict
from uvl.cli.sort import main as sort

README, TRAINING = REPOSITORY / "README.md", REPOSITORY / "docs/training.md"
EXTENDING = REPOSITORY / "docs/extending.md"
PAGES = [README, REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def commands_in(page, script=r"train\.py"):
    lines = re.findall(
        rf"python {script} (.*)", "".join(snippets_in(page, "sh")).replace("\\\n", "")
    )
    return [shlex.split(line, comments=True) for line in lines]


def snippets_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def run_snippets(page):
    names = {}
    for snippet in snippets_in(page, "python"):
        exec(snippet, names)
    return names


@pytest.mark.parametrize("words", commands_in(README), ids=" ".join)
def test_the_commands_that_train(words, brief, chairs_root, tmp_path):
    flags = [f"--data.root={chairs_root}"] if "shapenet" in words[1] else []
    flags += "--trainer.devices=1", "--trainer.max_steps=2"
    train(*words, *brief, *flags, "--run_dir", tmp_path / "run")
    assert results_of(tmp_path / "run")["steps"] == 2


def test_the_commands_that_train_on_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "my images", 120)
    first, again = (words for words in commands_in(TRAINING) if "runs/mine" in " ".join(words))
    train(*first, "--trainer.devices=1", "--trainer.max_steps=2")
    train(*again)
    assert results_of(tmp_path / "runs/mine25")["clusters"] == 25


def test_the_settings_of_evaluation(brief, tmp_path):
    more = tmp_path / "more.yaml"
    more.write_text(*snippets_in(TRAINING, "yaml"))
    train("--config=kmeans_mnist", "--config", more, *brief, "--run_dir", tmp_path / "run")
    assert list(results_of(tmp_path / "run")["evaluations"]) == ["kmeans10", "gmm130"]


def test_no_page_has_python_that_no_test_runs():
    """test_notebook.py runs that of api.md, and the methods' own tests that of their pages."""
    assert {page.stem for page in PAGES if snippets_in(page, "python")} == {
        "api",
        "extending",
        "scae",
        "volumes",
    }


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_in(page, r"(?:train\.py|-m studies|-m render)")],
    ids=lambda page: page.name,
)
def test_every_other_command_is_understood(page, tmp_path, monkeypatch):
    """Most of them need hours, a GPU or data that is not at hand, so they are only planned."""
    monkeypatch.chdir(tmp_path)
    for words in commands_in(page):
        if "runs/" not in words[1] and "twins" not in words[1]:  # other tests make these configs
            with pytest.raises(SystemExit, match=r"^0$"):
                train(*words, "--print_config")
    for words in commands_in(page, "-m studies"):
        if words[0].startswith(("sweep", "table")):
            studies.cli.main([*words, "--dry_run"])
        else:
            studies.cli._parser().parse_args(words)
    for words in commands_in(page, "-m render"):
        render.cli._parser().parse_args(words)


def test_the_commands_that_sort_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "my images", 60, by_class=True)
    write_digits(tmp_path / "more images", 9)
    lines = (tuple(words) for page in PAGES for words in commands_in(page, "-m uvl"))
    first, *later = dict.fromkeys(lines)
    word_model = f"--word_model={write_tiny_siglip(tmp_path / 'model')}"
    sort([*first, "--trainer.max_steps=2", word_model])
    question = rows_of(tmp_path / "sorted/questions.csv")[0]["path"]
    (tmp_path / "answers.csv").write_text(f"path,label\n{question},seven\n")
    digit_picture(0).save("example.jpg")
    for words in later:
        sort([*words, *([] if "--from" in words else ["--trainer.max_steps=2"]), word_model])
    assert {row["label"] for row in rows_of(tmp_path / "labelled/clusters.csv")} & {
        "dress",
        "hat",
        "shoes",
    }
    (words,) = (words for page in PAGES for words in commands_in(page, r"predict\.py"))
    predict(words)
    assert results_of(tmp_path / "sorted-25")["clusters"] == 25
    assert results_of(tmp_path / "sorted-2")["answers"] == 1
    assert len(rows_of(tmp_path / "predicted/clusters.csv")) == 9


def test_the_added_method_learns(tmp_path):
    files = re.findall(r"Save this as `(.+?)`:\s+```\w+\n(.*?)```", EXTENDING.read_text(), re.S)
    for name, text in files:
        (tmp_path / name).write_text(text)
    (words,) = commands_in(EXTENDING)
    command = [sys.executable, REPOSITORY / "train.py", *words]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    (folder,) = (tmp_path / "runs").iterdir()
    assert results_of(folder)["method"] == "twins"
    method = run_snippets(EXTENDING)["Twins"]((1, 28, 28))
    settings = EvaluationSettings(KMeans(10, True))
    untrained = Evaluator(settings, method, MNIST(embedded=True).splits, 0)
    assert 1 - results_of(folder)["accuracy"] < 0.7 * (1 - untrained.final()[1].accuracy)


def test_the_added_clusterer_sorts_and_is_stored(tmp_path):
    overrides = {"evaluation.headline": run_snippets(EXTENDING)["Exemplars"]()}
    images = write_digits(tmp_path / "digits", 20)
    sorter = uvl.Sorter(4, "kmeans_mnist", overrides=overrides).fit(images)
    sorter.save(tmp_path / "sorted")
    loaded = uvl.load(tmp_path / "sorted")
    assert loaded.clusterer_.name == "exemplars4"
    assert loaded.predict(images).tolist() == sorter.labels_.tolist()


def anchors_in(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose.lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    for page in [*PAGES, *REPOSITORY.glob("docs/*.ipynb")]:
        links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', page.read_text())
        for name, anchor in links:
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors_in(target), (page.name, name, anchor)


def test_the_pages_that_code_and_configs_name_exist():
    patterns = "Makefile", "configs/**/*.yaml", "[a-z]*/**/*.py"
    texts = (path.read_text("utf-8") for pattern in patterns for path in REPOSITORY.glob(pattern))
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [name for name in named if not (REPOSITORY / name).exists()] == []
