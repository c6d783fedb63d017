"""Which pictures are most worth an answer.

With no names, the opening questions cover the whole folder, since the model cannot be in doubt
about a class that it has not met. Later ones each stand for many whose class is in doubt.
"""

import numpy as np

from clustering.cover import SAMPLE, locate_facilities
from clustering.neighbours.search import Indices
from uvl.labelling.classes import Labeller
from uvl.records import Answers, Classes

QUESTIONS, QUESTIONS_PER_CLASS = 500, 5
REACH = 0.25  # of an answer to a doubtful picture, in cosines


def choose_questions(
    labeller: Labeller, answers: Answers[int], classes: Classes, among: Indices
) -> list[int]:
    """The pictures to ask about, best first. None of those in `among` has an answer."""
    graph, kinds = labeller.graph, max(len(classes.names), labeller.clusters.max() + 1)
    named = labeller.listed or answers.grouped
    if not named and len(answers.given) < QUESTIONS_PER_CLASS * kinds:
        opening = graph.representatives[np.isin(graph.representatives, among)]
        return np.r_[opening, np.setdiff1d(among, opening)][:QUESTIONS].tolist()
    doubts = 1 - np.nan_to_num(classes.confidence)
    sample = among[np.argsort(-doubts[among], kind="stable")[:SAMPLE]]
    likeness = np.exp((graph.points[sample] @ graph.points[sample].T - 1) / REACH) * doubts[sample]
    return sample[locate_facilities(likeness, QUESTIONS)].tolist()
