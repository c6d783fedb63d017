"""A person's jobs on the live page, with real keys and clicks."""

import re

import pytest

import uvl
from tests.helpers import exported_by, rows_of, sort, write_answers
from tests.pages import MARKUP, cells, labels_in, search, step, teach, type_into

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)


@pytest.fixture
def page(tab, live):
    tab.goto(live.address)
    return calm(tab)


def calm(page):
    """Waits until the page shows all that follows from its steps."""
    page.wait_for_function("() => !stepping && parts.advice?.steps === parts.said.steps")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        calm(page)


def write(page, *texts):
    for text in texts:
        page.keyboard.type(text)
        press(page, "Enter")


def asked(page):
    return page.text_content("#asked-name")


def answers_in(live):
    """What is on disk, by the images' names."""
    fit = uvl.load(live.folder)._fit
    names = {identity: name for name, identity in reversed(fit.images.identity_by_name.items())}
    return {names[identity]: label for identity, label in fit.answers.given.items()}


def name_clusters(page, *names):
    page.click("#to-browse")
    for cluster, name in enumerate(names):
        type_into(page, f"The name of Cluster {cluster}", name)
        calm(page)


def test_questions_go_by_keyboard_and_names_complete(page, live):
    wanted = {}

    def answer(label, text, *keys):
        wanted[asked(page)] = label
        page.keyboard.type(text)
        press(page, *keys)

    answer("skirt", "skirt", "Enter")
    assert "“skirt” is a new class" in page.text_content("#message")
    answer("<b>longsleeve", "<b>longsleeve", "Enter")
    skipped = asked(page)
    press(page, "ArrowDown")
    answer("skirt", "sk", "ArrowDown", "Enter")
    answer("<b>longsleeve", "<b>longs", "Enter")
    assert "new class" not in page.text_content("#message")
    answer("<b>longsleeve", "", "2")
    answer("no class", "", "-")
    page.keyboard.type("t-shirt")
    page.click("#asked-class")
    answer("shirt", "shirt", "Enter")
    slipped = asked(page)
    write(page, "slip")
    press(page, "Control+z")
    assert page.text_content("#message") == f"Undid the answer “slip” for {slipped}."
    assert asked(page) == slipped
    press(page, "1", "Control+z")
    assert page.text_content("#accept bdi") == page.evaluate("classOf(asked) ?? ''")
    assert skipped not in wanted
    assert answers_in(live) == wanted


def test_a_double_click_gives_one_answer(page, live):
    write(page, "cat")
    box = page.locator("#asked-choices button").first.bounding_box()
    page.mouse.move(box["x"] + 9, box["y"] + 9)
    if page.is_firefox:  # its driver counts no clicks, so a held key stands in
        page.keyboard.down("1")
        held = {"key": "1", "repeat": True, "bubbles": True}
        calm(page).dispatch_event("#asked-class", "keydown", held)
    else:
        for count in 1, 2:  # the next image is there before the second
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            calm(page)
    calm(page)
    assert len(answers_in(live)) == 2


def test_a_renamed_class_keeps_its_key_and_never_returns(page, live):
    name_clusters(page, "zebra", "ant", "bee")
    page.click("#to-questions")
    old = page.text_content("#accept bdi")
    page.click("#to-browse")
    type_into(page, f"Rename {old}", "horse")
    calm(page).click("#to-questions")
    press(page, "Enter")
    assert list(answers_in(live).values()) == ["horse"]
    keys = [
        f"{key}{name}".replace(old, "horse") for key, name in enumerate(["zebra", "ant", "bee"], 1)
    ]
    assert page.locator("#asked-choices button").all_text_contents() == [*keys, "-no class"]
    uvl.load(live.folder).save(later := live.folder.with_name("later"))
    with uvl.load(later).show() as other:
        page.goto(other.address)
        assert page.locator("#asked-choices button").all_text_contents()[:3] == keys


def test_a_cluster_gets_only_a_given_name_and_its_part_keeps_its_own(page, live):
    write(page, "cat")
    page.click("#to-browse")
    for cluster in range(3):
        page.get_by_label(f"The name of Cluster {cluster}", exact=True).click()
        press(page, "Enter")
    assert live.session.steps == 1
    press(page, "Control+z")
    page.get_by_label("Split Cluster 0").click()
    size = page.locator(".parts .open > small").first.text_content()  # it is the largest
    for group, name in ("Part 0.1", "ant"), ("Cluster 0", "bee"), ("Cluster 0", "cow"):
        type_into(page, f"The name of {group}", name, last_key="Tab")
        calm(page)
    sizes = page.locator(".shelf:has([placeholder=rename]) .open").all_text_contents()
    assert sizes == [f"ant{size}", f"cow{151 - int(size)}"]
    assert page.get_by_label("The name of Part 0.1").input_value() == "ant"
    assert page.get_by_label("The name of Part 0.2").input_value() == ""
    type_into(page, "The name of Cluster 1", "slip")
    calm(page).click("#undo")
    calm(page).click("#filter")
    assert "slip" not in calm(page).text_content("#shelves")


