"""Reading a sorted folder's report, in a real browser."""

import re

import pytest

from tests.helpers import sort, write_answers
from tests.pages import MARKUP, cells, names_shown, search
from uvl.report import browser as report_browser

playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture
def page(tab, scenes):
    tab.goto((scenes / "sorted/report.html").as_uri())
    return tab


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
    playwright.expect(page.locator("#large-picture img")).to_have_attribute(
        "src", re.compile("^../my%20images/")
    )
    assert page.locator("#large-picture img").bounding_box()["width"] > 250
    assert page.locator("#duplicates .name").all_text_contents() == ["000-0.png", MARKUP]


def test_a_cluster_opens_into_its_parts(page):
    page.get_by_label("Split Cluster 0").click()
    parts = page.locator(".parts .open > small").all_text_contents()
    assert len(parts) > 1
    assert sum(map(int, parts)) == 151


def test_a_double_click_opens_that_image_and_closing_moves_nothing(page):
    page.get_by_role("link", name="Browse").click()
    grid = page.locator("#grid").bounding_box()
    spot = [grid["x"] + 50, min(grid["y"] + grid["height"], 900) - 8]  # on a tile half in view
    name = page.evaluate("at => document.elementFromPoint(...at).closest('.tile').title", spot)
    where = page.evaluate("[scrollY, grid.scrollTop]")
    if page.is_firefox:  # its driver counts no clicks
        page.mouse.click(*spot)
        page.keyboard.press("Enter")
    else:
        page.mouse.dblclick(*spot)
    shown = playwright.expect(page.locator("#large-name"))
    shown.to_have_text(name)
    page.locator("#large-like .tile").last.click()
    shown.not_to_have_text(name)
    page.click("#back")
    shown.to_have_text(name)
    page.keyboard.press("Escape")
    page.wait_for_function("() => document.activeElement.matches('#cells .tile')")
    assert page.evaluate("[scrollY, grid.scrollTop]") == where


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
        return int(page.text_content("#picked-count").split()[0])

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


def test_labels_and_thumbnails_in_files_show_and_labelling_is_elsewhere(
    tab, scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr(report_browser, "MOST_INLINE", 10)
    answers = write_answers(tmp_path / "answers.csv", {"005-1.png": "<i>cat</i>"})
    sort(scenes / "my images", tmp_path / "out", "--from", scenes / "sorted", "--answers", answers)
    tab.goto((tmp_path / "out/report.html").as_uri())
    assert set(cells(tab).locator(".note").all_text_contents()) == {"<i>cat</i>"}
    picture = cells(tab).locator("img").first
    assert picture.get_attribute("src").startswith("thumbnails/")
    assert picture.evaluate("async image => { await image.decode(); return image.naturalWidth }")
    assert "--open" in tab.text_content("header")
