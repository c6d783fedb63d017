"""`metrics.csv` as a run wrote it, or as a full disk left it."""

import pytest

from uvl.training.result import about_the_run
from uvl.training.run_files.metrics_file import MetricsFile, read_curves

SAVED = {
    "as written": b"step,loss,score\r\n4,0.5,\r\n9,1e-05,0.25\r\n",
    "cut in a number": b"step,loss,score\r\n4,0.5,\r\n9,1e-05,0.25\r\n14,0.3,1e-",
    "cut in the step": b"step,loss,score\n4,0.5,\n9,1e-05,0.25\n1",
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_curves_and_continues(form, tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_bytes(SAVED[form])
    assert read_curves(path) == {"loss": [(4, 0.5), (9, 1e-5)], "score": [(9, 0.25)]}
    MetricsFile(path, first_step=5).log_metrics({"loss": 0.125}, step=5)
    assert read_curves(path) == {"loss": [(4, 0.5), (5, 0.125)]}


@pytest.mark.parametrize(
    "content",
    [
        b"step,loss\n4,1\n9,#NAME?\n",
        b"step,loss\n4,0,5\n",
        b"step,loss\n,1\n",
        b"step;loss\n4;1\n",
        "step,loss\n".encode("utf-16"),
    ],
)
def test_what_cannot_be_read_is_named_with_the_remedy(content, tmp_path):
    (tmp_path / "metrics.csv").write_bytes(content)
    with pytest.raises(ValueError, match=r"metrics\.csv is not as the run wrote it.*or delete it"):
        read_curves(tmp_path / "metrics.csv")


def test_a_curve_goes_on_when_a_method_changes_its_number_of_clusters(tmp_path, monkeypatch):
    monkeypatch.setattr("uvl.training.result.describe_method", str)
    path = tmp_path / "metrics.csv"
    path.write_text(
        "step,val_own16/silhouette,val_own8/silhouette,val_gmm8/silhouette\n1,0.25,,0\n2,,0.5,0\n"
    )
    about = about_the_run(path, {"validation_clusterer": "own8", "clusters": 8}, {})
    assert about["curves"] == {"Validation silhouette": [(1, 0.25), (2, 0.5)]}
