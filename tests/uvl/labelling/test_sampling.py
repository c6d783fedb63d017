"""How far an answer reaches depends on the kind of sample that the answers are."""

import numpy as np
import pytest

from clustering.feature_graph import FeatureGraph
from studies.suite.people import Person
from uvl.labelling.classes import Labeller
from uvl.labelling.process import Evidence
from uvl.labelling.sampling import are_examples, fairness

KINDS = np.repeat(np.arange(6), 120)
TRUTH = np.array(list("abcdef"), object)[KINDS]
PRIOR = np.float32(0.7 * np.eye(6)[KINDS] + 0.05)
OPENING = np.arange(len(KINDS)).reshape(6, -1).T.ravel()[:200]  # one of each kind in turn


def answers_to(pictures):
    return Evidence(np.array(pictures), KINDS[pictures])


def test_corrections_alone_are_no_fair_sample():
    assert fairness(PRIOR, Evidence(OPENING[:30], (KINDS[OPENING[:30]] + 1) % 6)).agreeing == 0


def test_a_screenful_of_one_class_is_no_fair_sample_but_questions_are():
    assert fairness(PRIOR, answers_to(np.arange(30))) == (1, 0)
    assert fairness(PRIOR, answers_to(OPENING[:30])) == (1, 1)


def test_the_opening_answers_are_the_examples_though_some_were_skipped():
    pictures = [*np.delete(OPENING[:30], [2, 11]), 100, 101]
    assert are_examples(answers_to(pictures), OPENING, KINDS).tolist() == [True] * 28 + [False] * 2


def test_a_late_class_is_taught_by_its_answers_though_a_slip_named_it_before():
    early = OPENING[:36][KINDS[OPENING[:36]] < 5]
    evidence = Evidence(np.r_[early, 700, 701], np.r_[5, KINDS[early[1:]], 5, 5])
    assert are_examples(evidence, OPENING, np.zeros_like(KINDS)).all()


def test_all_answers_are_examples_for_one_who_ignores_the_questions():
    assert are_examples(answers_to(np.arange(60, 720, 20)), OPENING, KINDS).all()


def people_who_answered_the_questions():
    for seed in range(3):
        draw = np.random.default_rng(seed)
        features = draw.normal(size=(6, 32))[KINDS] + draw.normal(0, 1.8, (len(KINDS), 32))
        graph = FeatureGraph(np.float32(features))
        yield Person(Labeller(graph, graph.cut(6, 0)), TRUTH, 0, seed).start()


@pytest.mark.parametrize("work", [Person.correct_mistakes, Person.review_classes])
def test_corrections_after_the_questions_break_few_labels(work):
    people = [work(person) for person in people_who_answered_the_questions()]
    corrections = sum(person.corrections for person in people)
    assert corrections > 30
    assert sum(person.broken for person in people) < 0.3 * corrections
