"""Scores the sorter's labels and its confidence in them, under each kind of simulated person."""

import re
import warnings
from dataclasses import replace
from importlib.util import find_spec
from itertools import product

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from studies.suite.people import Person
from uvl.labelling.classes import Labeller
from uvl.labelling.questions import QUESTIONS_PER_CLASS
from uvl.labelling.suspects import find_suspects

WRONG_SHARE = SLIPS = 0.05
GOAL, GROWTH = 0.98, 0.25  # each round adds this share to the answers so far
IN_WORDS = re.compile(r"\D{3,}")
NARROWS, WORDS = (2, 4, 8), (0.3, 3)  # the settings among which the other sets choose
PEOPLE = "asks", "corrects", "names_clusters", "meets_late"

Truth = dict[int, str]  # by the image's place
Labels = NDArray[np.object_]  # of each picture; empty if it is not known


def scores_by_setting(
    auto: Labeller, given: Labeller, truth: Labels, seed: int
) -> dict[tuple[int, float], dict[str, float]]:
    """Measure the labels under each setting. `auto` has the names in words, if there are any.

    `given` has as many clusters as there are classes.
    """
    scores, count = {}, QUESTIONS_PER_CLASS * len(set(truth) - {""})
    for narrow, words in product(NARROWS, WORDS):
        beside = auto.beside_names._replace(narrow=narrow)
        without = auto.without_names._replace(words=words)
        named, known = (
            replace(own, beside_names=beside, without_names=without) for own in (auto, given)
        )
        nameless = replace(named, listed=None)
        corrector = Person(named, truth, SLIPS, seed).start().correct_mistakes()
        namer = Person(nameless, truth, SLIPS, seed).name_clusters().correct_mistakes()
        scores[narrow, words] = {
            "questions": Person(nameless, truth, 0, seed).answer_questions(count).accuracy,
            "corrected": Person(known, truth, 0, seed).correct_clusters().accuracy,
            "broken": corrector.breakage,
            "broken_in_clusters": namer.breakage,
        }
    return scores


def worth(figures: dict[str, float]) -> float:
    """What the other sets choose a setting by: its accuracies, less the share that it breaks."""
    return figures["questions"] + figures["corrected"] - figures["broken"] / 100


def people(auto: Labeller, truth: Labels, seed: int) -> dict[str, float]:
    """Let each kind of person label the set, and then audit it."""
    nameless, count = replace(auto, listed=None), QUESTIONS_PER_CLASS * len(set(truth) - {""})
    late = Person(auto, truth, SLIPS, seed)
    figures = {"late_class": late.meet_class_late()}
    reviewer = Person(auto, truth, SLIPS, seed).start().review_classes()
    figures["broken_in_review"] = reviewer.breakage
    figures |= {"names": Person(auto, truth, 0, seed).accuracy} if auto.listed else {}
    finished = (
        Person(nameless, truth, SLIPS, seed).answer_questions(count),
        Person(auto, truth, SLIPS, seed).start().correct_mistakes(),
        Person(nameless, truth, SLIPS, seed).name_clusters().correct_mistakes(),
        late,
    )
    for kind, person in zip(PEOPLE, finished, strict=True):
        figures[kind] = person.accuracy
        guessed = person.unanswered[person.classes.labels[person.unanswered] != ""]
        if len(set(hits := person.right[guessed])) == 2:
            figures[f"{kind}_auc"] = roc_auc_score(hits, person.classes.confidence[guessed])
        held, figures[f"{kind}_width"] = person.audit()
        figures[f"{kind}_held"] = float(held)
    return figures


def effort(auto: Labeller, features: Points, truth: Labels, seed: int) -> dict[str, float]:
    """Count the answers that reach `GOAL`, by our questions and by cleanlab's ranking.

    Both start from the same five questions a class, and have no names in words.
    """
    nameless = replace(auto, listed=None, added={})
    person = Person(nameless, truth, 0, seed).start()
    answered, known = list(person.answers.given), truth != ""
    while person.accuracy < GOAL:
        person.answer_questions(int(GROWTH * len(person.answers.given)) + 1)
    figures = {"effort": float(len(person.answers.given))}
    if not find_spec("cleanlab"):
        return figures
    from cleanlab.rank import get_label_quality_scores

    *reduction, model = _regression(features).named_steps.values()
    points = make_pipeline(*reduction).fit_transform(features)
    while True:
        with warnings.catch_warnings(action="ignore"):  # of many classes among few answers
            found = model.fit(points[answered], truth[answered]).predict_proba(points)
        labels = model.classes_[found.argmax(1)]
        labels[answered] = truth[answered]
        if (labels == truth)[known].mean() >= GOAL:
            return figures | {"cleanlab_effort": float(len(answered))}
        order = np.argsort(get_label_quality_scores(found.argmax(1), found), kind="stable")
        order = order[known[order] & ~np.isin(order, answered)]
        answered += order[: int(GROWTH * len(answered)) + 1].tolist()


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

    with warnings.catch_warnings(action="ignore"):  # of classes with fewer images than folds
        found = cross_val_predict(_regression(features), features, labels, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, found), kind="stable")


def _regression(features: Points) -> Pipeline:
    pca = PCA(min(128, len(features) // 2, features.shape[1]), random_state=0)
    return make_pipeline(pca, Normalizer(), LogisticRegression(C=10, max_iter=500))
