"""The comparison of two digits: its files, its data, its arithmetic and its refusals."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from scipy.spatial.distance import cdist

from studies.cli import main
from studies.formats import write_rows
from studies.sevens_nines import article, methods
from studies.sevens_nines.digits import Sample, Settings, load_pair
from studies.sevens_nines.methods import Result, cluster
from studies.sevens_nines.study import table_row
from tests.helpers import REPOSITORY, contents_of, real_digits, rows_of

PICTURES = "pca_scatter", "eigendigits", "centroids", "convergence", "ranking"


def study(*flags):
    main(["sevens-nines", "--data.download=false", *map(str, flags)])


def refusal(capsys, *flags):
    with pytest.raises(SystemExit) as stop:
        study(*flags)
    assert stop.value.code
    message = capsys.readouterr().err if stop.value.code == 2 else stop.value.code
    assert len(message.splitlines()) <= 2
    return message


@pytest.fixture(scope="module")
def pair(small_root):
    return load_pair(Settings(small_root, download=False, per_digit=25))


def test_the_whole_study(tmp_path, monkeypatch, capsys):
    digits = real_digits()
    monkeypatch.setattr("datamodules.mnist._embedded_digits", lambda: digits)  # read once
    monkeypatch.setattr(methods, "FOLDS", 2)  # for speed
    flags = "--data.embedded", "true", "--per_digit", 25, "--out", tmp_path
    (tmp_path / "ranking.png").write_text("left by a run that was stopped")
    study(*flags)
    assert capsys.readouterr().err == ""
    rows = {row["method"]: row for row in rows_of(tmp_path / "results.csv")}
    assert set(rows) >= set(article.TEST_ACCURACY)
    assert list(rows["bagging"])[:2] == ["method", "test_accuracy"]
    assert rows["bagging"]["article_test_accuracy"] == "0.9655"
    assert rows["bagging"]["n_train"] == "50"
    assert float(rows["bagging"]["cv_accuracy"]) > 0.7
    for method, row in rows.items():
        assert row["supervised"] == ("false" if method.startswith("kmeans") else "true")
        assert float(row["test_accuracy"]) > (0.5 if method.startswith("kmeans") else 0.75), method
    for name in PICTURES:
        assert np.asarray(Image.open(tmp_path / f"{name}.png").convert("L")).std() > 10

    finished = contents_of(tmp_path)
    assert "already holds finished results" in refusal(capsys, *flags)
    assert contents_of(tmp_path) == finished


def test_another_pair_takes_the_first_images_and_none_of_the_articles_figures(small_root, tmp_path):
    settings = Settings(small_root, download=False, digits=(8, 3), per_digit=26)
    pair = load_pair(settings)
    train, test = real_digits()
    threes = train.images[train.labels == 3][:26].reshape(26, -1)
    assert np.array_equal(pair.train.pixels[pair.train.signs == 1], threes)
    assert len(pair.test.signs) == np.isin(test.labels[:100], (8, 3)).sum()  # all that there are
    write_rows(tmp_path / "results.csv", [table_row(Result("bagging", 0.5, 0.25), pair, settings)])
    (row,) = rows_of(tmp_path / "results.csv")
    assert row["article_test_accuracy"] == row["article_cv_accuracy"] == ""
    assert (row["test_accuracy"], row["cv_accuracy"], row["digits"]) == ("0.5000", "0.2500", "8 3")


def test_the_articles_files(tmp_path):
    files = [tmp_path / "79.mat", tmp_path / "test79.mat"]
    for path, shades in zip(files, ([7, 9], [70, 90]), strict=True):
        savemat(path, {"d79": np.repeat(np.uint8(shades), 1000 * 784).reshape(2000, 784)})
    found = load_pair(Settings(tmp_path, download=False, per_digit=30))
    assert found.train.pixels[:, 0].tolist() == [7] * 30 + [9] * 30
    assert found.test.pixels[found.test.signs == 1, 0].tolist() == [90] * 30
    named = load_pair(Settings(download=False, mat=files[::-1], digits=(9, 7)))
    assert named.train.pixels[named.train.signs == 1, 0].tolist() == [70] * 1000


def test_richardson_iteration_reaches_the_direct_solution(pair):
    train, test = (
        np.exp(-cdist(split.pixels, pair.train.pixels, "sqeuclidean") / 2e6)
        for split in (pair.train, pair.test)
    )
    course = methods.richardson(pair, 1e6)
    assert course.step_size == pytest.approx(1 / np.linalg.eigvalsh(train)[-1], rel=1e-2)
    assert course.residuals[-1] < 1e-3 < course.residuals[0]
    outputs = test @ np.linalg.solve(train, pair.train.signs)
    assert course.test_accuracies[-1] == np.mean(np.sign(outputs) == pair.test.signs)


@pytest.mark.parametrize(
    "method",
    [
        lambda pair, seed: [*methods.kernel_results(pair, seed)][2],
        lambda pair, seed: cluster(pair, 5, seed).result,
    ],
    ids=["kernel", "kmeans"],
)
def test_test_labels_choose_nothing(method, pair):
    flipped = pair._replace(test=Sample(pair.test.pixels, -pair.test.signs))
    usual, wrong = method(pair, 0), method(flipped, 0)
    assert (wrong.settings, wrong.cv_accuracy) == (usual.settings, usual.cv_accuracy)
    assert wrong.test_accuracy == pytest.approx(1 - usual.test_accuracy)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "no IDX files"),
        ("--digits 7 7", "two different digits"),
        ("--digits 7 10", "from 0 to 9"),
        ("--per_digit 24", "from 25 to 1000"),
        ("--per_digit 1001", "from 25 to 1000"),
        ("--seed -1", "--seed must be"),
        ("--data.embedded maybe", "true or false"),
        ("--mat a b", "there is no file a"),
        ("--mat a b --digits 3 8", "only sevens and nines"),
        ("--mat a b --data.embedded true", "not both"),
    ],
)
def test_a_mistaken_flag(flags, cause, tmp_path, capsys):
    out = tmp_path / "out"
    assert cause in refusal(capsys, "--data.root", tmp_path, "--out", out, *flags.split())
    assert not out.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "not a readable MATLAB file"),
        ({"other": np.ones(3)}, "must hold a matrix d79"),
        ({"d79": np.ones((784, 2000), np.uint8)}, "2000 by 784"),
        ({"d79": np.ones((2000, 784), np.uint8)}, "from 0 to 255"),
    ],
)
def test_a_wrong_mat_file(content, cause, tmp_path, capsys):
    path = tmp_path / "79.mat"
    path.write_text("not MATLAB's")
    if content:
        savemat(path, content)
    assert cause in refusal(capsys, "--mat", path, path, "--out", tmp_path / "out")


def test_help_imports_nothing_heavy():
    words = [sys.executable, "-X", "importtime", "-m", "studies", "sevens-nines", "--help"]
    done = subprocess.run(words, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert "python -m studies sevens-nines" in done.stdout
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "studies.cli" in imported
    assert not imported & {"numpy", "torch", "matplotlib"}
