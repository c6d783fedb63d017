"""The report says what its input says, as parsed HTML and in a real browser."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from clustering.layout import tsne
from uvl.report.charts import line_chart
from uvl.report.confusion import MOST_CLASSES, compare
from uvl.report.overview import galleries
from uvl.report.page import write_report
from uvl.report.sorting import Sorting
from uvl.report.thumbnails import thumbnails

HOSTILE = {  # as given: as shown
    "</script><script>window.hacked = 1</script>": None,
    '"><img src=x onerror="window.hacked = 1">': None,
    "<!--<script>{{ 7 * 7 }} &amp; 'é猫'": None,
    "\udcff\0\n\u202egnp.exe": r"\udcff\x00\n\u202egnp.exe",
}


def sorting_of(count, cluster_count=3, **changes):
    """Image i is in cluster i % cluster_count. Later ones are more typical, and less sure."""
    clusters = np.arange(count) % cluster_count
    rising = np.linspace(0, 1, count, dtype=np.float32)
    sorting = Sorting(
        title="Blobs",
        facts={"method": "none"},
        names=[f"{i}.png" for i in range(count)],
        clusters=clusters,
        cluster_count=cluster_count,
        confidence=1 - rising,
        typicality=rising,
        features=np.random.default_rng(0).normal(4 * clusters[:, None], 1, (count, 8)).astype("f4"),
        picture=lambda i: Image.new("L", (8, 8), i % 256),
    )
    return replace(sorting, **changes)


def page_of(sorting, folder):
    write_report(sorting, folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def noise(index, side=64):
    return Image.fromarray(np.random.default_rng(index).integers(0, 256, (side, side, 3), np.uint8))


def curve_in(svg):
    path = re.search(r'id="curve">\s*<path d="(.*?)"', svg, re.S)[1]
    return np.array(re.findall(r"[ML] (\S+) (\S+)", path), float)


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_in_a_narrow_browser(tab, tmp_path):
    names = [f"{i}.png" for i in range(56)] + list(HOSTILE)
    shown = [HOSTILE.get(name) or name for name in names]
    worst, worst_shown = names[56] + names[59], shown[56] + shown[59]
    sorting = sorting_of(
        60,
        2,
        title=worst,
        facts={worst: worst},
        names=names,
        picture=lambda i: noise(i, 8 + i),  # its width tells which it is; large ones are lossy
        labels=np.arange(60) // 2 % 2,
        class_names=[worst, names[57]],
        cluster_classes=np.array([0, 1]),
        curves={worst: [(0, 1.0)]},
        skipped=[(worst, worst)],
        count_scores={2: 0.5, 3: 0.1},
        count_reason=worst,
    )
    assert '"url"' in page_of(sorting, tmp_path)  # some images are on the map alone
    tab.set_viewport_size({"width": 380, "height": 900})
    tab.goto((tmp_path / "report.html").as_uri())

    def of_all(selector, value):
        return tab.locator(selector).evaluate_all(f"found => found.map(node => {value})")

    tab.locator("#plane").evaluate(
        "map => map.scrollIntoView({block: 'center', behavior: 'instant'})"
    )
    tab.evaluate("new Promise(requestAnimationFrame)")  # scrolling hides the tip
    seen = """async tip => {
        await tip.children[0].decode();
        return [tip.checkVisibility(), tip.children[1].textContent, tip.children[0].naturalWidth];
    }"""
    for i, box in enumerate(of_all("#dots circle", "node.getBoundingClientRect().toJSON()")):
        tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert tab.locator("#tip").evaluate(seen) == [True, shown[i], 8 + i]
    assert i == 59
    tab.locator(".sizes a").first.hover()
    assert tab.locator("#tip").is_hidden()
    assert of_all("#dots circle:not(.dimmed)", "node.dataset.cluster") == ["0"] * 30
    captions = of_all(".name", "node.textContent")
    assert of_all(".tile img", "node.naturalWidth") == [8 + shown.index(name) for name in captions]
    assert set(shown[56:]) <= set(captions)
    texts = of_all("h1, dd, .tag bdi, #count p, #curves h3, .files td", "node.textContent")
    assert texts.count(worst_shown) == 5  # title, fact, reason, file and its fault
    assert f"{worst_shown}last 1" in texts  # the curve
    assert names[57] in texts
    assert tab.evaluate("[document.scripts.length, 'hacked' in window]") == [2, False]
    addresses = of_all("[src], [href]", "node.getAttribute('src') ?? node.getAttribute('href')")
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert of_all("html", "node.scrollWidth - node.clientWidth") == [0]


def test_galleries_hold_the_most_typical_and_the_most_doubtful():
    rising = np.linspace(0, 1, 90, dtype=np.float32)
    gallery = galleries(sorting_of(90, confidence=rising))[1]
    assert (gallery.cluster, gallery.size) == (1, 30)
    assert (gallery.typical[:3], gallery.doubtful[:3]) == ([88, 85, 82], [1, 4, 7])


def test_confusion_and_mistakes(tmp_path):
    labels = np.array([1, 0, 0, 0, 0, -1])  # in clusters 0, 1, 2, 0, 1, 2
    sorting = sorting_of(6, labels=labels, class_names=["cat", "dog"])
    sorting.cluster_classes = np.array([1, 0, -1])
    comparison = compare(sorting)
    assert comparison["matrix"] == [[2, 1, 1], [0, 1, 0]]
    assert (comparison["other_columns"], comparison["mistakes"]) == (["no class"], [2, 3])
    text = re.sub("<.*?>", "", page_of(sorting, tmp_path))
    assert "2 mistakes in 5 labelled images" in text
    assert "3.pngcat → dog" in text


@pytest.mark.parametrize("labels", [None, np.full(6, -1)])
def test_sections_with_nothing_to_say_are_left_out(labels, tmp_path):
    page = page_of(sorting_of(6, labels=labels), tmp_path)
    assert re.findall('<section id="(.*?)"', page) == ["map", "clusters"]


def test_the_map_separates_what_no_projection_can():
    generator = np.random.default_rng(0)
    classes = np.arange(400) % 20
    features = (np.eye(60)[classes] + generator.normal(0, 0.1, (400, 60))).astype(np.float32)
    assert cross_val_score(KNeighborsClassifier(), tsne(features), classes).mean() > 0.97


@pytest.mark.parametrize(
    "features",
    [[[1, 2]], [[0], [1]], np.ones((30, 4)), np.arange(30)[:, None], [[np.nan, 1e30], [0, 1]] * 9],
    ids=["one image", "two", "identical", "one feature", "diverged"],
)
@pytest.mark.filterwarnings("error")
def test_every_dot_has_a_place_in_the_frame(features, tmp_path):
    page = page_of(sorting_of(len(features), features=np.float32(features)), tmp_path)
    places = np.array(re.findall(r'<circle cx="(.*?)" cy="(.*?)"', page), float)
    assert len(np.unique(places, axis=0)) == len(features)
    assert ((places > 0) & (places < (1000, 700))).all()


def test_the_same_input_gives_the_same_page(tmp_path):
    sorting = sorting_of(50, count_scores={2: 0.5, 3: 0.1})
    assert page_of(sorting, tmp_path) == page_of(sorting, tmp_path)


def test_a_huge_sorting_is_sampled_and_says_so(tmp_path, monkeypatch):
    class Features:
        def __getitem__(self, rows):
            assert len(rows) <= 2000
            return np.column_stack([rows, rows % 7])

    def picture(index):
        asked.append(index)
        return Image.new("L", (4, 4))

    monkeypatch.setattr("uvl.report.overview.tsne", lambda features: features)
    asked, count = [], 200_000
    sorting = sorting_of(
        count,
        700,
        features=Features(),
        picture=picture,
        names=["long/" * 400] * count,
        labels=np.arange(count) % 5000,
        cluster_classes=np.arange(700),
        skipped=[("broken.png", "truncated")] * 50_000,
    )
    sorting.clusters[700::700] = 1  # leaves cluster 0 a single image
    page = page_of(sorting, tmp_path)
    assert len(page.encode()) < 2_500_000  # and the pictures' budget
    assert sorted(asked) == sorted({int(i) for i in re.findall(r'image(?:="|":)(\d+)', page)})
    assert len(set(re.findall(r'<circle .* data-cluster="(\d+)"', page))) == 700
    for notice in (
        r"A sample of [\d,]+ of the 200,000 images",
        r"Only the \d+ largest clusters",
        f"Of 5,000 classes, only the {MOST_CLASSES}",
        r"Only the \d+ most confident",
        r"50,000 files could not be used. Only the first \d+",
    ):
        assert re.search(notice, page)


def test_pictures_keep_to_their_budget_and_tiny_ones_to_their_pixels():
    for side in 40, 300:
        squeezed = thumbnails(lambda i, side=side: noise(i, side), range(5), budget=2500)
        assert sum(len(base64.b64decode(url.split(",")[1])) for url, _ in squeezed.values()) <= 2500
    images = [noise(0, 28), Image.new("L", (2000, 3))]
    tiny, wide = thumbnails(images.__getitem__, [0, 1], budget=100_000).values()
    assert (tiny.crisp, decoded(tiny.url).tobytes()) == (True, images[0].tobytes())
    assert (wide.crisp, decoded(wide.url).height) == (False, 1)


def test_a_long_curve_keeps_its_spike_and_its_ends():
    points = [(step, 1 / (1 + step)) for step in range(10_000)]
    points[4321], points[77] = (4321, 9.0), (77, float("nan"))
    x, y = curve_in(line_chart(points, "step")).T  # y grows downwards
    steps, values = 9999 * (x - x[0]) / (x[-1] - x[0]), (y - y[-1]) / (y[0] - y[-1])
    assert len(x) < 500
    assert (steps[values.argmax()], values.max()) == pytest.approx((4321, 9), rel=1e-3)


def test_the_chosen_count_is_marked(tmp_path):
    page = page_of(sorting_of(6, count_scores={4: 0.2, 2: 0.1, 3: 0.7}), tmp_path)
    marks = re.findall(r'<use [^>]* x="(.*?)" y="(.*?)" style="fill: var\(--wrong', page)
    assert "://" not in page
    assert np.array(marks, float).tolist() == [curve_in(page)[1].tolist()]
