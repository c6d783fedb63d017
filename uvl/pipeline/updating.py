"""Building on an earlier result, which supplies whatever still holds."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from uvl.features.screening import Known
from uvl.labelling.answers import present_answers
from uvl.labelling.given import given_labels, labels_by_image, refreshed
from uvl.model import FIRST_OF, Model
from uvl.pipeline.analysis import Analysis
from uvl.pipeline.fitting import Features, Inputs, Reusable, features_of, read_inputs, sort_features
from uvl.pipeline.settings import Settings
from uvl.records import UNAUDITED_SHARE, Derived, Fit, GivenLabels, Origin
from uvl.store import migrations


def update_fit(
    given: Any, embeddings: Any, settings: Settings, model: Model, analysis: Analysis
) -> tuple[Model, Fit, Derived]:
    """Sort images with an earlier result's network, and keep all that a person added to it."""
    earlier = analysis.fit
    inputs = read_inputs(given, embeddings, settings, migrations.reliable_images(earlier))
    aliases = migrations.aliases_by_file(earlier, inputs.images, settings.progress)
    identities = [aliases.get(identity, identity) for identity in earlier.images.identities]
    is_first = FIRST_OF in model.record  # then only what a person added is kept
    known = Known(identities, earlier.features, earlier.estimates)
    features = features_of(inputs, settings, *((None, None) if is_first else (model, known)))
    earlier, aliases = migrations.identified_anew(earlier, inputs.images, features.rows, aliases)
    kept = Reusable() if is_first else _reusable(earlier, analysis, inputs, features, settings)
    updated, fit, derived = sort_features(inputs, features, settings, kept)

    audit = [aliases.get(identity, identity) for identity in analysis.audit_identities()]
    fit = replace(fit, origin=Origin(earlier.images.identity_by_name, audit, aliases))
    fit = _carried_over(earlier, fit)
    same_labels = fit.name_scores is None or kept.name_scores is not None
    if fit.images.identities == earlier.images.identities and (same_labels or fit.answers.audited):
        derived = derived._replace(audit=analysis.audit())
    return replace(updated, folder=model.folder), fit, derived


def with_labels(fit: Fit, source: str) -> tuple[Fit, dict[int, str]]:
    """Give a fit other labels, and return them by image too.

    If the earlier labels were its classes, so are these, and a renamed class keeps its new name.
    """
    earlier, labels = fit.given_labels, labels_by_image(source, fit.images)
    new = given_labels(source, labels, fit.images)
    if earlier.are_classes:
        in_use = set(earlier.labels.values())
        renamed = {old: name for old, name in earlier.renamed.items() if old not in in_use}
        named = {identity: renamed.get(label, label) for identity, label in new.labels.items()}
        new = GivenLabels(named, new.folders, renamed, are_classes=True)
    return replace(fit, given_labels=new), labels


def _reusable(
    earlier: Fit, analysis: Analysis, inputs: Inputs, features: Features, settings: Settings
) -> Reusable:
    """Decide what the earlier result supplies."""

    def same(*parameters: str) -> bool:
        return all(
            earlier.parameters.get(key) == settings.parameters.get(key) for key in parameters
        )

    cluster_of = dict(zip(earlier.images.identities, earlier.verdict.clusters, strict=True))
    before = np.array([cluster_of.get(identity, -1) for identity in inputs.images.identities])
    old = before >= 0
    if 2 * old.sum() < len(cluster_of) or set(before[old]) != set(cluster_of.values()):
        return Reusable()  # only a part of that folder, such as one cluster that is to be split

    unchanged = earlier.images.identities == inputs.images.identities
    unchanged = unchanged and np.array_equal(earlier.features, features.rows)
    measured_anew = inputs.own_features is not None or (earlier.estimates and settings.thorough)
    same_clusters = same("random_state", "head") and (unchanged or not measured_anew)
    scores, known = earlier.name_scores, analysis.known
    same_names = unchanged and scores and scores.given == settings.classes and same("word_model")
    hierarchy = analysis.hierarchy() if unchanged and same_clusters else None
    derived = Derived(known.graph, known.findings, hierarchy, links=known.links)
    return Reusable(
        clusters=before,
        clusterer=features.kind if same_clusters and old.mean() >= 0.5 else None,
        choice=earlier.choice if same_clusters and old.all() else None,
        # New images may bring kinds, but take none away.
        fewest_clusters=features.kind.clusters if same_clusters and earlier.choice else 2,
        originals=earlier.originals if unchanged else None,
        name_scores=scores if same_names else None,
        derived=derived if unchanged else Derived(),
    )


def _carried_over(earlier: Fit, fit: Fit) -> Fit:
    """Add all that a person gave the earlier result, also for pictures that are absent now."""
    if (scores := fit.name_scores) and earlier.name_scores:
        renamed = dict(zip(earlier.name_scores.given, earlier.name_scores.names, strict=True))
        scores = replace(scores, names=[renamed.get(name, name) for name in scores.given])
    labels = refreshed(earlier.given_labels, fit.images)
    answers, new = earlier.answers, fit.images.places.keys() - earlier.images.places.keys()
    if len(new) > UNAUDITED_SHARE * len(fit.features):
        answers = replace(answers, audited=frozenset())
    fit = replace(fit, name_scores=scores, answers=answers, given_labels=labels)
    if absent := len(fit.answers.given) - len(present_answers(fit).given):
        warnings.warn(f"{absent:,} answers wait for images that are not here now", stacklevel=1)
    return replace(fit, split=earlier.split, options=earlier.options)
