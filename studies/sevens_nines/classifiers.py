"""The supervised methods that scikit-learn runs on the pixels as they are."""

from collections.abc import Iterator, Sequence

from sklearn.base import BaseEstimator
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from studies.sevens_nines.digits import Pair
from studies.sevens_nines.scoring import Result, cross_validated, tested


def classifier_results(pair: Pair, seed: int) -> Iterator[Result]:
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