def test_the_grid_takes_the_keyboard_and_a_screenful_is_confirmed(page, live):
    def focused():
        return page.evaluate("document.activeElement.place")

    name_clusters(page, "cat", "dog")
    page.get_by_role("button", name=re.compile("^cat")).click()
    cells(page).first.click()
    columns = page.evaluate("gridLayout().columns")
    press(page, "Space", *["ArrowDown"] * 9, "ArrowRight")
    assert focused() == 9 * columns + 1
    for place in range(9 * columns, 4 * columns, -1):
        page.keyboard.press("Shift+Tab")
        assert focused() == place
    corrected = page.evaluate("document.activeElement.title")
    press(page, "2")
    assert answers_in(live) == {corrected: "dog"}
    drawn = set(cells(page).evaluate_all("cells => cells.map(cell => cell.title)"))
    press(page, "Control+Enter")
    confirmed = {name for name, label in answers_in(live).items() if label == "cat"}
    assert 3 < len(confirmed) < len(drawn) - 1
    assert confirmed < drawn
    assert not page.locator("#cells .answered").count()


def test_an_image_has_one_state_which_the_export_follows(page, live):
    name_clusters(page, "cat", "dog", "bee")
    for name, button in (MARKUP, "Keep"), ("007-1", "Drop"), ("008-1", "Drop"), ("008-1", "Keep"):
        search(page, name)
        cells(page).click()
        page.locator("#bar").get_by_role("button", name=button).click()
        calm(page)
    search(page, "onerror")
    cells(page).press("Enter")
    write(page, "dog")
    assert page.text_content("#large-facts").startswith("dog (answered)")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Left out of the exports").click()
    assert cells(page).locator(".name").all_text_contents() == ["007-1.png"]
    page.click("#to-export")
    page.fill("#split", "20")
    page.click("#write")
    expect(page.locator("#facts")).to_contain_text("180 images")
    exported = exported_by(live.folder)
    assert exported["000-0.png"]["label"] == exported[f"./{MARKUP}"]["label"] == "dog"
    assert exported.keys() == labels_in(live.folder).keys() - {"007-1.png"}
    assert {row["split"] for row in exported.values()} == {"train", "val"}


def test_an_audit_is_counted_and_a_search_finds_the_like(page, live, scenes):
    name_clusters(page, "a0", "a1", "a2")
    page.click("#to-audit")
    first = asked(page)
    press(page, "ArrowDown")
    assert asked(page) == first
    for _ in range(10):
        page.keyboard.press("Enter")
        page.wait_for_function("() => !stepping && !labels.answers.has(data.pictures[asked])")
    expect(page.locator("#estimate")).to_contain_text("by 10 checks")
    page.click("#to-browse")
    search(page, "004-2")
    cells(page).press("Enter")
    page.click("#alike")
    expect(page.locator("#shown")).to_contain_text("Like 004-2.png")
    assert all("-2" in name for name in cells(page).locator(".name").all_text_contents()[:10])


def test_suspects_are_mended_beside_their_given_labels(tab, scenes, tmp_path):
    labels = {path: "abc"[int(path[-5])] for path in labels_in(scenes / "sorted") if "-" in path}
    file = write_answers(tmp_path / "labels.csv", labels | {"007-1.png": "a"})
    sort(scenes / "my images", tmp_path / "out", "--from", scenes / "sorted", "--labels", file)
    with uvl.load(tmp_path / "out").show() as live:
        tab.goto(live.address)
        assert asked(calm(tab)) == "007-1.png"
        assert "given label: a" in tab.text_content("#asked-facts")
        press(tab, "Enter")
        assert tab.text_content("#why") == "No given label is suspect."
    assert labels_in(tmp_path / "out").items() >= labels.items()
    assert not rows_of(tmp_path / "out/suspect_labels.csv")


def test_tabs_stay_in_step_authors_disagree_and_a_dead_page_takes_nothing(tab, folder):
    with uvl.load(folder).show(author="bo") as earlier:
        teach(earlier.address, [5], "cat")
    with uvl.load(folder).show(author="ann") as live:
        tab.goto(live.address)
        teach(live.address, [5], "dog")  # as another tab would
        tab.get_by_role("button", name="Next: Settle 1 disagreement").click()
        assert "bo said cat · ann said dog" in tab.text_content("#asked-facts")
        press(tab, "1")
        assert tab.text_content("#why") == "No authors disagree."
        tab.click("#to-questions")
        step(live.address, "rename", old="cat", label="lynx")
        expect(tab.locator("#asked-choices button").first).to_have_text("1lynx")
    expect(tab.locator("#gone")).to_be_visible()
    before = (folder / "actions.csv").read_bytes()
    for key in "Escape", "1", "Enter":
        tab.keyboard.press(key)
    assert tab.locator("#gone").is_visible()
    assert (folder / "actions.csv").read_bytes() == before


def test_a_phone_moves_and_pinches_the_map(browser, live):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium's driver has fingers")
    page = browser.new_page(viewport={"width": 390, "height": 760}, has_touch=True, is_mobile=True)
    page.goto(f"{live.address}#map")
    assert page.locator("#bar").bounding_box()["height"] < 60
    fingers, y = (
        page.context.new_cdp_session(page),
        page.locator("#canvas").bounding_box()["y"] + 99,
    )

    def slide(*places):
        for kind, across in zip(
            ["touchStart", "touchMove", "touchEnd"], [*places, []], strict=True
        ):
            points = [{"x": x, "y": y, "id": number} for number, x in enumerate(across)]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_function("() => !drag")
        return page.evaluate("view")

    pinched = slide([150, 250], [100, 300])
    assert pinched["zoom"] == pytest.approx(2, abs=0.1)
    assert slide([200], [140])["x"] == pytest.approx(pinched["x"] - 60, abs=1)
    page.close()
