"""The table that a paper prints: mean and standard deviation over seeds, in Markdown and LaTeX."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from studies.sweep import markdown
from studies.sweep.outcomes import Outcome
from studies.sweep.spread import titles
from uvl.report.text import readable
from uvl.training.runs.folder import replacing

SCORES = {"ACC": "accuracy", "NMI": "nmi", "ARI": "ari"}
CAPTION = (
    "Test scores in per cent, as the mean and the sample standard deviation over seeds. "
    "A single seed has no deviation."
)
LATEX_TEXT = str.maketrans({
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$",
})  # fmt: skip


def write_paper_table(out: Path, name: str, outcomes: Sequence[Outcome]) -> bool:
    """`NAME_paper.md` and `NAME_paper.tex`, if any run has labels to be scored by."""
    scored = [outcome for outcome in outcomes if outcome.score("accuracy") is not None]
    if not scored:
        return False
    settings = list(dict.fromkeys(key for outcome in scored for key in outcome.trial.settings))
    groups: dict[tuple[object, ...], list[Outcome]] = {}
    for outcome in scored:
        trial, results = outcome.trial, outcome.results
        values = (trial.settings.get(key, "") for key in settings)
        # Two measures never share a mean, but `--clusters auto` may count otherwise for each seed.
        facts = titles([outcome]), results["dataset"], *values, results["assignment"]
        groups.setdefault((trial.label, *facts), []).append(outcome)
    header = ["method", "data", *settings, "measure", "clusters", "seeds", *SCORES]
    rows = [[*map(str, key[1:]), *_figures(runs)] for key, runs in groups.items()]
    pages = {"md": f"{markdown.table(header, rows)}\n\n{CAPTION}\n", "tex": _latex(header, rows)}
    for suffix, page in pages.items():
        with replacing(out / f"{name}_paper.{suffix}") as staged:
            staged.write_text(page, encoding="utf-8")
    return True


def mean_and_deviation(values: Sequence[float]) -> str:
    mean = f"{100 * statistics.mean(values):.2f}"
    return f"{mean} ± {100 * statistics.stdev(values):.2f}" if len(values) > 1 else mean


def _figures(runs: Sequence[Outcome]) -> list[str]:
    counts = ", ".join(map(str, sorted({run.results["clusters"] for run in runs})))
    columns = ([run.score(score) for run in runs] for score in SCORES.values())
    known = ([value for value in column if value is not None] for column in columns)
    return [counts, str(len(runs)), *(mean_and_deviation(each) if each else "" for each in known)]


def _latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *others = map(_latex_row, (header, *rows))
    columns = "l" * (len(header) - len(SCORES)) + "r" * len(SCORES)
    lines = [
        r"% It needs \usepackage{booktabs}.",
        *(r"\begin{table}", r"  \centering", rf"  \caption{{{CAPTION}}}"),
        *(rf"  \begin{{tabular}}{{{columns}}}", r"    \toprule", first, r"    \midrule", *others),
        *(r"    \bottomrule", r"  \end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    texts = (readable(cell, longest=1000).translate(LATEX_TEXT) for cell in cells)
    return f"    {' & '.join(texts)} " + r"\\"
