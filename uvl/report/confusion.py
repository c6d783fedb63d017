"""Compares the images' classes with their labels: the confusion matrix and the mistakes."""

from typing import Any

import numpy as np

from uvl.records import NO_CLASS
from uvl.report.sorting import Sorting

MOST_CLASSES = 30
MOST_MISTAKES = 96


def compare(sorting: Sorting) -> dict[str, Any] | None:
    """Return the template's values for confusion and mistakes, or None if no image has a label."""
    labels = sorting.labels
    if labels is None or (labels == NO_CLASS).all():
        return None
    assigned = sorting.given_classes
    if assigned is None:
        assert sorting.cluster_classes is not None, "labels come with the clusters' classes"
        assigned = sorting.cluster_classes[sorting.clusters]
    labelled = np.flatnonzero(labels != NO_CLASS)
    true, given = labels[labelled], assigned[labelled]
    wrong = labelled[true != given]
    surest_first = np.lexsort((-sorting.typicality[wrong], -sorting.confidence[wrong]))
    classes = np.union1d(true, given[given != NO_CLASS])
    errors = np.bincount(labels[wrong], minlength=classes.max() + 1)[classes]
    shown = np.sort(classes[np.argsort(-errors, kind="stable")[:MOST_CLASSES]])

    given_by_row = [given[true == label] for label in shown]
    columns = [[int((row == label).sum()) for row in given_by_row] for label in shown]
    others = {
        "other classes": [int((~np.isin(row, [*shown, NO_CLASS])).sum()) for row in given_by_row],
        sorting.class_name(NO_CLASS): [int((row == NO_CLASS).sum()) for row in given_by_row],
    }
    others = {title: counts for title, counts in others.items() if any(counts)}
    return {
        "given": assigned,  # each image's class
        "labelled": len(labelled),
        "class_count": len(classes),
        "classes": shown.tolist(),  # the matrix's rows, and its first columns
        "other_columns": list(others),
        "matrix": np.transpose([*columns, *others.values()]).tolist(),
        "mistake_count": len(wrong),
        "mistakes": wrong[surest_first[:MOST_MISTAKES]].tolist(),
    }
