import shutil

import pytest

from tests.folders import scene, write_scenes
from tests.helpers import sort
from tests.pages import MARKUP

BROWSERS = "chromium", "firefox-esr"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder of three kinds, with a copy whose name is markup, and `sorted` beside it."""
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder / "my images", [150, 20, 10])
    scene(0, 0).save(folder / "my images" / MARKUP)
    pixels = "--config=paper/kmeans_mnist", "--data.size=8", "--clusters=3"
    sort(folder / "my images", folder / "sorted", *pixels)
    return folder


@pytest.fixture
def folder(scenes, tmp_path):
    """A copy of that sorted folder."""
    return shutil.copytree(scenes / "sorted", tmp_path / "sorted")


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        if request.param == "chromium":
            yield driver.chromium.launch(executable_path=program)
        else:  # through WebDriver BiDi, which needs no build of Playwright's
            yield driver.firefox.launch(channel="moz-firefox", executable_path=program)


@pytest.fixture
def tab(browser):
    """A browser tab that must raise no error, open no dialog, and ask the network for nothing."""
    opened, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []

    def note(text, wanted):
        if wanted:
            faults.append(text)

    for event in "pageerror", "dialog":
        opened.on(event, lambda fault: faults.append(fault))
    opened.on(
        "console",
        lambda said: note(said.text, said.type == "error" and "Failed to load" not in said.text),
    )
    opened.on(
        "request",
        lambda asked: note(
            asked.url, not asked.url.startswith(("file:", "data:", "http://127.0.0.1:"))
        ),
    )
    opened.set_default_timeout(20_000)
    opened.is_firefox = browser.browser_type.name != "chromium"
    yield opened
    opened.close()
    assert not faults
