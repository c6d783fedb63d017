"""The suite's measures. Each takes an image's path to what it was given."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix


def matched_names(clusters: Mapping[Any, Any], truth: Mapping[Any, str]) -> dict[Any, str]:
    """Each image's class, once clusters and classes are paired one to one."""
    paths = [path for path in truth if path in clusters]
    found, true = [clusters[path] for path in paths], [truth[path] for path in paths]
    rows, columns = linear_sum_assignment(contingency_matrix(found, true), maximize=True)
    name_of = dict(zip(np.unique(found)[rows], np.unique(true)[columns].tolist(), strict=True))
    return {path: name_of.get(cluster, "") for path, cluster in clusters.items()}


def matched_accuracy(clusters: Mapping[str, Any], truth: Mapping[str, str]) -> float:
    """The matched accuracy, in which an image that has no cluster counts as wrong."""
    return named_accuracy(matched_names(clusters, truth), truth)


def named_accuracy(names: Mapping[str, str], truth: Mapping[str, str]) -> float:
    return sum(names.get(path) == label for path, label in truth.items()) / len(truth)


def pairs_in(groups: Iterable[Iterable[str]]) -> set[frozenset[str]]:
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


def precision_and_recall(
    groups: Iterable[Iterable[str]], originals: Mapping[str, str]
) -> tuple[float, float]:
    """Score the pairs within groups. Duplicates that were not planted count as false."""
    found = pairs_in(groups)
    true = found & pairs_in(originals.items())
    return len(true) / len(found) if found else 1.0, len(true) / len(originals)
