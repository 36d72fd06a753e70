"""The report and the drawn video in a real browser. These need Playwright and Chromium, which .ci/run installs."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import reidrt
from reidrt.identity.people import Visit
from reidrt.video.drawing import draw_video
from reidrt.video.portraits import portraits
from reidrt.video.report import write_report
from tests.support import story
from tests.support.detectors import detector_file, visitors_video

NAME = '<img src=x onerror="document.title=1">' + "W" * 80


def quietly(*_):
    pass


@pytest.fixture(scope="module")
def result(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("videos")
    visitors_video(folder / "a.mp4", [0, 1, 2, 0])
    visitors_video(folder / "b.mp4", [2, 4])
    return reidrt.find_people(
        {"door": folder / "a.mp4", NAME: folder / "b.mp4"},
        model=model,
        detector=detector_file(folder / "d.onnx"),
        known={NAME: [story.PEOPLE[2]]},
        find=story.PEOPLE[2],
        start=["09:00:00", "09:00:20"],
    )


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize("width", [1280, 360])
def test_it_opens_offline_and_fits(browser, result, tmp_path, width):
    write_report(result, portraits(result, quietly), tmp_path / "report.html")
    page = browser.new_context(viewport={"width": width, "height": 800}, offline=True).new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == "4 people" and page.title().startswith("4 people in door")
    page.click("text=This is probably >> a")
    card = page.locator("section:target")
    assert NAME in card.locator("h3").inner_text()
    page.wait_for_function("document.querySelector('section:target img').naturalHeight == 128")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    track, *bars = (part.bounding_box() for part in [card.locator(".track").first, *card.locator("i").all()])
    starts = [(bar["x"] - track["x"]) / track["width"] * 25.28 for bar in bars]
    assert starts == pytest.approx([7.76, 20.08], abs=0.2) and bars[0]["y"] < bars[1]["y"]
    card.locator("summary").click()
    assert "09:00:20 to 09:00:21" in card.locator("table").inner_text()
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]


def test_of_a_thousand_people_it_lays_out_only_those_in_sight(browser, result, tmp_path):
    one = result.people[0]
    visits = [tuple(Visit("door", start, start + 1, 0, 0) for start in (n / 100, 12)) for n in range(1000)]
    crowd = replace(
        result, people=tuple(replace(one, id=n, visits=own) for n, own in enumerate(visits, 1)), searches=()
    )
    write_report(crowd, dict.fromkeys(range(1, 1001), portraits(result, quietly)[1][:3]), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15e6
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri() + "#person-1000")
    page.wait_for_function("document.querySelector('#person-1000 img').naturalHeight == 128")
    shown = "[...document.querySelectorAll('section h3')].map(h => h.checkVisibility({contentVisibilityAuto: true}))"
    assert len(page.evaluate(shown)) == 1000 and sum(page.evaluate(shown)) < 60


def test_the_drawn_video_plays(browser, result, tmp_path):
    draw_video(result, result.cameras[1], tmp_path / "b.mp4", quietly)
    (tmp_path / "player.html").write_text('<video src="b.mp4" autoplay muted></video>')
    page = browser.new_page()
    page.goto((tmp_path / "player.html").as_uri())
    page.wait_for_function("document.querySelector('video').currentTime > 0.2")
    facts = page.eval_on_selector("video", "video => [video.videoWidth, video.videoHeight, video.duration]")
    assert facts == pytest.approx([200, 160, 5.28], abs=0.05)
