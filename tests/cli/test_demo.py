import shutil

import cv2
import numpy as np
import pytest

import reidrt
from reidrt.zoo import ZOO
from tests.support import hub, tiny
from tests.support.processes import python
from tests.support.torch_files import checkpoint_file


def save(folder, names):
    crops = tiny.crops(len(names))
    for name, crop in zip(names, crops, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cv2.imencode(".png", crop)[1])
    return crops


def test_drawn_figures_are_labelled_as_drawn(run, tiny_onnx):
    result = run("demo", tiny_onnx)
    assert result.status == 0
    assert "drawn figures (not photographs)" in result.out and "Same person: mean" in result.out
    assert cv2.imread("reidrt-demo.png").std() > 20
    report = run("demo", tiny_onnx, "--json").json()
    assert report["drawn"] and report["same_person_mean"] < report["different_people_mean"]


def test_a_folder_a_person_and_names_stay_text(run, tiny_onnx, tmp_path):
    folder = tmp_path / r"$\crops$"
    crops = save(folder, ["[bold]ann/1.PNG", "[bold]ann/2.png", "bob/[red]:smile:.png", ".hidden/x.png"])[:3]
    (folder / "Thumbs.db").write_text("")
    report = run("demo", tiny_onnx, "--images", folder, "--json", "--picture", "out.png").json()
    wanted = reidrt.distances(tiny.expected(crops), tiny.expected(crops))
    assert report["people"] == ["[bold]ann", "[bold]ann", "bob"] and not report["drawn"]
    np.testing.assert_allclose(report["distances"], wanted, atol=1e-4)
    assert report["same_person_mean"] == pytest.approx(wanted[0, 1], abs=1e-4)
    assert "bob/[red]:smile:.png" in run("demo", tiny_onnx, "--images", folder).out


def test_market_names_and_a_large_folder(run, tiny_onnx, tmp_path):
    save(tmp_path / "crops", [f"{person:04}_c1s1_{shot}.png" for person in range(7) for shot in range(4)])
    result = run("demo", tiny_onnx, "--images", "crops", "--json")
    assert result.json()["people"] == [f"{person:04}" for person in (1, 2, 3, 4) for _ in range(3)]
    assert "Showing 12 of the 28" in result.err


def test_unlabelled_crops_claim_nothing(run, tiny_onnx, tmp_path):
    save(tmp_path / "crops", ["a.png", "b.png"])
    result = run("demo", tiny_onnx, "--images", "crops")
    assert result.status == 0 and ": mean" not in result.out and "subfolder" in result.err
    assert "Judging it takes pairs" in result.out


def test_the_verdict_follows_the_distances(run, tiny_onnx, tmp_path):
    first, second = (cv2.imencode(".png", crop)[1] for crop in tiny.crops(2))
    for verdict, pictures in {"tells these": (first, first, second), "confuses some": (first, second, first)}.items():
        for name, picture in zip(("a/1.png", "a/2.png", "b/1.png"), pictures, strict=True):
            (tmp_path / verdict / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / verdict / name).write_bytes(picture)
        assert verdict in run("demo", tiny_onnx, "--images", verdict).out.splitlines()[-2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--images", "absent"], "absent is not a folder"),
        (["--images", "."], "holds no images"),
        (["--picture", "absent/a.png"], "folder absent does not exist"),
        (["--picture", "model.onnx"], "ends in .png"),
        (["--device", "cuda:99"], "on cuda:99"),
        (["--preprocess", "[x]"], "Unknown preprocess preset '[x]'"),
        (["--input-size", "big"], "HEIGHTxWIDTH"),
        (["--input-size", "64x32"], "fixed at (32, 16)"),
        (["--threads", "many"], "--threads"),
    ],
)
def test_bad_input_exits_2(run, tiny_onnx, arguments, message):
    result = run("demo", tiny_onnx, *arguments)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_the_default_model_comes_from_weights(run, tiny_onnx, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/README.md").write_text("")
    shutil.copy(tiny_onnx, tmp_path / "weights/mine.onnx")
    result = run("demo")
    assert result.status == 0 and "mine.onnx, the first one in weights/" in result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("served", "status", "message"),
    [
        (
            ["osnet_x0_25_msmt17", "resnet18_imagenet"],
            0,
            "Using osnet_x0_25_msmt17 instead, because omz_0288 could not be",
        ),
        pytest.param(
            ["resnet18_imagenet"],
            0,
            "Using resnet18_imagenet instead, because omz_0288 could not be",
            marks=pytest.mark.slow,
        ),
        ([], 2, "No zoo model could be had"),
    ],
)
def test_the_default_model_comes_from_the_zoo(tmp_path, cache, served, status, message):
    files = {
        (m.repository, m.revision, m.file): checkpoint_file(tmp_path / "a.pt", m.architecture).read_bytes()
        for m in map(ZOO.get, served)
    }
    with hub.serving(files, tmp_path / "hub") as (environment, _):
        done = python("-m", "reidrt.demo", cwd=tmp_path, **environment)
    assert done.returncode == status and message in done.stderr and "Traceback" not in done.stderr


def test_the_recommended_model_comes_first(run, zoo_mirror, cache):
    result = run("demo")
    assert result.status == 0 and "Using omz_0288." in result.err and "It tells these people apart" in result.out
