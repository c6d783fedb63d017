"""A few answers name, merge, split and correct clusters."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from uvl.labelling.spreading import spread

from clustering.feature_graph import FeatureGraph
from uvl.labelling.answers import joined
from uvl.labelling.given import find_suspects
from uvl.labelling.questions import choose_questions
from uvl.labelling.voting import NeighbourClassifier
from uvl.records import Answers, Feedback

SIZE = 60
KINDS = np.repeat(np.arange(4), SIZE)
NAMES = np.array(list("abcd"), object)


def blobs(seed=0):
    centres = np.random.default_rng(0).normal(size=(4, 16))
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, (len(KINDS), 16))
    return (centres[KINDS] + noise).astype(np.float32)


@pytest.fixture(scope="module")
def graph():
    return FeatureGraph(blobs())


def taught(graph, clusters, given):
    return spread(graph, clusters, Answers(given)).labels.tolist()


@pytest.mark.parametrize("first", range(8))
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
    found = taught(graph, clusters, given)
    assert found[:SIZE] == ["a"] * SIZE
    assert found[SIZE + 12 : SIZE + 20].count("b") >= 6


@pytest.mark.parametrize("seed", range(10))
def test_an_answered_image_keeps_its_answer_whatever_the_others_say(graph, seed):
    generator = np.random.default_rng(seed)
    places = generator.permutation(len(KINDS))[: generator.integers(1, 80)].tolist()
    given = {place: f"class {generator.integers(9)}" for place in places}
    clusters = generator.integers(generator.integers(2, 30), size=len(KINDS))
    found = spread(graph, clusters, Answers(given, frozenset(places[::2]))).labels
    assert {place: found[place] for place in given} == given
    assert not found[~np.isin(clusters, clusters[places])].any()


def test_answers_in_one_part_of_a_mixed_cluster_name_that_part_and_the_rest_is_asked_about(graph):
    clusters, given = np.minimum(KINDS, 2), dict.fromkeys(range(2 * SIZE, 2 * SIZE + 5), "skirt")
    assert taught(graph, clusters, given) == [""] * 2 * SIZE + ["skirt"] * SIZE + [""] * SIZE
    assert 3 in KINDS[choose_questions(graph, given)[:3]]
    named = Answers(given, grouped=dict.fromkeys(range(2 * SIZE, 4 * SIZE), "clothes"))
    found = spread(graph, clusters, named).labels
    assert found[2 * SIZE :].tolist() == ["skirt"] * SIZE + ["clothes"] * SIZE


def test_one_correction_does_not_carry_a_named_cluster(graph):
    grouped = dict(enumerate(NAMES[KINDS]))
    found = spread(graph, KINDS, Answers({0: "b"}, grouped=grouped)).labels
    assert found[0] == "b"
    assert (found == NAMES[KINDS]).mean() > 0.95


def test_one_answer_does_not_take_the_only_named_clusters_name(graph):
    found = spread(graph, KINDS, Answers({0: "b"}, grouped=dict.fromkeys(range(SIZE), "a"))).labels
    assert found[:SIZE].tolist() == ["b"] + ["a"] * (SIZE - 1)


@pytest.fixture(scope="module")
def overlapping():
    generator, kinds = np.random.default_rng(0), np.repeat(np.arange(4), 200)
    features = generator.normal(size=(4, 32))[kinds] + generator.normal(0, 2, (len(kinds), 32))
    return FeatureGraph(features.astype(np.float32)), kinds


def after_questions(graph, kinds, count):
    asked = choose_questions(graph, [])[:count]
    answers = Answers({row: NAMES[kinds[row]] for row in asked}, frozenset(asked))
    classes = spread(graph, graph.cut(4, 0), answers)
    return classes, classes.labels == NAMES[kinds]


def test_the_confidence_tells_right_from_wrong_and_the_estimate_holds(overlapping):
    classes, right = after_questions(*overlapping, count=40)
    assert 0.6 < right.mean() < 0.97
    assert roc_auc_score(right, classes.confidence) > 0.8
    assert classes.estimate.low < right.mean() < classes.estimate.high < classes.estimate.low + 0.5
    np.testing.assert_allclose(classes.probabilities.sum(1), 1, atol=1e-4)
    assert (classes.probabilities.argmax(1) == classes.numbers).all()


def test_the_estimate_falls_if_the_features_cannot_see_the_classes(overlapping):
    graph, kinds = overlapping
    classes, right = after_questions(graph, np.random.default_rng(0).permutation(kinds) % 2, 80)
    assert classes.estimate.value == pytest.approx(right.mean(), abs=0.15)


def test_a_few_answers_give_no_estimate(overlapping):
    assert after_questions(*overlapping, count=5)[0].estimate is None


def test_wrong_labels_are_the_first_suspects(graph):
    labels = {image: NAMES[kind] for image, kind in enumerate(KINDS) if not 10 <= image < 20}
    found = find_suspects(graph, np.arange(len(KINDS)), labels | {3: "c", 70: "a", 200: "b"})
    assert {suspect[:3] for suspect in found} == {(3, "c", "a"), (70, "a", "b"), (200, "b", "d")}


def test_questions_go_to_each_kind_and_then_to_those_without_an_answer(graph):
    questions = choose_questions(graph, [])
    assert sorted(KINDS[questions[:4]]) == [0, 1, 2, 3]
    assert sorted(questions) == list(range(len(KINDS)))
    later = choose_questions(graph, questions[:3])
    assert KINDS[later[0]] == KINDS[questions[3]]
    assert not set(later) & set(questions[:3])


def test_a_new_answer_replaces_the_old_and_only_a_run_of_questions_counts_as_asked():
    new = {1: "b", 2: "b", 3: "b", 40: "c"}
    answers = joined(Answers({1: "a", 99: "a"}), Feedback(new), range(1, 50))
    assert (answers.given, answers.asked) == (new | {99: "a"}, {1, 2, 3})


def test_names_carry_to_new_images(graph):
    answers = Answers({0: "a", SIZE: "b", 2 * SIZE: "c"})
    classifier = NeighbourClassifier.of(graph, spread(graph, KINDS, answers), answers.given)
    expected = np.array(["a", "b", "c", ""])[KINDS].tolist()
    assert classifier.predict(blobs(seed=1)).labels.tolist() == expected
