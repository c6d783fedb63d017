"""Names are the prior, and a few answers name, merge, split and correct clusters."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from clustering.feature_graph import FeatureGraph
from uvl.labelling import process
from uvl.labelling.classes import Labeller
from uvl.labelling.questions import choose_questions
from uvl.labelling.suspects import find_suspects
from uvl.labelling.voting import NeighbourClassifier
from uvl.records import Answers, NameScores

SIZE = 60
KINDS = np.repeat(np.arange(4), SIZE)
NAMES = np.array(list("abcd"), object)
EVERY = np.arange(len(KINDS))


def blobs(seed=0):
    centres = np.random.default_rng(0).normal(size=(4, 16))
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, (len(KINDS), 16))
    return (centres[KINDS] + noise).astype(np.float32)


@pytest.fixture(scope="module")
def graph():
    return FeatureGraph(blobs())


def taught(graph, clusters, given):
    return Labeller(graph, clusters).classify(Answers(given)).labels.tolist()


def questions(labeller, answers):
    among = np.setdiff1d(np.arange(len(labeller.graph)), list(answers.given))
    return choose_questions(labeller, answers, labeller.classify(answers), among)


def logits_of(kind, kinds=KINDS, noise=0.5):
    """A name's logits, as SigLIP gives them: 12 for its own kind of image, and else 4."""
    return np.float32(
        4 + 8 * (kinds == kind) + np.random.default_rng(kind).normal(0, noise, len(kinds))
    )


def with_names(graph, listed, kinds=KINDS, noise=0.5, **added):
    """`listed` and `added` give the kind that each name means."""
    logits = np.column_stack(
        [*(logits_of(k, kinds, noise) for k in listed.values()), np.full(len(kinds), 12, "f")]
    )
    added = {name: logits_of(kind, kinds) for name, kind in added.items()}
    return Labeller(graph, kinds, NameScores(list(listed), list(listed), logits), added)


ALL_NAMED = {name: kind for kind, name in enumerate(NAMES)}


def test_the_posterior_is_that_of_the_literal_equations():
    draw = torch.Generator().manual_seed(0)
    points = torch.nn.functional.normalize(torch.randn(12, 3, generator=draw))
    prior, words = torch.rand(12, 3, generator=draw).softmax(1), torch.randn(12, 3, generator=draw)
    known, classes, kernel = torch.arange(6), torch.arange(6) % 3, process.Kernel(3, 2, 1, 0.5, 1)
    cosines = points @ points[known].T - 1
    across = 3 * (cosines / process.WIDE).exp() + 2 * (cosines / process.NARROW).exp()
    among, means = across[known] + torch.eye(6), (prior + process.FLOOR).log()
    changes, weight = torch.zeros(6, 3, requires_grad=True), torch.zeros(2, requires_grad=True)
    trends = torch.stack([words * 0.5**0.5, means], -1)
    optimiser = torch.optim.Adam([changes, weight], 0.05)
    for _ in range(400):
        optimiser.zero_grad()
        logits = (means + trends @ weight)[known] + changes
        misfit = torch.nn.functional.cross_entropy(logits, classes, reduction="sum")
        (misfit + ((changes * (among.inverse() @ changes)).sum() + weight @ weight) / 2).backward()
        optimiser.step()
    expected = (means + trends @ weight + across @ among.inverse() @ changes).softmax(1).detach()
    evidence = process.Evidence(known.numpy(), classes.numpy())
    found = process.posterior(points.numpy(), prior.numpy(), words.numpy(), evidence, kernel)
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("first", range(4))
def test_one_answer_names_its_cluster_and_no_other(graph, first):
    assert taught(graph, KINDS, {first: "a"}) == ["a"] * SIZE + [""] * 3 * SIZE


def test_one_name_merges_two_clusters(graph):
    given = {0: "x", SIZE: "x", 2 * SIZE: "y", 3 * SIZE: "z"}
    assert taught(graph, KINDS, given) == np.array(list("xxyz"))[KINDS].tolist()


