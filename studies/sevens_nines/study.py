"""`python -m studies sevens-nines`: runs every method, and writes the table and the plots."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from studies.formats import Row, write_rows
from studies.sevens_nines import article, figures, kernels
from studies.sevens_nines.digits import Pair, load_pair
from studies.sevens_nines.methods import Result, classifier_results, cluster


def run(out: Path, **chosen: Any) -> None:
    settings, table = article.Settings(**chosen), out / "results.csv"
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

    reported = article.TEST_ACCURACY if settings.has_articles_digits else {}
    results: list[Result] = []

    def record(finished: Iterable[Result]) -> None:
        for result in finished:
            results.append(result)
            ours, theirs = _rounded(result.test_accuracy), _rounded(reported.get(result.method))
            kind = "supervised" if result.supervised else "unsupervised"
            print(f"{result.method:<25}{kind:<14}{ours:<8}{theirs}".rstrip(), flush=True)

    print(
        f"{pair.digits[0]} against {pair.digits[1]} ({pair.source}): "
        f"{len(pair.train.signs):,} training and {len(pair.test.signs):,} test images\n"
        f"{'method':<39}{'test':<8}{'article' if reported else ''}".rstrip()
    )
    clusterings = [cluster(pair, count, seed) for count in article.CLUSTER_COUNTS]
    record(clusters.result for clusters in clusterings)
    record(classifier_results(pair, seed))

    gaussian, narrow = kernels.gaussian_kernel(pair), article.SIGMA_SQUARED
    as_published = kernels.richardson(gaussian, narrow, pair, article.RICHARDSON_STEP)
    fixed = {"sigma_squared": narrow, "step": article.RICHARDSON_STEP}
    record(
        Result(f"richardson_{steps}", as_published.test_accuracies[steps - 1], settings=fixed)
        for steps in article.RICHARDSON_STEPS
    )
    record([kernels.best_result("gaussian_kernel", gaussian, [narrow], pair, seed)])
    widths = kernels.SIGMAS_SQUARED
    tuned = kernels.best_result("gaussian_kernel_tuned", gaussian, widths, pair, seed)
    record([tuned, kernels.laplacian_result(pair, seed), kernels.fourier_result(pair, seed)])
    plotted = sorted({narrow, tuned.settings["sigma_squared"]})
    courses = [as_published, *(kernels.richardson(gaussian, width, pair) for width in plotted)]

    figures.centroids_figure(pair, clusterings).savefig(out / "centroids.png")
    figures.convergence_figure(courses).savefig(out / "convergence.png")
    figures.ranking_figure(pair, results, reported).savefig(out / "ranking.png")
    write_rows(table, [table_row(result, pair, settings) for result in results])
    print(f"The table and the pictures are in {out}")


def table_row(result: Result, pair: Pair, settings: article.Settings) -> Row:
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
