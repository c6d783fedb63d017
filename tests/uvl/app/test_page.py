"""The live page's server and its command, reached by the page's own requests."""

import json
import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import PIXELS, REPOSITORY, exported_by, results_of, sides_of, sort
from tests.pages import fetch, labels_in, post, step, teach
from uvl.app.page import LivePage
from uvl.cli import predict
from uvl.cli.sort import main


def place_of(live, name):
    return live.session.fit.images.names.index(name)


def name_all(live):
    for kind, label in enumerate(["ant", "bee", "cow"]):
        teach(live.address, [place_of(live, f"00{n}-{kind}.png") for n in (1, 2)], label)


def test_a_kill_loses_nothing_and_undo_survives_it(folder, scenes, tmp_path):
    def start():
        words = [sys.executable, "-m", "uvl", "--from", folder, "--open", "--no_browser"]
        command = subprocess.Popen(words, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
        return command, re.search(r"http\S+", command.stdout.readline())[0]

    command, address = start()
    with command:
        try:
            teach(address, [0], "cat")
            teach(address, [1], "slip")
            with pytest.raises(SystemExit, match="open on another page"):
                main([f"--from={folder}", "--open", "--no_browser"])
        finally:
            command.kill()
    assert uvl.load(folder).names_[:2].tolist() == ["cat", "slip"]
    command, address = start()
    with command:
        try:
            assert step(address, "undo")["message"] == "Undid the answer “slip” for 000-1.png."
        finally:
            command.terminate()
        assert "1 answer put" in command.communicate()[0]
    assert command.returncode == 0
    assert set(labels_in(folder).values()) == {"cat", ""}
    new = scenes / "my images/003-0.png"
    predict.main([f"--run_dir={folder}", f"--images={new}", f"--out={tmp_path}/new"])
    assert labels_in(tmp_path / "new") == {"003-0.png": "cat"}


def test_only_the_page_itself_is_served(live):
    parts, identity = urlsplit(live.address), live.session.fit.images.identities[0]
    assert parts.hostname == "127.0.0.1"
    for path in "", f"thumbnail/{identity}", f"picture/{identity}":
        assert fetch(live.address, path)[0] == 200
        assert fetch(live.address, path, Host="localhost:9")[0] == 200
        assert fetch(live.address, path, Host=f"example.org:{parts.port}")[0] == 403
        assert fetch(live.address, path, Origin="http://example.org")[0] == 403
        assert fetch(live.address, f"/{path}")[0] == 403
        assert fetch(live.address, f"{parts.path[:-2]}/{path}")[0] == 403
    for path in "picture/000-0.png", "picture/..%2Fsorter.json", "sorter.json":
        assert fetch(live.address, path)[0] == 404
    assert fetch(live.address, "step", b"", Content_Length=str(2**30))[0] == 413
    assert fetch(live.address, "step?edition=old", b"{}")[0] == 409


def test_bad_requests_are_refused_and_leave_no_trace(live):
    for deed, details, cause in [
        ("answer", {"images": [181], "label": "a", "new": True}, "does not have"),
        ("answer", {"images": [-1], "label": "a", "new": True}, "does not have"),
        ("answer", {"images": [0], "label": "gone"}, "no class “gone”"),
        ("answer", {"images": [0], "label": "a" * 301, "new": True}, "300 visible"),
        ("answer", {"images": [0], "label": 3, "new": True}, "not understood"),
        ("add_classes", {"text": "cat, Cat"}, "given twice"),
        ("_entries", {}, "not understood"),
        ("undo", {}, "nothing to undo"),
    ]:
        with pytest.raises(ValueError, match=cause):
            step(live.address, deed, **details)
    for options, cause in ({}, "nothing to export"), ({"split": 2}, "share between"):
        with pytest.raises(ValueError, match=cause):
            post(live.address, "export", **options)
    assert not (live.folder / "actions.csv").exists()


def test_flags_that_do_not_fit_are_refused(folder, scenes, tmp_path):
    images = str(scenes / "my images")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, cause in [
            ([f"--from={folder}", "--open", "--clusters=5"], "--clusters gives a new result"),
            ([f"--from={folder}", f"--out={tmp_path}/new", "--port=9"], "need --open"),
            ([images, f"--out={folder}", "--open"], "to go on labelling"),
            ([f"--from={tmp_path}/none", "--open"], "does not exist"),
            (
                [images, f"--out={tmp_path}/new", "--open", f"--port={taken.getsockname()[1]}"],
                "port",
            ),
        ]:
            with pytest.raises(SystemExit, match=cause):
                main(words)
    assert [path.name for path in tmp_path.iterdir()] == ["sorted"]


def test_a_changed_file_is_not_shown_as_its_old_picture(tmp_path):
    write_scenes(tmp_path / "images", [6, 6])
    sort(tmp_path / "images", tmp_path / "out", *PIXELS)
    with uvl.load(tmp_path / "out").show() as live:
        identity = live.session.fit.images.identity_by_name["000-0.png"]
        small, large = (
            fetch(live.address, f"{kind}/{identity}") for kind in ("thumbnail", "picture")
        )
        (tmp_path / "images/000-0.png").touch()
        assert small != large == fetch(live.address, f"picture/{identity}")
        scene(1, 99).save(tmp_path / "images/000-0.png")
        assert fetch(live.address, f"picture/{identity}") == small


def test_the_split_and_the_options_hold_in_later_rounds(live, scenes, tmp_path):
    name_all(live)
    post(live.address, "export", split=0.3, files="link")
    sides = sides_of(live.folder)
    teach(live.address, [place_of(live, "009-0.png")], "bee")
    step(live.address, "drop", images=[place_of(live, "010-0.png")])
    live.close()
    del sides["010-0.png"]
    assert sides_of(live.folder) == sides
    assert (live.folder / "classes" / sides["009-0.png"] / "bee/009-0.png").exists()
    assert not list(live.folder.glob("classes/*/ant/009-0.png"))
    sort(scenes / "my images", tmp_path / "later", "--from", live.folder)
    assert exported_by(tmp_path / "later") == exported_by(live.folder)
    assert not (live.folder / "set-aside").exists()


def test_renewing_sets_aside_what_a_person_has_changed(live):
    name_all(live)
    post(live.address, "export", files="copy")
    own = {"questions.csv": "path,label\n000-0.png,mine\n", "classes/ant/notes.txt": "mine"}
    for name, text in own.items():
        (live.folder / name).write_text(text)
    step(live.address, "rename", old="ant", label="emu")
    with pytest.warns(UserWarning, match="added or changed"):
        live.close()
    kept = (file for file in live.folder.glob("set-aside/*/**/*") if file.is_file())
    assert {file.name: file.read_text() for file in kept} == {
        name.split("/")[-1]: text for name, text in own.items()
    }
    assert sorted(path.name for path in (live.folder / "classes").iterdir()) == [
        "bee",
        "cow",
        "emu",
    ]


def test_the_table_follows_the_page_by_itself(live):
    teach(live.address, [0], "cat")
    end = time.monotonic() + 60
    while labels_in(live.folder)["000-0.png"] != "cat":
        assert time.monotonic() < end
        time.sleep(0.1)


def test_dropping_a_spare_twin_keeps_the_other_and_any_images_split(live):
    name_all(live)
    live.session.relabel()
    twins = [place_of(live, "000-0.png"), 180]
    while 180 not in live.worker.labels.left_out or 0 in live.worker.labels.left_out:
        time.sleep(0.02)
    assert step(live.address, "drop", images=twins[1:])["message"] == "That changes nothing."
    parts = post(live.address, "parts", images=[0, 1, 3, 4])["parts"]
    assert parts[0] == parts[2] != parts[1] == parts[3]
    step(live.address, "drop", images=twins)
    live.close()
    assert "000-0.png" not in exported_by(live.folder)


def test_a_search_takes_a_file(live):
    edition, file = live.worker.edition, live.session.fit.images.file(2)
    status, reply = fetch(live.address, f"search-by-file?edition={edition}", file.read_bytes())
    assert (status, json.loads(reply)["found"][0][0]) == (200, 2)
    status, reply = fetch(live.address, f"search-by-file?edition={edition}", b"no image")
    assert status == 400
    assert b"that file" in reply


def test_a_notebooks_sorter_follows_its_page(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sorter = uvl.load(scenes / "sorted").teach({1: "dog"})
    page = sorter.show()
    assert f'<iframe src="{page.address}"' in page._repr_html_()
    teach(page.address, [0], "cat")
    assert pickle.loads(pickle.dumps(sorter)).names_[:2].tolist() == ["cat", "dog"]
    assert sorter.predict_names([scene(0, 999)]).tolist() == ["cat"]
    sorter.teach({2: "bee"})
    with pytest.raises(ConnectionError):
        fetch(page.address)
    assert results_of(tmp_path / "sorted")["answers"] == 2
    with sorter.show() as second:
        assert second.folder == tmp_path / "sorted-2"
    assert uvl.load("sorted-2").names_[:3].tolist() == ["cat", "dog", "bee"]
    assert not (scenes / "sorted/actions.csv").exists()


def test_the_logs_of_two_authors_are_answers_and_their_differences_show(
    folder, scenes, tmp_path, capsys
):
    with uvl.load(folder).show(author="ann") as live:
        teach(live.address, [0, 1], "cat")
    copy = shutil.copytree(folder, tmp_path / "copy")
    for place, author, answers in (
        (folder, "ann", {1: "dog", 2: "bee"}),
        (copy, "bo", {2: "emu", 5: "slip"}),
    ):
        with uvl.load(place).show(author=author) as live:
            for image, label in answers.items():
                teach(live.address, [image], label)
            if author == "bo":
                step(live.address, "undo")
    logs = [f"--answers={place}/actions.csv" for place in (folder, copy)]
    rows = sort(scenes / "my images", tmp_path / "both", "--from", scenes / "sorted", *logs)
    assert [row["label"] for row in rows.values()][:3] == ["cat", "dog", "emu"]
    assert "slip" not in labels_in(tmp_path / "both").values()
    assert "authors disagree on 1 image" in capsys.readouterr().out
    again = uvl.load(tmp_path / "both").teach({0: "ox"}).teach(folder / "actions.csv")
    assert again.names_[0] == "ox"  # a step counts once
    (own := tmp_path / "own.csv").write_text("path,label\n000-1.png,hen\n")
    with pytest.raises(ValueError, match="a log says dog"):
        uvl.load(scenes / "sorted").teach([folder / "actions.csv", own])


def test_a_page_waits_with_the_progress(tmp_path):
    with LivePage(tmp_path / "out") as live:
        assert b"being sorted" in fetch(live.address)[1]
        assert json.loads(fetch(live.address, "state")[1])["progress"]["text"].startswith("Sorting")
    assert not list(tmp_path.iterdir())
