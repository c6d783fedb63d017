"""Choose on the training images, then score once on the test images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from studies.sevens_nines import article
from studies.sevens_nines.digits import Floats, Pair, accuracy


@dataclass
class Result:
    method: str
    test_accuracy: float
    cv_accuracy: float | None = None
    settings: dict[str, float] = field(default_factory=dict)
    supervised: bool = True


def cross_validated(
    model: BaseEstimator, grid: Mapping[str, Sequence[float]], inputs: Floats, pair: Pair, seed: int
) -> GridSearchCV:
    """The best of `grid`, refitted on all of `inputs`: the training pixels, or their kernel."""
    folds = StratifiedKFold(article.FOLDS, shuffle=True, random_state=seed)
    search = GridSearchCV(model, grid, scoring=make_scorer(accuracy), cv=folds, error_score="raise")
    return search.fit(inputs, pair.train.signs)


def tested(method: str, search: GridSearchCV, inputs: Floats, pair: Pair, **fixed: float) -> Result:
    chosen = {name.rpartition("__")[2]: value for name, value in search.best_params_.items()}
    score = accuracy(pair.test.signs, search.predict(inputs))
    return Result(method, score, float(search.best_score_), fixed | chosen)
