"""How good the labels are, and how well the sorter knows it. True labels stand in for a person."""

import re
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from studies.suite import peers
from studies.suite.scores import matched_names
from uvl.labelling.suspects import find_suspects
from uvl.sorter import Sorter

QUESTIONS_PER_CLASS, CORRECTIONS, RIGHT_PER_CLASS = 5, 25, 3
WRONG_SHARE = 0.05
IN_WORDS = re.compile(r"\D{3,}")

Truth = dict[int, str]  # by the image's place


def from_questions(sorter: Sorter, truth: Truth) -> dict[str, Any]:
    count = QUESTIONS_PER_CLASS * len(set(truth.values()))
    answers = {image: truth[image] for image in sorter.questions_[:count] if image in truth}
    return _judged(sorter.teach(answers), truth, answers, "questions")


def from_names(sorter: Sorter, truth: Truth) -> dict[str, Any]:
    names = sorted(set(truth.values()))
    if not all(map(IN_WORDS.fullmatch, names)):
        return {}
    return _judged(sorter.set_params(classes=names).update(), truth, {}, "names")


def from_corrections(sorter: Sorter, truth: Truth, seed: int) -> dict[str, Any]:
    """Score the labels after some mistakes are mended, and a few right images are confirmed."""
    before = matched_names(dict(enumerate(sorter.labels_.tolist())), truth)
    order = np.random.default_rng(seed).permutation(sorted(truth)).tolist()
    picked = [image for image in order if before[image] != truth[image]][:CORRECTIONS]
    for name in set(truth.values()):
        picked += [image for image in order if before[image] == truth[image] == name][
            :RIGHT_PER_CLASS
        ]
    answers = {image: truth[image] for image in picked}
    uncorrected = np.mean([before[image] == name for image, name in truth.items()])
    judged = _judged(sorter.teach(answers), truth, answers, "corrected")
    return {"uncorrected": float(uncorrected)} | judged


def wrong_labels_found(features: Points, truth: Truth, seed: int) -> dict[str, Any]:
    """Make some labels wrong, and measure their share among as many first suspects."""
    features, generator = features[list(truth)], np.random.default_rng(seed)
    names, labels = np.unique(list(truth.values()), return_inverse=True)
    wrong = generator.permutation(len(labels))[: max(1, round(WRONG_SHARE * len(labels)))]
    labels[wrong] = (labels[wrong] + generator.integers(1, len(names), len(wrong))) % len(names)
    ours = find_suspects(FeatureGraph(features), np.arange(len(labels)), labels).images

    def share(ranked: Indices | None) -> float | None:
        return None if ranked is None else float(np.isin(wrong, ranked[: len(wrong)]).mean())

    return {"suspects": share(ours), "cleanlab": share(peers.cleanlab_ranking(features, labels))}


def _judged(sorter: Sorter, truth: Truth, answered: Truth, key: str) -> dict[str, Any]:
    """Score labels, confidences and the estimate. The last two pass over unlabelled images."""
    names, confidence, estimate = (
        sorter.names_,
        sorter.label_confidence_,
        sorter.estimated_accuracy_,
    )
    right = {image: names[image] == name for image, name in truth.items() if names[image]}
    figures: dict[str, Any] = {key: sum(right.values()) / len(truth)}
    guessed = [image for image in right if image not in answered]
    if len({right[image] for image in guessed}) == 2:
        figures[f"{key}_auc"] = roc_auc_score(
            [right[image] for image in guessed], confidence[guessed]
        )
    if estimate:
        accuracy = sum(right.values()) / len(right)
        figures[f"{key}_error"] = abs(estimate.value - accuracy)
        figures[f"{key}_held"] = float(estimate.low <= accuracy <= estimate.high)
    return figures
