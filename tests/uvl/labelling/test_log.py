"""The page's log: what a kill leaves of it, and that replaying it gives what the page showed."""

import random

import pytest

import uvl
from uvl.app.steps import Deeds
from uvl.labelling.keys import class_keys
from uvl.labelling.log import Entry, Log, standing
from uvl.labelling.replay import replayed
from uvl.sorter.session import Session

NAMES = "cat", '=a,"b"', "end", "0", "größe; 1", "'x", "-"


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "actions.csv")
    for count, name in enumerate(NAMES[:5]):
        log.append("=ann", [Entry("", name, f"id{n}", f"+{n}.png") for n in range(count % 2 + 1)])
    return log


def test_a_log_that_is_cut_anywhere_holds_whole_steps_and_goes_on(log):
    content, counts = log.path.read_bytes(), set()
    for length in range(len(content) + 1):
        log.path.write_bytes(content[:length])
        cut = Log(log.path)
        whole = list(cut.steps)
        assert whole == log.steps[: len(whole)]
        counts.add(len(whole))
        if length % 20 == 0:
            added = cut.append("bo", [Entry("", "dog", "id9")])
            assert Log(log.path).steps == [*whole, added]
    assert counts == set(range(6))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace('"end"\n', "end\n").replace(',""\n', ",\n").rstrip(),
        lambda text: text + "\n,,,,,,,\n",
    ],
)
def test_a_log_may_be_saved_by_an_editor(log, saved):
    log.path.write_text(saved(log.path.read_text()), newline="")
    assert Log(log.path).steps == log.steps


def test_rows_that_a_person_has_added_are_never_dropped(log):
    with log.path.open("a") as file:
        file.write("7.png,hat\n")
    with pytest.raises(ValueError, match="file of their own"):
        Log(log.path)


@pytest.mark.parametrize("seed", range(5))
def test_a_restart_gives_what_the_page_had_and_undoing_restores_it(folder, seed):
    def state(fit):
        answers = fit.answers
        decided = {finding: dict(of) for finding, of in answers.decisions.items() if of}
        listed = fit.name_scores and fit.name_scores.names
        said = list(answers.given.items()), answers.grouped, answers.audited, answers.opinions
        return *said, decided, listed, class_keys(fit)

    draw, sorter = random.Random(seed), uvl.load(folder)
    session = Session(sorter, Log(folder / "actions.csv"), "ann")
    deeds, states = Deeds(session, {}), [state(session.fit)]
    for _ in range(60):
        images, name = draw.sample(range(12), draw.randint(1, 3)), draw.choice(NAMES)
        known = draw.choice([*class_keys(session.fit)] or [None])
        choices = [
            (deeds.answer, images, name, True, draw.random() < 0.5),
            (deeds.answer, images, name, True),
            (deeds.unanswer, images),
            (deeds.name, list(range(draw.choice([4, 12]))), draw.choice([name, ""]), True),
            (deeds.add_classes, f"{draw.choice(['cat', 'emu'])},ox"),
            (draw.choice([deeds.keep, deeds.drop]), images),
            *[(deeds.rename, known, name), (deeds.discard, known)] * bool(known),
        ]
        deed, *details = draw.choice(choices)
        if entries := deed(*details):
            session.take(entries)
            states.append(state(session.fit))
    assert state(replayed(sorter._fit, standing(Log(session.log.path).steps))) == states[-1]
    for earlier in states[-2::-1]:
        session.turn("undo")
        assert state(session.fit) == earlier
    session.turn("redo")
    assert state(session.fit) == states[1]
