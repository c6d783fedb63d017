"""A person's jobs in the report, done in a real browser."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import results_of, rows_of, sort, write_answers
from uvl.cli.sort import main
from uvl.report import workbench

playwright = pytest.importorskip("playwright.sync_api")
PIXELS = "--config=paper/kmeans_mnist", "--data.size=8", "--clusters=3"
MARKUP = "=<img src=x onerror=alert(1)>.png"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workbench")
    write_scenes(folder / "my images", [150, 20, 10])
    scene(0, 0).save(folder / "my images" / MARKUP)
    sort(folder / "my images", folder / "sorted", *PIXELS)
    return folder


@pytest.fixture
def page(tab, home):
    tab.goto((home / "sorted/report.html").as_uri())
    return tab


def cells(page):
    return page.locator("#cells .tile")


def names_shown(page):
    return set(cells(page).locator(".name").all_text_contents())


def saved(page, folder):
    """The answers in the file that the browser downloads, under the name that it chooses."""
    if page.downloads is None:
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(file := folder / download.value.suggested_filename)
    else:
        page.click("#save")
        for _ in range(300):
            page.wait_for_timeout(100)
            found = list(page.downloads.iterdir())
            if len(found) == 1 and found[0].suffix == ".csv" and found[0].stat().st_size:
                break
        file = Path(shutil.move(found[0], folder / found[0].name))
    return {row["\ufeffpath"]: row["label"] for row in rows_of(file) if not row["action"]}


def applied(page, folder):
    """Saves, runs the command that the page shows, and opens the new result."""
    saved(page, folder)
    words = shlex.split(page.inner_text("#saved code"))[3:]
    with contextlib.chdir(folder):
        main(words)
    page.goto((Path(words[-1]) / "report.html").as_uri())
    return Path(words[-1])


def labels_in(folder):
    return {row["path"]: row["label"] for row in rows_of(folder / "clusters.csv")}


def type_into(page, label, text, last_key="Enter"):
    """Clicks a field, and types over what it holds."""
    page.get_by_label(label, exact=True).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    page.keyboard.press(last_key)


def search(page, text):
    type_into(page, "Search by file name", text)


def double_click(page, *spot):
    if page.downloads is None:
        page.mouse.dblclick(*spot)
    else:  # Firefox's driver counts no clicks, so there the keyboard opens the image
        page.mouse.click(*spot)
        page.keyboard.press("Space")
        page.keyboard.press("Enter")


def give(page, name, label):
    search(page, name)
    cells(page).click()
    type_into(page, "Their class", label)


@pytest.fixture
def own(page, home, tmp_path):
    """The page of a copy of the result, beside which later ones may be written."""
    (tmp_path / "my images").symlink_to(home / "my images")
    page.goto((shutil.copytree(home / "sorted", tmp_path / "sorted") / "report.html").as_uri())
    return page


def test_every_image_can_be_reached_though_few_are_drawn(page):
    page.get_by_role("button", name="All 181").click()
    assert cells(page).count() < 100
    seen = names_shown(page)
    page.hover("#grid")
    while not page.evaluate("grid.scrollTop + grid.clientHeight >= grid.scrollHeight - 1"):
        top = page.evaluate("grid.scrollTop")
        page.mouse.wheel(0, 300)
        page.wait_for_function("top => grid.scrollTop > top", arg=top)
        page.evaluate("new Promise(requestAnimationFrame)")
        seen |= names_shown(page)
    assert len(seen) == 181


def test_search_enlarge_and_neighbours(page):
    search(page, "ONERROR")
    assert names_shown(page) == {MARKUP}
    cells(page).press("Enter")
    assert page.text_content("#large-name") == MARKUP
    assert page.locator("#large-like .name").first.text_content().endswith("-0.png")
    playwright.expect(page.locator("#large-picture")).to_have_attribute("src", re.compile("^file:"))
    assert page.locator("#large-picture").bounding_box()["width"] > 250
    assert page.locator("#duplicates .name").all_text_contents() == ["000-0.png", MARKUP]


def test_answers_survive_a_reload_and_the_shown_command_applies_them(own, tmp_path):
    type_into(own, "The name of Cluster 1", '=a, "b"')
    assert set(cells(own).locator(".note").all_text_contents()) == {'=a, "b"'}
    give(own, "onerror", "<i>odd</i>")
    own.reload()
    assert own.text_content("#tally") == "1 new answer, 20 images named by cluster"
    labels = labels_in(applied(own, tmp_path))
    assert {label for path, label in labels.items() if "-1" in path} == {'\'=a, "b"'}
    assert labels[f"./{MARKUP}"] == "<i>odd</i>"


def test_tab_takes_a_name_and_leaves_its_field(page):
    for label, name in ("The name of Cluster 1", "red cat"), ("Rename red cat", "dog"):
        type_into(page, label, name, last_key="Tab")
        assert set(cells(page).locator(".note").all_text_contents()) == {name}
        assert page.evaluate("document.activeElement.ariaLabel") != label


def test_a_second_file_is_the_one_that_the_command_reads(own, tmp_path):
    give(own, "005-1", "cat")
    saved(own, tmp_path)
    give(own, "005-1", "dog")
    assert labels_in(applied(own, tmp_path))["005-1.png"] == "dog"
    assert len(list(tmp_path.glob("answers*.csv"))) == 2


def test_applied_answers_are_removed_and_classes_renamed_and_merged(own, tmp_path):
    for name, label in {"005-0": "ant", "005-1": "bee", "005-2": "cow", "006-2": "slip"}.items():
        give(own, name, label)
    applied(own, tmp_path)
    search(own, "006-2")
    cells(own).click()
    own.click("#remove")
    type_into(own, "Rename ant", "Ant")
    type_into(own, "Rename cow", "BEE")
    later = applied(own, tmp_path)
    sort(uvl.load(later).paths_[0].parent, tmp_path / "last", "--from", later)
    found = {
        (path[-5], label) for path, label in labels_in(tmp_path / "last").items() if "-" in path
    }
    assert found == {("0", "Ant"), ("1", "bee"), ("2", "bee")}


def test_nothing_unseen_is_labelled(page, tmp_path):
    cells(page).first.click()
    page.get_by_role("button", name="Cluster 1 20").click()
    cells(page).first.click()
    type_into(page, "Their class", "cat")
    assert [path[-6:] for path in saved(page, tmp_path)] == ["-1.png"]
    assert page.evaluate("document.activeElement !== document.body")


def test_a_cluster_opens_into_its_parts(page):
    page.get_by_label("The parts of Cluster 0").click()
    parts = page.locator(".parts .open > small").all_text_contents()
    assert len(parts) > 1
    assert sum(map(int, parts)) == 151
    type_into(page, "The name of Part 0.2", "cat")
    assert page.text_content("#tally") == f"0 new answers, {parts[1]} images named by cluster"


def test_a_double_click_opens_that_image_and_back_returns_to_it(page):
    page.locator("#grid").evaluate("grid => grid.scrollIntoView({behavior: 'instant'})")
    grid = page.locator("#grid").bounding_box()
    spot = [grid["x"] + 50, grid["y"] + grid["height"] - 8]  # on a tile that is half in view
    name = page.evaluate("at => document.elementFromPoint(...at).closest('.tile').title", spot)
    double_click(page, *spot)
    shown = playwright.expect(page.locator("#large-name"))
    shown.to_have_text(name)
    for back in lambda: page.click("#back"), lambda: page.evaluate("history.back()"):
        page.locator("#large-like .tile").last.click()
        shown.not_to_have_text(name)
        back()
        shown.to_have_text(name)
    page.evaluate("history.back()")
    playwright.expect(page.locator("#large")).to_be_hidden()
    assert page.text_content("#selected") == "0 images selected"


def test_the_exports_follow_what_is_kept_and_dropped(own, tmp_path):
    def left_out(folder):
        rows = rows_of(folder / "exports/left_out.csv")
        return [row["path"] for row in rows if row["reason"] == "duplicate"]

    type_into(own, "The name of Cluster 0", "cat")
    assert left_out(applied(own, tmp_path)) == [f"./{MARKUP}"]
    own.locator("#duplicates .group").get_by_role("button", name="Keep").click()
    assert left_out(applied(own, tmp_path)) == []
    own.locator("#duplicates").get_by_role("button", name="Dismiss all").click()
    assert left_out(applied(own, tmp_path)) == []
    assert own.text_content("#duplicates small") == "none, and 1 dismissed"


def test_given_labels_are_mended_and_renamed_on_their_first_page(page, home, tmp_path):
    labels = {path: "abc"[int(path[-5])] for path in labels_in(home / "sorted") if "-" in path}
    file = write_answers(tmp_path / "labels.csv", labels | {"007-1.png": "a"})
    sort(home / "my images", tmp_path / "out", "--from", home / "sorted", "--labels", file)
    page.goto((tmp_path / "out/report.html").as_uri())
    page.press("#queue", "ArrowDown")
    page.click("#reply")
    page.keyboard.type("b")
    page.keyboard.press("Enter")
    type_into(page, "Rename b", "bee")
    mended = {path: label.replace("b", "bee") for path, label in labels.items()}
    assert labels_in(applied(page, tmp_path)).items() >= mended.items()


def test_suspect_labels_are_gone_through(page, home, tmp_path):
    labels = {path: path[-5] for path in labels_in(home / "sorted") if "-" in path}
    file = write_answers(tmp_path / "labels.csv", labels | {"007-1.png": "0"})
    sort(home / "my images", tmp_path / "out", "--from", home / "sorted", "--labels", file)
    [row] = rows_of(tmp_path / "out/suspect_labels.csv")
    assert list(row.values())[:3] == ["007-1.png", "0", "1"]
    page.goto((tmp_path / "out/report.html").as_uri())
    page.press("#queue", "ArrowDown")
    page.get_by_role("button", name="Change to 1").click()
    assert saved(page, tmp_path) == {"007-1.png": "1"}


def test_a_class_keeps_its_key(page):
    page.click("#reply")
    page.keyboard.type("zebra\nmouse\nant\n")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Alt+1")  # the only mouse becomes a zebra
    assert page.locator("#choices button").all_text_contents() == ["1zebra", "3ant", "No class"]
    assert page.evaluate("document.activeElement.id") == "reply"


def test_questions_go_by_keyboard(page, home, tmp_path):
    page.click("#reply")
    page.keyboard.type("cat\n")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("dog\n")
    page.keyboard.press("Alt+1")
    page.keyboard.type("slip\n")
    page.click("#undo")
    asked = [row["path"] for row in rows_of(home / "sorted/questions.csv")]
    assert saved(page, tmp_path) == {asked[0]: "cat", asked[2]: "dog", asked[3]: "cat"}


def test_the_map_zooms_and_selects(page):
    page.locator("#canvas").evaluate(
        "canvas => canvas.scrollIntoView({block: 'center', behavior: 'instant'})"
    )
    box = page.locator("#canvas").bounding_box()

    def selected_by_dragging():
        page.mouse.move(box["x"] + 3, box["y"] + 3)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 3, box["y"] + box["height"] - 3)
        page.mouse.up()
        return int(page.text_content("#selected").split()[0])

    assert selected_by_dragging() == 181
    playwright.expect(page.locator("#picked .tile").first).to_be_in_viewport()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function("() => view.zoom > 1")
    assert 0 < selected_by_dragging() < 181
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, -100)
    page.wait_for_function("top => scrollY < top", arg=top)


def test_thumbnails_in_files_load(page, home, tmp_path, monkeypatch):
    monkeypatch.setattr(workbench, "MOST_INLINE", 10)
    sort(home / "my images", tmp_path, "--from", home / "sorted")
    page.goto((tmp_path / "report.html").as_uri())
    picture = cells(page).locator("img").first
    assert picture.get_attribute("src").startswith("thumbnails/")
    assert (
        picture.evaluate("async image => { await image.decode(); return image.naturalWidth }") > 0
    )


def test_an_answer_never_shows_on_another_picture(page, home, tmp_path):
    images, out = shutil.copytree(home / "my images", tmp_path / "images"), tmp_path / "sorted"

    def note_under(name):
        search(page, name)
        return cells(page).locator(".note").text_content()

    sort(images, out, *PIXELS)
    page.goto((out / "report.html").as_uri())
    search(page, "005-1")
    cells(page).click()
    type_into(page, "Their class", "cat")
    assert note_under("005-1") == "cat"
    shutil.rmtree(out)
    scene(2, 77).save(images / "005-1.png")
    sort(images, out, *PIXELS)
    page.reload()
    assert note_under("005-1") != "cat"


@pytest.mark.parametrize(
    ("address", "folder"),
    [
        ("file:///C:/Users/a%20b/it's/report.html", '"C:\\Users\\a b\\it\'s"'),
        ("file://server/share/out/report.html", '"\\\\server\\share\\out"'),
        ("file:///C:/$(x)'/report.html", "'C:\\$(x)'''"),
    ],
)
def test_the_command_is_quoted_for_windows(page, address, folder):
    command = page.evaluate(
        "address => nextCommand(address, true, 'a.csv', 1)",
        {"host": urlsplit(address).netloc, "pathname": urlsplit(address).path},
    )
    assert command.startswith(f"python -m uvl --from {folder} --answers")


def test_a_screenful_is_confirmed_an_audit_is_counted_and_no_class_is_none(own, tmp_path):
    type_into(own, "The name of Cluster 0", "cat")
    type_into(own, "The name of Cluster 1", "dog")
    first = applied(own, tmp_path)
    own.select_option("#queue", "Check")
    own.click("#reply")
    for path in (row["path"] for row in rows_of(first / "audit.csv")[:14]):
        assert own.text_content("#asked-name") == path.removeprefix("./")
        own.keyboard.type({"1": "dog", "2": "No class"}.get(path[-5], "cat"))
        own.keyboard.press("Enter")
    search(own, "-2.png")
    cells(own).first.click()
    own.click("#no-class")
    second = applied(own, tmp_path)
    assert results_of(second)["estimated_accuracy"]["audited"] >= 10
    assert {label for path, label in labels_in(second).items() if path[-5] == "2"} == {""}

    before = saved(own, tmp_path)
    own.get_by_role("button", name=re.compile("^cat")).first.click()
    own.locator("#grid").scroll_into_view_if_needed()
    drawn = names_shown(own)
    own.click("#confirm")
    confirmed = dict(saved(own, tmp_path).items() - before.items())
    assert set(confirmed.values()) == {"cat"}
    assert 3 < len(confirmed) < len(drawn)
    assert {path.removeprefix("./") for path in confirmed} < drawn
    assert own.evaluate("grid.scrollTop") > 0