def test_two_names_split_a_cluster(graph):
    given = {kind * SIZE: NAMES[kind] for kind in range(4)}
    assert taught(graph, KINDS // 2, given) == NAMES[KINDS].tolist()


def test_many_corrections_move_their_like_but_not_the_bulk(graph):
    clusters = KINDS.copy()
    clusters[SIZE : SIZE + 20] = 0
    given = dict.fromkeys(range(SIZE, SIZE + 12), "b") | {0: "a", 2 * SIZE - 1: "b"}
    assert taught(graph, clusters, given)[: 2 * SIZE] == ["a"] * SIZE + ["b"] * SIZE


@pytest.mark.parametrize("named", [SIZE, 4 * SIZE])
def test_one_answer_does_not_take_a_clusters_name(graph, named):
    grouped = dict(enumerate(NAMES[KINDS[:named]]))
    found = Labeller(graph, KINDS).classify(Answers({0: "new"}, grouped=grouped)).labels
    assert found[:named].tolist() == ["new", *NAMES[KINDS[1:named]]]


def test_a_misspelt_class_reaches_only_its_like(graph):
    found = with_names(graph, ALL_NAMED, aa=0).classify(Answers({0: "aa"})).labels
    assert found.tolist() == ["aa", *NAMES[KINDS[1:]]]


@pytest.mark.parametrize("words", [{"d": 3}, {}], ids=["by its name", "by example"])
def test_two_answers_reach_a_class_that_was_left_out(graph, words):
    labeller = with_names(graph, {"a": 0, "b": 1, "c": 2}, **words)
    assert labeller.classify(Answers()).labels[3 * SIZE :].tolist() == [""] * SIZE
    found = labeller.classify(Answers({3 * SIZE: "d", 3 * SIZE + 1: "d"})).labels
    assert found.tolist() == NAMES[KINDS].tolist()


@pytest.mark.parametrize("rest", ["not a", "Other", "non-a", "everything else"])
def test_a_name_for_the_rest_gets_the_rest(graph, rest):
    found = with_names(graph, {"a": 0, rest: 0}).classify(Answers()).labels
    assert found.tolist() == ["a"] * SIZE + [rest] * 3 * SIZE


def test_a_name_that_only_begins_with_no_is_matched_like_any_other(graph):
    listed = {"no entry": 0, "no parking": 1, "stop": 2}
    found = with_names(graph, listed).classify(Answers()).labels
    assert found.tolist() == np.repeat([*listed, ""], SIZE).tolist()


def test_no_class_spreads_like_any_other_and_is_no_label(graph):
    classes = Labeller(graph, KINDS // 2).classify(Answers({0: "a", SIZE: "no class"}))
    assert (classes.names, classes.labels.tolist()) == (["a"], ["a"] * SIZE + [""] * 3 * SIZE)


def test_an_image_far_from_all_of_its_class_is_not_sure():
    features = blobs()
    features[:3] = np.random.default_rng(5).normal(size=16) * 3 + features[:3] - features[0]
    given = {kind * SIZE + 10: NAMES[kind] for kind in range(4)}
    confidence = Labeller(FeatureGraph(features), KINDS).classify(Answers(given)).confidence
    assert confidence[:3].max() < 0.7 < 0.9 < confidence[3:].min()


@pytest.fixture(scope="module")
def overlapping():
    generator, kinds = np.random.default_rng(0), np.repeat(np.arange(4), 200)
    features = generator.normal(size=(4, 32))[kinds] + generator.normal(0, 2, (len(kinds), 32))
    return FeatureGraph(features.astype(np.float32)), kinds


def test_correcting_all_mistakes_ends_the_work(overlapping):
    graph, kinds = overlapping
    labeller = with_names(graph, ALL_NAMED, kinds, noise=5)
    before = labeller.classify(Answers())
    mistakes = np.flatnonzero(before.labels != NAMES[kinds])
    after = labeller.classify(Answers({row: NAMES[kinds[row]] for row in mistakes}))
    assert (after.labels != NAMES[kinds]).sum() <= 0.1 * len(mistakes) > 2
    assert np.nanmean(after.confidence) > np.nanmean(before.confidence)


def test_the_confidence_tells_right_from_wrong_and_leads_the_questions(overlapping):
    graph, kinds = overlapping
    labeller = Labeller(graph, graph.cut(4, 0))
    asked = questions(labeller, Answers())[:40]
    answers = Answers({row: NAMES[kinds[row]] for row in asked})
    classes = labeller.classify(answers)
    right = classes.labels == NAMES[kinds]
    assert 0.6 < right.mean() < 0.97
    assert roc_auc_score(right, classes.confidence) > 0.8
    np.testing.assert_allclose(classes.probabilities.sum(1), 1, atol=1e-4)
    assert (classes.probabilities.argmax(1) == classes.numbers).all()
    later = questions(labeller, answers)
    assert (~right[later[:50]]).mean() > 2 * (~right).mean()


@pytest.mark.parametrize("seed", range(12))
def test_an_answer_always_wins_and_their_order_does_not_matter(graph, seed):
    generator = np.random.default_rng(seed)
    places = generator.permutation(len(KINDS))[: generator.integers(1, 80)].tolist()
    given = {place: f"class {generator.integers(9)}" for place in places}
    labeller = with_names(graph, ALL_NAMED) if seed % 2 else Labeller(graph, KINDS)
    labeller = replace(labeller, clusters=generator.integers(9, size=len(KINDS)))
    grouped = dict.fromkeys(range(SIZE), "a") if seed % 3 else {}
    found = labeller.classify(Answers(given, grouped=grouped))
    assert {place: found.labels[place] for place in given} == given
    assert 0 < np.nanmin(found.confidence) <= np.nanmax(found.confidence) == 1
    again = labeller.classify(Answers(dict(reversed(given.items())), grouped=grouped))
    np.testing.assert_array_equal(found.probabilities, again.probabilities)


def test_very_many_answers_are_thinned_but_every_class_is_heard(graph, monkeypatch):
    monkeypatch.setattr(process, "MOST_FITTED", 10)
    given = dict(enumerate(NAMES[KINDS[: 3 * SIZE + 1]]))
    assert taught(graph, KINDS, given) == NAMES[KINDS].tolist()


def test_wrong_labels_are_the_first_suspects(graph):
    labels = {image: NAMES[kind] for image, kind in enumerate(KINDS) if not 10 <= image < 20}
    found = find_suspects(graph, EVERY, labels | {3: "c", 70: "a", 200: "b"})
    assert {suspect[:3] for suspect in found} == {(3, "c", "a"), (70, "a", "b"), (200, "b", "d")}


def test_the_labels_of_a_rare_class_are_no_suspects():
    rows = np.r_[: 2 * SIZE + 3, 3 * SIZE : 3 * SIZE + 2]
    noise = np.random.default_rng(0).normal(0, 0.3, (len(rows), 100))
    graph = FeatureGraph(np.float32(np.c_[blobs()[rows], noise]))
    assert find_suspects(graph, EVERY[: len(rows)], dict(enumerate(NAMES[KINDS[rows]]))) == []


def test_questions_go_to_each_kind_and_then_to_those_without_an_answer(graph):
    labeller = Labeller(graph, KINDS)
    first = questions(labeller, Answers())
    assert sorted(KINDS[first[:4]]) == [0, 1, 2, 3]
    assert sorted(first) == EVERY.tolist()
    assert questions(labeller, Answers({row: NAMES[KINDS[row]] for row in first[:3]})) == first[3:]


def test_names_carry_to_new_images(graph):
    answers = Answers({0: "a", SIZE: "b", 2 * SIZE: "c"})
    classes = Labeller(graph, KINDS).classify(answers)
    classifier = NeighbourClassifier.of(graph, classes, answers.given)
    expected = np.array(["a", "b", "c", ""])[KINDS].tolist()
    assert classifier.predict(blobs(seed=1)).labels.tolist() == expected
