"""The forecast and the first result of a large folder."""

import numpy as np
import pytest

import uvl
from datamodules.sources import source_of
from tests.folders import write_scenes, write_tiny_pair
from tests.helpers import contents_of, results_of, rows_of, sort, write_answers
from tests.pages import post, teach
from uvl.app.page import LivePage
from uvl.cli.sort import main
from uvl.features import building, forecast


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("early")
    write_scenes(home / "images", [30, 30, 30])
    write_tiny_pair(home)
    return home


@pytest.fixture(autouse=True)
def few(home, monkeypatch):
    monkeypatch.setattr("uvl.pipeline.early.FIRST_IMAGES", 40)
    monkeypatch.setattr(building, "TWO_PRETRAINED", str(home / "pair.yaml"))


def stop(home, out, *flags):
    """Press Ctrl-C as the whole folder's turn comes."""

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvl.sorter.estimator.fit_images", interrupt)
        with pytest.raises(SystemExit, match="130"):
            sort(home / "images", out, *flags)


def test_a_stopped_command_keeps_its_first_result_and_the_whole_replaces_it(home, tmp_path, capsys):
    flags = "--clusters=3", f"--cache={tmp_path}/cache"
    stop(home, tmp_path / "out", *flags)
    forecast_line, first_line, *_ = capsys.readouterr().err.splitlines()
    assert "90 images will take about" in forecast_line
    assert first_line.endswith("first-result/report.html")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["first-result"]
    rows = rows_of(tmp_path / "out/first-result/clusters.csv")
    assert len(rows) == 40
    assert len({(row["path"][-5], row["cluster"]) for row in rows}) == 3
    assert "40 of 90" in (tmp_path / "out/first-result/report.html").read_text()
    for earlier, advice in ("out", "run its command again"), ("out/first-result", "sort them all"):
        with pytest.raises(SystemExit, match=advice):
            main([f"--from={tmp_path / earlier}", "--search=a cow"])
    assert len(sort(home / "images", tmp_path / "out", *flags)) == 90
    assert not (tmp_path / "out/first-result").exists()
    assert len(list(tmp_path.glob("cache/features/*"))) == 2  # it shared the small network's


def test_answers_to_a_first_result_reach_the_whole_folder_with_both_networks(home, tmp_path):
    stop(home, tmp_path / "out")
    first = tmp_path / "out/first-result"
    shown = {row["path"][-5]: row["path"] for row in rows_of(first / "clusters.csv")}
    answers = write_answers(first / "mine.csv", {path: kind for kind, path in shown.items()})
    main([f"--from={first}", f"--answers={answers}", f"--out={tmp_path}/out"])
    rows = rows_of(tmp_path / "out/clusters.csv")
    assert [row["label"] for row in rows] == [row["path"][-5] for row in rows]
    assert (len(rows), results_of(tmp_path / "out")["method"]) == (90, "two-pretrained")
    assert list(first.iterdir()) == [answers]


def test_another_result_in_its_place_is_left_alone(home, tmp_path):
    write_scenes(tmp_path / "few", [10, 10])
    sort(tmp_path / "few", tmp_path / "out/first-result")
    before = contents_of(tmp_path / "out/first-result")
    sort(home / "images", tmp_path / "out")
    assert contents_of(tmp_path / "out/first-result") == before


def test_the_first_result_changes_nothing_of_the_whole(home, tmp_path):
    early = uvl.Sorter(progress=False).fit(home / "images", first=tmp_path)
    plain = uvl.Sorter(progress=False).fit(home / "images")
    assert len(uvl.load(tmp_path).labels_) == 40
    np.testing.assert_array_equal(early._fit.features, plain._fit.features)
    np.testing.assert_array_equal(early.labels_, plain.labels_)


def test_the_forecast_counts_what_each_network_will_see(home, monkeypatch):
    source = source_of(home / "images")
    source.names *= 100
    monkeypatch.setattr(forecast, "_products_a_second", lambda: 5e10)
    monkeypatch.setattr(forecast, "_seconds_to_read", lambda _: 0)
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    on_gpu = forecast.seconds_to_sort(source, on_cpu=False, thorough=True)
    usual, thorough = (
        forecast.seconds_to_sort(source, True, all) - on_gpu for all in (False, True)
    )
    assert usual == pytest.approx((9000 * forecast.SMALL + 540 * forecast.LARGE) / 1e11)
    assert thorough == pytest.approx(9000 * (forecast.SMALL + forecast.LARGE) / 1e11)
    assert list(map(forecast.in_words, [20, 200, 40_000])) == ["a minute", "3 minutes", "11 hours"]


def test_the_page_opens_on_a_first_result_and_its_steps_reach_the_whole(home, tmp_path):
    stop(home, out := tmp_path / "out", "--clusters=3")
    with LivePage(out) as page:
        page.await_first_result()
        assert page.ready.wait(60)
        name = page.session.fit.images.names[0]
        assert "40 of 90" in teach(page.address, [0], "cat")["state"]["progress"]["text"]
        with pytest.raises(ValueError, match="wait until"):
            post(page.address, "export")
    rows = sort(home / "images", out, "--clusters=3")
    assert {path[-5] for path, row in rows.items() if row["label"] == "cat"} == {name[-5]}
    assert sum(row["label"] == "cat" for row in rows.values()) == 30
