"""Scores the sorter's labels and its confidence in them. True labels stand in for a person."""

import re
import warnings
from importlib.util import find_spec

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from studies.suite.sets import matched_names
from uvl.labelling.given import find_suspects
from uvl.sorter import Sorter

QUESTIONS_PER_CLASS, CORRECTIONS, RIGHT_PER_CLASS = 5, 25, 3
WRONG_SHARE = 0.05
IN_WORDS = re.compile(r"\D{3,}")

Truth = dict[int, str]  # by the image's place


def from_questions(sorter: Sorter, truth: Truth) -> dict[str, float]:
    count = QUESTIONS_PER_CLASS * len(set(truth.values()))
    answers = {image: truth[image] for image in sorter.questions_[:count] if image in truth}
    return _judged(sorter.teach(answers), truth, answers, "questions")


def from_names(sorter: Sorter, truth: Truth) -> dict[str, float]:
    names = sorted(set(truth.values()))
    if not all(map(IN_WORDS.fullmatch, names)):
        return {}
    return _judged(sorter.set_params(classes=names).update(), truth, {}, "names")


def from_corrections(sorter: Sorter, truth: Truth, seed: int) -> dict[str, float]:
    """Score the labels after some mistakes are mended, and a few right images are confirmed."""
    before = matched_names(dict(enumerate(sorter.labels_.tolist())), truth)
    order = np.random.default_rng(seed).permutation(sorted(truth)).tolist()
    picked = [image for image in order if before[image] != truth[image]][:CORRECTIONS]
    for name in set(truth.values()):
        right = [image for image in order if before[image] == truth[image] == name]
        picked += right[:RIGHT_PER_CLASS]
    answers = {image: truth[image] for image in picked}
    uncorrected = np.mean([before[image] == name for image, name in truth.items()])
    judged = _judged(sorter.teach(answers), truth, answers, "corrected")
    return {"uncorrected": float(uncorrected)} | judged


def wrong_labels_found(features: Points, truth: Truth, seed: int) -> dict[str, float]:
    """Make some labels wrong, and measure their share among as many first suspects."""
    features, generator = features[list(truth)], np.random.default_rng(seed)
    names, labels = np.unique(list(truth.values()), return_inverse=True)
    wrong = generator.permutation(len(labels))[: max(1, round(WRONG_SHARE * len(labels)))]
    labels[wrong] = (labels[wrong] + generator.integers(1, len(names), len(wrong))) % len(names)
    given = dict(enumerate(names[labels].tolist()))
    suspects = find_suspects(FeatureGraph(features), np.arange(len(labels)), given)
    rankings = {"suspects": np.array([suspect.image for suspect in suspects])}
    if find_spec("cleanlab"):
        rankings["cleanlab"] = _cleanlab_ranking(features, labels)
    return {tool: np.isin(wrong, ranked[: len(wrong)]).mean() for tool, ranked in rankings.items()}


def _cleanlab_ranking(features: Points, labels: Indices) -> Indices:
    """Rank labels as cleanlab's guide does, by a cross-validated logistic regression."""
    from cleanlab.rank import get_label_quality_scores

    pca = PCA(min(128, len(features) // 2, features.shape[1]), random_state=0)
    model = make_pipeline(pca, Normalizer(), LogisticRegression(C=10, max_iter=500))
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer images than folds
        found = cross_val_predict(model, features, labels, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, found), kind="stable")


def _judged(sorter: Sorter, truth: Truth, answered: Truth, key: str) -> dict[str, float]:
    """Score labels, confidences and the estimate. The last two pass over unlabelled images."""
    names, confidence = sorter.names_, sorter.label_confidence_
    right = {image: names[image] == name for image, name in truth.items() if names[image]}
    figures = {key: sum(right.values()) / len(truth)}
    guessed = [image for image in right if image not in answered]
    if len(set(hits := [right[image] for image in guessed])) == 2:
        figures[f"{key}_auc"] = roc_auc_score(hits, confidence[guessed])
    if estimate := sorter.estimated_accuracy_:
        accuracy = sum(right.values()) / len(right)
        figures[f"{key}_error"] = abs(estimate.value - accuracy)
        figures[f"{key}_held"] = float(estimate.low <= accuracy <= estimate.high)
    return figures
