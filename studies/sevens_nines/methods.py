"""The methods that scikit-learn runs on the pixels as they are, and how every method is scored.

Free settings are chosen on the training images, and the test images are scored once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from clustering.assignment import UNNAMED, contingency, majority
from studies.sevens_nines.article import FOLDS
from studies.sevens_nines.digits import Floats, Pair, accuracy

RESTARTS = 10


@dataclass
class Result:
    """A method's accuracies, and the settings that it ended with."""

    method: str
    test_accuracy: float
    cv_accuracy: float | None = None
    settings: dict[str, float] = field(default_factory=dict)
    supervised: bool = True


@dataclass
class Clusters:
    """The clusters that K-means found, and how well they classify."""

    centroids: NDArray[np.float32]  # (K, H * W)
    signs: NDArray[np.int64]  # (K,), each cluster's vote; 0 if it is empty
    result: Result


def cluster(pair: Pair, count: int, seed: int) -> Clusters:
    """Score K-means as a classifier. Labels name its clusters, and take no part in finding them."""
    train, test = (part.pixels.astype(np.float32) for part in (pair.train, pair.test))  # for speed
    kmeans = KMeans(count, n_init=RESTARTS, random_state=seed).fit(train)
    clusters, classes = torch.tensor(kmeans.labels_), torch.tensor(pair.train.signs > 0)
    names = majority(contingency(clusters, classes, count, 2)).numpy()
    signs = np.where(names == UNNAMED, 0, 2 * names - 1)
    score = accuracy(pair.test.signs, signs[kmeans.predict(test)])
    result = Result(f"kmeans_{count}", score, supervised=False)
    return Clusters(kmeans.cluster_centers_, signs, result)


def classifier_results(pair: Pair, seed: int) -> Iterator[Result]:
    """Score the linear models, the tree and the ensembles of trees."""
    # The article boosts a fully grown tree, which makes no training error and so ends the boosting
    # after one round. Shallow trees do not; trying few pixels at a split keeps their search quick.
    shallow = AdaBoostClassifier(DecisionTreeClassifier(max_features="sqrt"), random_state=seed)
    models: dict[str, tuple[BaseEstimator, dict[str, Sequence[float]]]] = {
        "linear_svm": (LinearSVC(dual=False), {"C": (1e-8, 1e-7, 1e-6, 1e-5)}),
        "least_squares": (LinearRegression(), {}),
        "decision_tree": (DecisionTreeClassifier(random_state=seed), {}),
        "bagging": (BaggingClassifier(random_state=seed), {}),
        "adaboost": (AdaBoostClassifier(DecisionTreeClassifier(), random_state=seed), {}),
        "adaboost_tuned": (shallow, {"estimator__max_depth": (3, 6)}),
    }
    for method, (model, grid) in models.items():
        search = cross_validated(model, grid, pair.train.pixels, pair, seed)
        yield tested(method, search, pair.test.pixels, pair)


def cross_validated(
    model: BaseEstimator, grid: Mapping[str, Sequence[float]], inputs: Floats, pair: Pair, seed: int
) -> GridSearchCV:
    """Choose the best of `grid`, and fit it on `inputs`: the training pixels, or their kernel."""
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    search = GridSearchCV(model, grid, scoring=make_scorer(accuracy), cv=folds, error_score="raise")
    return search.fit(inputs, pair.train.signs)


def tested(method: str, search: GridSearchCV, inputs: Floats, pair: Pair, **fixed: float) -> Result:
    """Score a search's best model on `inputs`: the test pixels, or their kernel."""
    chosen = {name.rpartition("__")[2]: value for name, value in search.best_params_.items()}
    score = accuracy(pair.test.signs, search.predict(inputs))
    return Result(method, score, float(search.best_score_), fixed | chosen)
