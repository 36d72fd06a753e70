"""The report and the drawn video in a real browser. These need Playwright and Chromium, which .ci/run installs."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import reidrt
from reidrt.identity import Visit
from reidrt.video.drawing import draw_video
from reidrt.video.pictures import take_pictures
from reidrt.video.report import write_report
from tests.support import story
from tests.support.command import reidrt_command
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
    write_report(result, take_pictures(result, quietly), tmp_path / "report.html")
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
    assert starts == pytest.approx([7.68, 20], abs=0.2) and bars[0]["y"] < bars[1]["y"]
    card.locator("summary").click()
    assert "09:00:20 to 09:00:21" in card.locator("table").inner_text()
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]


def test_of_a_thousand_people_it_lays_out_only_those_in_sight(browser, result, tmp_path):
    one = result.people[0]
    visits = [tuple(Visit("door", start, start + 1, 0, 0) for start in (n / 100, 12)) for n in range(1000)]
    crowd = replace(
        result, people=tuple(replace(one, id=n, visits=own) for n, own in enumerate(visits, 1)), searches=()
    )
    pictures = take_pictures(result, quietly)
    write_report(
        crowd,
        pictures._replace(portraits=dict.fromkeys(range(1, 1001), pictures.portraits[1][:3])),
        tmp_path / "report.html",
    )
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


@pytest.mark.parametrize("width", [1280, 360])
def test_a_scene_that_is_drawn_and_saved_runs(browser, tiny_onnx, tmp_path, capsys, monkeypatch, width):
    monkeypatch.chdir(tmp_path)
    visitors_video(tmp_path / "door.mp4", [0, 1])
    command = "people", "door.mp4", "-o", "out", "--model", tiny_onnx, "--detector", detector_file(tmp_path / "d.onnx")
    assert reidrt_command(capsys, *command).status == 0
    page = browser.new_context(viewport={"width": width, "height": 800}, offline=True).new_page()

    def draw(button, name, points):
        page.fill("#scene input", name)
        page.click(f"button:text('{button}')")
        box = page.locator(".view svg").bounding_box()
        for x, y in points:
            page.click(".view svg", position={"x": x * box["width"], "y": y * box["height"]})
        if len(points) > 2:
            page.click("button.finish")

    def saved():
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as("scene.json")
        return json.loads((tmp_path / "scene.json").read_text("utf-8"))

    page.goto((tmp_path / "out/report.html").as_uri())
    draw("Draw a line", NAME, [(0.2, 0.1), (0.2, 0.9)])
    page.click("text=Swap in and out")
    draw("Draw a zone", "", [(0.01, 0.5), (0.99, 0.5), (0.99, 0.99), (0.01, 0.99)])
    draw("Ignore a part", "", [(0.8, 0.1), (0.9, 0.1), (0.9, 0.2)])
    scene = saved()
    assert scene["door"]["lines"][NAME] == [pytest.approx(point, abs=0.01) for point in ([0.2, 0.9], [0.2, 0.1])]
    assert scene["door"]["zones"]["zone"][2] == [1, 1] and len(scene["door"]["ignore"]) == 1
    summary = reidrt_command(capsys, *command, "--scene", "scene.json", "--json").json()
    assert [one["direction"] for one in summary["crossings"]] == ["in", "in"] and len(summary["stays"]) == 2

    page.reload()
    assert page.locator(".view svg text").all_text_contents() == ["in", NAME, "zone", "ignored"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width and saved() == scene
