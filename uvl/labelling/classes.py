"""The step that gives each picture its class."""

from dataclasses import replace

import numpy as np

from clustering.feature_graph import FeatureGraph
from uvl.labelling.answers import present_answers
from uvl.labelling.confidence import classes_of
from uvl.labelling.given import present_labels
from uvl.labelling.spreading import spread
from uvl.records import NO_CLASS, Classes, Fit


def classify(fit: Fit, graph: FeatureGraph) -> Classes:
    """Spread the answers and names, and the given labels if answers correct them."""
    answers, clusters = present_answers(fit), fit.verdict.clusters
    if not fit.given_labels.are_classes:
        return spread(graph, clusters, answers, fit.name_scores)
    labels = present_labels(fit)
    examples = replace(
        answers, given={**labels, **answers.given}, asked=answers.asked.union(labels)
    )
    classes = spread(graph, clusters, examples, fit.name_scores)
    # A given label is taken on trust, so nothing can be said of how right it is.
    classes.confidence[list(labels.keys() - answers.given.keys())] = np.nan
    return classes._replace(estimate=None)


def given_classes(fit: Fit) -> Classes:
    """The given labels alone as classes, which have no probabilities."""
    labels = present_labels(fit)
    names, numbers = np.unique(list(labels.values()), return_inverse=True)
    of_pictures = np.full(len(fit.features), NO_CLASS)
    of_pictures[list(labels)] = numbers
    return classes_of(names.tolist(), of_pictures, np.zeros((len(of_pictures), 0), np.float32))
