"""Means and deviations over seeds, as Markdown and LaTeX."""

from studies.sweep.outcomes import Outcome
from studies.sweep.report import write_paper_table
from studies.sweep.trials import Trial
from tests.studies.test_sweep import rows_in


def outcome(out, value, accuracy, assignment="matched", clusters=10):
    scores = {"clusters": clusters, "nmi": 0.5, "ari": accuracy and accuracy / 2}
    results = {
        "method": "simclr", "method_details": {}, "dataset": "mnist", "accuracy": accuracy,
        "assignment": assignment, "clusters": clusters, "clusterer": "own",
        "evaluations": {"own": scores | {f"{assignment}_accuracy": accuracy}},
    }  # fmt: skip
    return Outcome(Trial(out, 0, {"data.name": value}), results)


def test_the_figures_and_the_users_text(tmp_path):
    odd = r"50%_\input{x}&$"
    runs = [outcome(tmp_path, "a", accuracy) for accuracy in (0.90, 0.92, 0.97)]
    runs += [outcome(tmp_path, odd, 0.99, "majority", 130)]
    assert write_paper_table(tmp_path, "sweep", [*runs, Outcome(runs[0].trial, failure="NaN")])
    header, _, first, second = (row[3:] for row in rows_in(tmp_path / "sweep_paper.md"))
    assert header[2:4] == ["ACC (matched, 10)", "ACC (majority, 130)"]
    assert first == ["10", "3", "93.00 ± 3.61", "", "50.00 ± 0.00", "46.50 ± 1.80"]
    assert second == ["130", "1", "", "99.00", "50.00", "49.50"]
    latex = (tmp_path / "sweep_paper.tex").read_text()
    assert r"SimCLR & mnist & a & 10 & 3 & 93.00 $\pm$ 3.61 &" in latex
    assert r"50\%\_\textbackslash{}input\{x\}\&\$ &" in latex


def test_runs_without_labels_give_no_table(tmp_path):
    assert not write_paper_table(tmp_path, "sweep", [outcome(tmp_path, "a", None)])
    assert not list(tmp_path.iterdir())


def test_a_setting_called_clusters_keeps_its_own_column(tmp_path):
    run = outcome(tmp_path, "a", 0.9)
    run.trial = Trial(tmp_path, 0, {"clusters": "auto"})
    write_paper_table(tmp_path, "sweep", [run])
    header, _, row = rows_in(tmp_path / "sweep_paper.md")
    cells = dict(zip(header, row, strict=True))
    assert (cells["clusters"], cells["clusters found"]) == ("auto", "10")
