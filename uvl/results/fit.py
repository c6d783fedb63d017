"""What a sorter knows of its fitted images. Each array has a row for each picture."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clustering.clusterer import Clusterer, Verdict
from clustering.count import CountChoice
from clustering.feature_graph import FeatureGraph
from clustering.hierarchy import levels_around
from clustering.neighbours.search import Indices, Points
from clustering.storage import settings
from datamodules.files.labels import read_labels
from datamodules.files.listing import Skipped
from datamodules.preparation.levels import Levels
from datamodules.sources.catalogue import Catalogue
from uvl.labelling.answers import UNNAMED, Answers, Classes, Lesson
from uvl.labelling.questions import choose_questions
from uvl.labelling.spreading import spread
from uvl.quality.copies import Copies
from uvl.quality.findings import Findings
from uvl.results.scoring import Scoring
from uvl.words.matching import Words


class Origin(NamedTuple):
    """The result that a fit was built on, as a person saw it when they answered."""

    identity_by_name: dict[str, str]
    questions: list[str]
    renamed: dict[str, str]  # the identities of its pictures, if its format had none


@dataclass
class Fit:
    parameters: dict[str, Any]  # the sorter's, as far as JSON holds them
    images: Catalogue
    features: Points
    originals: Indices  # the best copy of each picture, which may be itself
    verdict: Verdict[Any]
    choice: CountChoice | None  # if the number of clusters was chosen
    answers: Answers[str] = field(default_factory=Answers)  # those of absent pictures too
    levels: tuple[Levels, ...] | None = ()  # by which deep pictures are shown
    origin: Origin | None = None
    progress: bool = False
    words: Words | None = None  # if the classes were given by name

    def teach(self, lesson: Lesson, questions: list[str]) -> None:
        self.answers = self.answers.joined(lesson, questions)
        self.words = self.words and self.words.renamed(lesson.renamed)
        for outdated in "classes", "questions":
            vars(self).pop(outdated, None)

    @property
    def class_names(self) -> list[str]:
        """Also those whose pictures are all absent."""
        return sorted(self.answers.names.union(self.words.names if self.words else ()))

    @property
    def present_answers(self) -> Answers[int]:
        return self.answers.at(self.images.places)

    @cached_property
    def graph(self) -> FeatureGraph:
        return FeatureGraph(self.features, progress=self.progress)

    @cached_property
    def hierarchy(self) -> dict[int, Indices]:
        return levels_around(self.graph.smoothed, self.verdict.clusters)

    @cached_property
    def copies(self) -> Copies:
        return Copies.among(self.images, self.originals)

    @cached_property
    def findings(self) -> Findings:
        return Findings.among(self.features, self.images.previews, self.graph, self.progress)

    @cached_property
    def classes(self) -> Classes:
        if not self.class_names:  # which needs no graph
            return Classes([], np.full(len(self.features), UNNAMED), self.features[:, :0])
        return spread(self.graph, self.verdict.clusters, self.present_answers, self.words)

    @cached_property
    def questions(self) -> list[int]:
        return choose_questions(self.graph, self.present_answers.given)

    def scoring(self, labels: str | None, cluster_count: int) -> Scoring:
        """Against a labels file, the folders, or nothing."""
        images = self.images
        unread = [Skipped(*each) for each in images.skipped.items()]
        truth = read_labels(labels, images.root or Path(), images.names, unread)
        classes = self.classes.of_each()[images.pictures] if self.classes.names else None
        return Scoring(*truth, self.verdict.clusters[images.pictures], cluster_count, classes)

    @property
    def asked_about(self) -> list[str]:
        """The questions, as identities."""
        return [self.images.identities[each] for each in self.questions]


def scored(clusterer: Clusterer, fit: Fit, scoring: Scoring) -> dict[str, Any]:
    """What `results.json` says of the clusters and the classes."""
    count, choice, estimate = len(fit.images.names), fit.choice, fit.classes.estimate
    sizes = np.bincount(scoring.clusters, minlength=clusterer.clusters) / count
    scores = scoring.cluster_accuracies
    scores |= {"largest_cluster": sizes.max(), "smallest_cluster": sizes.min()}
    return {
        "dataset": "image-folder",
        "dataset_details": {"labelled": scoring.labelled, "skipped": fit.images.skipped},
        "n_train": count,
        "n_test": count,
        "accuracy": scores.get("matched_accuracy"),
        "clusters": clusterer.clusters,
        "assignment": "matched",
        "clusterer": clusterer.name,
        "validation_clusterer": clusterer.name,
        "cluster_choice": choice
        and {key: getattr(choice, key) for key in ("reason", "scores", "levels")},
        "evaluations": {clusterer.name: settings(clusterer) | scores},
        "answers": len(fit.present_answers.given),
        "estimated_accuracy": estimate and {k: round(v, 4) for k, v in estimate._asdict().items()},
        "answered_accuracy": scoring.class_accuracy,
    }
