"""Draws the study's five plots."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from studies.sevens_nines.article import RICHARDSON_STEPS
from studies.sevens_nines.digits import Pair
from studies.sevens_nines.methods import Clusters, Convergence, Result

EIGENDIGITS = 8
CENTROIDS_IN_A_ROW = 10
BLUE, ORANGE = "#3f7fdb", "#f08a24"
SMALLEST_RESIDUAL = 1e-6  # rounding noise lies far below, and would flatten every other curve


def pca_figures(pair: Pair) -> tuple[Figure, Figure]:
    """Draw the images on their first two principal components, and then the components."""
    standardised = StandardScaler().fit_transform(pair.train.pixels)  # constant pixels become 0
    pca = PCA(EIGENDIGITS, random_state=0).fit(standardised)
    places, shares = pca.transform(standardised), pca.explained_variance_ratio_

    scatter = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes = scatter.subplots()
    for digit, sign, colour in zip(pair.digits, (-1, 1), (BLUE, ORANGE), strict=True):
        x, y = places[pair.train.signs == sign, :2].T
        axes.scatter(x, y, s=12, color=colour, alpha=0.6, linewidths=0, label=str(digit))
    axes.set_title("The training images, by PCA of their standardised pixels")
    axes.set_xlabel(f"component 1 ({shares[0]:.1%} of the variance)")
    axes.set_ylabel(f"component 2 ({shares[1]:.1%})")
    axes.legend(title="digit", markerscale=2)

    eigendigits = Figure(figsize=(8, 4.8), layout="constrained")
    eigendigits.suptitle("Eigendigits and their shares of the variance (red: +, blue: \u2212)")
    for i, axes in enumerate(eigendigits.subplots(2, EIGENDIGITS // 2).flat):
        component = pca.components_[i].reshape(pair.image_shape)
        limit = np.abs(component).max()
        axes.imshow(component, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(f"{i + 1}: {shares[i]:.1%}")
        axes.set_axis_off()
    return scatter, eigendigits


def centroids_figure(pair: Pair, clusterings: Sequence[Clusters]) -> Figure:
    rows = [math.ceil(len(found.centroids) / CENTROIDS_IN_A_ROW) for found in clusterings]
    figure = Figure(figsize=(7, 0.7 * sum(rows) + 0.4 * len(rows) + 0.4), layout="constrained")
    figure.suptitle("K-means centroids, each marked with its cluster's commonest digit")
    marks = {-1: (pair.digits[0], BLUE), 1: (pair.digits[1], ORANGE)}
    panels = figure.subfigures(len(rows), squeeze=False, height_ratios=np.add(rows, 0.5)).flat
    for panel, (centroids, signs, result), row_count in zip(panels, clusterings, rows, strict=True):
        panel.suptitle(f"{len(signs)} clusters: test accuracy {result.test_accuracy:.4f}", size=10)
        for place, index in enumerate(np.argsort(signs, kind="stable"), 1):
            axes = panel.add_subplot(row_count, CENTROIDS_IN_A_ROW, place, xticks=[], yticks=[])
            axes.imshow(centroids[index].reshape(pair.image_shape), "gray_r", vmax=255)
            digit, colour = marks[signs[index]]
            axes.text(0, 1, str(digit), color=colour, weight="bold", va="top")
    return figure


def convergence_figure(courses: Sequence[Convergence]) -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    figure.suptitle("Richardson iteration with the Gaussian kernel")
    left, right = figure.subplots(1, 2, sharex=True)
    for course, style in zip(courses, cycle(("-", "--"))):  # accuracies can coincide
        steps = np.arange(1, len(course.residuals) + 1)
        label = f"$\\sigma^2$ = {course.sigma_squared:,.0f}, step {course.step_size:.2g}"
        left.loglog(steps, course.residuals, style, label=label)
        right.semilogx(steps, course.test_accuracies, style)
    left.set(xlabel="steps", ylabel="relative residual", ylim=(SMALLEST_RESIDUAL, 2))
    right.set(xlabel="steps", ylabel="test accuracy")
    for axes in left, right:
        axes.minorticks_off()
        axes.axvline(max(RICHARDSON_STEPS), color="grey", linestyle=":")
    left.plot([], color="grey", linestyle=":", label="where the article stops")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def ranking_figure(pair: Pair, results: Iterable[Result], reported: Mapping[str, float]) -> Figure:
    ranked = sorted(results, key=lambda result: result.test_accuracy)
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.subplots()
    for supervised, colour in (True, BLUE), (False, ORANGE):
        ours = [(r.test_accuracy, y) for y, r in enumerate(ranked) if r.supervised == supervised]
        label = "supervised" if supervised else "unsupervised (labels only name the clusters)"
        axes.plot(*zip(*ours, strict=True), "o", color=colour, markersize=8, label=label)
    if theirs := [(reported[r.method], y) for y, r in enumerate(ranked) if r.method in reported]:
        axes.plot(*zip(*theirs, strict=True), "k|", markersize=12, label="the article")
    axes.set_yticks(range(len(ranked)), [f"{r.method}   {r.test_accuracy:.4f}" for r in ranked])
    axes.set(xlabel="test accuracy", title=f"Digit {pair.digits[0]} against {pair.digits[1]}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
