"""Sorting again on top of an earlier result, which supplies whatever still holds."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from clustering.clusterer import Clusterer
from clustering.count import CountChoice
from clustering.diffusion import Diffusion
from clustering.neighbours.search import Indices
from clustering.storage import with_count
from uvl.labelling.answers import present_answers
from uvl.labelling.given import refreshed
from uvl.model import Model
from uvl.pipeline import clusters
from uvl.pipeline.analysis import Analysis
from uvl.pipeline.fitting import (
    Features,
    Inputs,
    assemble,
    features_by,
    name_scores,
    read_inputs,
    threads_for,
)
from uvl.pipeline.settings import Settings
from uvl.quality.copies import find_originals
from uvl.records import Derived, Fit, Hierarchy, NameScores, Origin
from uvl.store.migrations import with_lasting_identities


class Reusable(NamedTuple):
    """What an earlier result supplies. A step runs only if its result is missing here."""

    clusters: Indices | None = None  # of each picture, or -1; new ones take these numbers
    clusterer: Clusterer | None = None  # if few pictures are new
    choice: CountChoice | None = None  # if no picture is new
    fewest_clusters: int = 2  # new images may bring kinds, but take none away
    # The rest hold only for the very same pictures and features.
    originals: Indices | None = None
    name_scores: NameScores | None = None
    hierarchy: Hierarchy | None = None
    derived: Derived = Derived()


def update_fit(
    given: Any, embeddings: Any, settings: Settings, model: Model, analysis: Analysis
) -> tuple[Model, Fit, Derived]:
    """Sort images with an earlier result's network, and keep all that a person added to it."""
    with read_inputs(given, embeddings, settings, analysis.fit.images) as inputs:

        def embed(earlier: Fit) -> Features:
            known = dict(zip(earlier.images.identities, earlier.features, strict=True))
            return features_by(model, inputs, known, settings)

        earlier, aliases = with_lasting_identities(
            analysis.fit, inputs.images, lambda fit: embed(fit).rows, settings.progress
        )
        features = embed(earlier)
    rows, wanted = features.rows, features.wanted
    clusters.refuse_alike(len(inputs.images.names), rows, wanted)
    kept = _reusable(earlier, analysis, model.clusterer, inputs, features, settings)

    with threads_for(len(rows)):
        originals = kept.originals
        if originals is None:
            originals = find_originals(inputs.images, inputs.source, rows, settings.progress)
        clusterer, choice, levels = _cluster(features, originals, kept, settings)
    scores = kept.name_scores or name_scores(inputs, features, settings)
    features = features._replace(kind=clusterer)
    updated, fit = assemble(inputs, features, originals, choice, scores, settings)

    questions = [aliases.get(identity, identity) for identity in analysis.question_identities()]
    named = {name: aliases.get(old, old) for name, old in earlier.images.identity_by_name.items()}
    origin = Origin(named, questions, aliases)
    hierarchy = levels and levels | {clusterer.clusters: fit.verdict.clusters}
    model = replace(updated, folder=model.folder)
    return model, _carried_over(earlier, fit, origin), kept.derived._replace(hierarchy=hierarchy)


def _reusable(
    earlier: Fit,
    analysis: Analysis,
    clusterer: Clusterer,
    inputs: Inputs,
    features: Features,
    settings: Settings,
) -> Reusable:
    """Decide what the earlier result supplies."""

    def same(*parameters: str) -> bool:
        return all(earlier.parameters.get(key) == settings.parameters[key] for key in parameters)

    cluster_of = dict(zip(earlier.images.identities, earlier.verdict.clusters, strict=True))
    before = np.array([cluster_of.get(identity, -1) for identity in inputs.images.identities])
    old = before >= 0
    if 2 * old.sum() < len(cluster_of) or set(before[old]) != set(cluster_of.values()):
        return Reusable()  # only a part of that folder, such as one cluster that is to be split

    kept = Reusable(before)
    unchanged = earlier.images.identities == inputs.images.identities
    unchanged = unchanged and np.array_equal(earlier.features, features.rows)
    if same("random_state", "head") and (unchanged or inputs.own_features is None):
        kept = kept._replace(
            clusterer=clusterer if old.mean() >= 0.5 else None,
            choice=earlier.choice if old.all() else None,
            fewest_clusters=clusterer.clusters if earlier.choice else 2,
            hierarchy=analysis.hierarchy() if unchanged else None,
        )
    if unchanged:
        scores, known = earlier.name_scores, analysis.known
        same_names = scores and scores.given == settings.classes and same("word_model")
        kept = kept._replace(
            originals=earlier.originals,
            name_scores=scores if same_names else None,
            derived=Derived(known.graph, known.findings),
        )
    return kept


def _cluster(
    features: Features, originals: Indices, kept: Reusable, settings: Settings
) -> tuple[Clusterer, CountChoice | None, Hierarchy | None]:
    """Keep the clusterer, take a level of its hierarchy, or fit a new one."""
    rows, _, kind, wanted = features
    sample = clusters.rows_to_fit(rows, originals, wanted)
    if wanted == "auto" and kept.choice:
        count, choice = kind.clusters, cast(CountChoice | None, kept.choice)
    else:
        fewest = min(kept.fewest_clusters, len(sample))
        count, choice = clusters.count_clusters(sample, kind, wanted, settings, fewest)
    if kept.clusterer and kept.clusterer.clusters == count:
        return kept.clusterer, choice, kept.hierarchy

    levels = kept.hierarchy if isinstance(kind, Diffusion) else None
    if levels and wanted in levels:
        clusterer: Clusterer = with_count(kind, count)
        cast(Diffusion, clusterer).follow(rows, levels[count])
    else:
        clusterer = clusters.fit_clusterer(sample, kind, count, settings.head, settings)
        levels = None
    if kept.clusters is not None:
        clusters.keep_numbers(clusterer, rows, kept.clusters)
    return clusterer, choice, levels


def _carried_over(earlier: Fit, fit: Fit, origin: Origin) -> Fit:
    """Add all that a person gave the earlier result, also for pictures that are absent now."""
    scores = fit.name_scores
    if scores and earlier.name_scores:
        renamed = dict(zip(earlier.name_scores.given, earlier.name_scores.names, strict=True))
        scores = replace(scores, names=[renamed.get(name, name) for name in scores.given])
    fit = replace(
        fit,
        name_scores=scores,
        answers=earlier.answers,
        given_labels=refreshed(earlier.given_labels, fit.images),
        split=earlier.split,
        options=earlier.options,
        origin=origin,
    )
    if absent := len(fit.answers.given) - len(present_answers(fit).given):
        warnings.warn(f"{absent:,} answers wait for images that are not here now", stacklevel=1)
    return fit
