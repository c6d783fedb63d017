"""Runs every method, and writes the table and the pictures."""

from collections.abc import Iterable
from pathlib import Path

from studies.sevens_nines import article, figures, kernels, richardson
from studies.sevens_nines.classifiers import classifier_results
from studies.sevens_nines.clusters import cluster
from studies.sevens_nines.digits import load_pair
from studies.sevens_nines.scoring import Result
from studies.sevens_nines.settings import Settings
from studies.sevens_nines.table import rounded, write_table


def run(settings: Settings, out: Path) -> None:
    table = out / "results.csv"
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
            ours, theirs = rounded(result.test_accuracy), rounded(reported.get(result.method))
            kind = "supervised" if result.supervised else "unsupervised"
            print(f"{result.method:<25}{kind:<14}{ours:<8}{theirs}".rstrip(), flush=True)

    print(
        f"{pair.digits[0]} against {pair.digits[1]} ({pair.source}): "
        f"{len(pair.train.signs):,} training and {len(pair.test.signs):,} test images\n"
        f"{'method':<39}{'test':<8}{'article' if reported else ''}".rstrip()
    )
    clusterings = [cluster(pair, count, seed) for count in article.CLUSTER_COUNTS]
    record(each.result for each in clusterings)
    record(classifier_results(pair, seed))

    gaussian, narrow = kernels.gaussian_kernel(pair), article.SIGMA_SQUARED
    as_published = richardson.follow(gaussian, narrow, pair, article.RICHARDSON_STEP)
    record(richardson.richardson_results(as_published))
    record([kernels.gaussian_result("gaussian_kernel", gaussian, [narrow], pair, seed)])
    tuned = kernels.gaussian_result(
        "gaussian_kernel_tuned", gaussian, kernels.SIGMAS_SQUARED, pair, seed
    )
    record([tuned, kernels.laplacian_result(pair, seed), kernels.fourier_result(pair, seed)])
    widths = sorted({narrow, tuned.settings["sigma_squared"]})
    courses = [as_published, *(richardson.follow(gaussian, width, pair) for width in widths)]

    figures.centroids_figure(pair, clusterings).savefig(out / "centroids.png")
    figures.convergence_figure(courses).savefig(out / "convergence.png")
    figures.ranking_figure(pair, results, reported).savefig(out / "ranking.png")
    write_table(results, pair, settings, table)
    print(f"The table and the pictures are in {out}")
