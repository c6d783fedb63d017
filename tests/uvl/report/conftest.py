import shutil

import pytest

BROWSERS = "chromium", "firefox-esr"


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        if request.param == "chromium":
            launched = driver.chromium.launch(executable_path=program)
            launched.downloads = None
        else:  # through WebDriver BiDi, which needs no build of Playwright's, but tells no download
            folder = tmp_path_factory.mktemp("downloads")
            options = {
                "channel": "moz-firefox",
                "executable_path": program,
                "downloads_path": folder,
            }
            launched = driver.firefox.launch(**options)
            launched.downloads = folder
        yield launched


@pytest.fixture
def tab(browser):
    """A browser tab that must raise no error, open no dialog, and ask the network for nothing."""
    opened, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    for event in "pageerror", "dialog":
        opened.on(event, lambda fault: faults.append(fault))
    opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
    opened.on("request", lambda asked: asked.url.startswith("http") and faults.append(asked.url))
    opened.set_default_timeout(20_000)
    opened.downloads = browser.downloads
    yield opened
    opened.close()
    assert not faults
