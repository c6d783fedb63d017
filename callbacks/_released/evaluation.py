"""Now `callbacks.evaluation_settings`, `callbacks.evaluator` and `callbacks.validation`."""

from typing import Literal

from callbacks.evaluation_settings import EvaluationSettings
from callbacks.evaluator import MOST_SIZE_CURVES as MOST_SIZE_CURVES
from callbacks.evaluator import Evaluation as Evaluation
from callbacks.evaluator import Evaluator
from callbacks.validation import Validation
from clustering.assignment import Assignment
from clustering.clusterer import Clusterer
from clustering.collapse import COLLAPSED_SHARE as COLLAPSED_SHARE
from clustering.collapse import COLLAPSED_SPREAD as COLLAPSED_SPREAD
from clustering.collapse import FEWEST_TO_JUDGE as FEWEST_TO_JUDGE
from clustering.collapse import CollapseWarning as CollapseWarning
from datamodules.images import Splits
from lightning_modules.method import Method


class ClusterEvaluation(Validation, Evaluator):
    def __init__(
        self,
        headline: Clusterer | None = None,
        assignment: Assignment = "matched",
        others: list[Clusterer] | None = None,
        final_only: list[Clusterer] | None = None,
        epoch_fit_size: int | None = 10_000,
        supervised_probes: bool = False,
    ) -> None:
        Validation.__init__(self, self)
        self._take(
            EvaluationSettings(
                headline, assignment, others, final_only, epoch_fit_size, supervised_probes
            )
        )

    def prepare(
        self,
        method: Method,
        splits: Splits,
        seed: int,
        clusters: int | Literal["auto"] | None = None,
    ) -> None:
        self._prepare(method, splits, seed, clusters)
