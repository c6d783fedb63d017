"""`python -m studies sevens-nines`: runs every method, and writes the table and the plots."""

from itertools import chain
from pathlib import Path
from typing import Any

from studies.formats import Row, write_rows
from studies.sevens_nines import article, figures, methods
from studies.sevens_nines.digits import Pair, Settings, load_pair


def run(out: Path, **chosen: Any) -> None:
    given = {flag: value for flag, value in chosen.items() if value is not None}
    settings, table = Settings(**given), out / "results.csv"
    if table.exists():
        raise FileExistsError(f"{out} already holds finished results; choose another --out")
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file; give a folder as --out")
    pair, seed = load_pair(settings), settings.seed
    out.mkdir(parents=True, exist_ok=True)
    # Before the slow part, so that a folder that cannot be written to is found at once.
    scatter, eigendigits = figures.pca_figures(pair)
    scatter.savefig(out / "pca_scatter.png")
    eigendigits.savefig(out / "eigendigits.png")

    print(
        f"{pair.digits[0]} against {pair.digits[1]} ({pair.source}): "
        f"{len(pair.train.signs):,} training and {len(pair.test.signs):,} test images\n"
        f"{'method':<39}{'test':<8}article"
    )
    clusterings = [methods.cluster(pair, count, seed) for count in article.CLUSTER_COUNTS]
    as_published = methods.richardson(pair, article.SIGMA_SQUARED, article.RICHARDSON_STEP)
    fixed = {"sigma_squared": article.SIGMA_SQUARED, "step": article.RICHARDSON_STEP}
    iterated = (
        methods.Result(
            f"richardson_{steps}", as_published.test_accuracies[steps - 1], settings=fixed
        )
        for steps in article.RICHARDSON_STEPS
    )
    reported, results = article.TEST_ACCURACY if settings.has_articles_digits else {}, {}
    supervised = chain(
        methods.classifier_results(pair, seed), iterated, methods.kernel_results(pair, seed)
    )
    for result in chain((clusters.result for clusters in clusterings), supervised):
        results[result.method] = result
        ours, theirs = _rounded(result.test_accuracy), _rounded(reported.get(result.method))
        kind = "supervised" if result.supervised else "unsupervised"
        print(f"{result.method:<25}{kind:<14}{ours:<8}{theirs}", flush=True)

    widths = {article.SIGMA_SQUARED, results["gaussian_kernel_tuned"].settings["sigma_squared"]}
    courses = [as_published, *(methods.richardson(pair, width) for width in sorted(widths))]
    figures.centroids_figure(pair, clusterings).savefig(out / "centroids.png")
    figures.convergence_figure(courses).savefig(out / "convergence.png")
    figures.ranking_figure(pair, results.values(), reported).savefig(out / "ranking.png")
    write_rows(table, [table_row(result, pair, settings) for result in results.values()])
    print(f"The table and the pictures are in {out}")


def table_row(result: methods.Result, pair: Pair, settings: Settings) -> Row:
    """Return a method's row of `results.csv`, with the article's figures if they compare."""
    method = result.method if settings.has_articles_digits else ""
    return {
        "method": result.method,
        "test_accuracy": _rounded(result.test_accuracy),
        "article_test_accuracy": _rounded(article.TEST_ACCURACY.get(method)),
        "cv_accuracy": _rounded(result.cv_accuracy),
        "article_cv_accuracy": _rounded(article.CV_ACCURACY.get(method)),
        "supervised": str(result.supervised).lower(),
        "settings": " ".join(f"{name}={value:g}" for name, value in result.settings.items()),
        "dataset": pair.source,
        "digits": " ".join(map(str, pair.digits)),
        "n_train": len(pair.train.signs),
        "n_test": len(pair.test.signs),
        "seed": settings.seed,
    }


def _rounded(accuracy: float | None) -> str:
    return "" if accuracy is None else f"{accuracy:.4f}"
