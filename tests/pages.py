"""What a person does on the report and on the live page, in a browser or by its requests."""

import http.client
import json
from urllib.parse import urlsplit

from tests.helpers import rows_of

MARKUP = "=<img src=x onerror=alert(1)>.png"


def cells(page):
    return page.locator("#cells .tile")


def names_shown(page):
    return set(cells(page).locator(".name").all_text_contents())


def type_into(page, label, text, last_key="Enter"):
    """Clicks a field, and types over what it holds."""
    page.get_by_label(label, exact=True).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    page.keyboard.press(last_key)


def search(page, text):
    type_into(page, "Search by file name", text)


def labels_in(folder):
    return {row["path"]: row["label"] for row in rows_of(folder / "clusters.csv")}


def fetch(address, path="", body=None, **headers):
    """Returns the status and the content of a request."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    target = path if path.startswith("/") else parts.path + path
    connection.request("GET" if body is None else "POST", target, body, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, content


def post(address, path, **content):
    """Does what the page does. Returns the reply, and raises a refusal."""
    edition = json.loads(fetch(address, "state")[1])["edition"]
    status, reply = fetch(address, f"{path}?edition={edition}", json.dumps(content))
    if status != 200:
        raise ValueError(reply.decode())
    return json.loads(reply)


def step(address, deed, **details):
    return post(address, "step", do=deed, **details)


def teach(address, images, label):
    return step(address, "answer", images=images, label=label, new=True)
