from pathlib import Path

import cv2
import numpy as np
import pytest

import reidrt
from reidrt.retrieval.pairs import find_pairs
from reidrt.tables.detections import as_detections
from tests.support import media, tiny
from tests.support.command import reidrt_command


def walks(length, *paths, step=1):
    """MOTChallenge rows. A path gives a box's left edge in a frame."""
    return np.array(
        [(f, who, path(f), 10, 30, 60) for f in range(1, length + 1, step) for who, path in enumerate(paths)]
    )


@pytest.mark.parametrize("step", [1, 3])
def test_pairs_are_right_though_people_cross_and_one_is_detected_twice(step):
    rows = walks(200, lambda f: 2 * f, lambda f: 400 - 2 * f, lambda f: 600, lambda f: 603, step=step)
    rows[rows[:, 1] == 3, 1] = 2
    pairs = find_pairs(as_detections(rows))
    first, second = rows[pairs.same.T]
    assert (first[:, 1] == second[:, 1]).all() and set(second[:, 0] - first[:, 0]) == set(range(15, 31, step))
    first, second = rows[pairs.different.T]
    assert (first[:, 1] != second[:, 1]).all() and (first[:, 0] == second[:, 0]).all() and pairs.people == 4


def test_long_footage_is_sampled_from_end_to_end():
    rows = walks(20_000, *(lambda f, left=left: left for left in range(0, 250, 50)))
    used = np.unique(find_pairs(as_detections(rows)).same)
    assert 2000 < len(used) <= 4000 and rows[used, 0].max() > 19_000


@pytest.fixture
def footage(tmp_path):
    """Three people who stand still, with noise on their looks."""
    random, looks, frames = np.random.default_rng(0), np.random.default_rng(1).integers(60, 200, (3, 4, 2, 3)), []
    for _ in range(60):
        frames.append(np.zeros((80, 160, 3), np.uint8))
        for left, look in zip((0, 50, 100), looks + random.integers(-25, 25, looks.shape), strict=True):
            frames[-1][10:70, left : left + 30] = cv2.resize(look.astype(np.uint8), (30, 60))
    media.video_file(tmp_path / "a.avi", frames)
    return tmp_path / "a.avi", walks(60, lambda f: 0, lambda f: 50, lambda f: 100)


def test_the_threshold_lies_between_the_two_kinds(model, footage):
    report = reidrt.calibrate(model, footage[0], boxes=footage[1], false_match_rate=0.05)
    edges, same, different = map(np.array, vars(report.histogram).values())
    assert edges[1:][same > 0].max() < report.threshold < edges[:-1][different > 0].min() < report.strict_threshold
    assert (report.false_match_rate, report.false_non_match_rate, report.different_pairs) == (0, 0, 180)
    assert not report.labelled
    assert reidrt.calibrate(model, footage[0], boxes=footage[1], false_match_rate=0.001).strict_threshold is None


@pytest.mark.filterwarnings("ignore:.*run far past")
def test_too_few_pairs_are_no_threshold(model, footage):
    video, rows = footage
    for few in (rows[rows[:, 0] < 12], rows[rows[:, 1] == 0]):
        with pytest.raises(reidrt.InputError, match="Too few pairs"):
            reidrt.calibrate(model, video, boxes=few)
    with pytest.raises(reidrt.InputError, match="wholly outside"):
        reidrt.calibrate(model, video, boxes=rows + np.array([0, 0, 900, 0, 0, 0]))
    with pytest.raises(reidrt.InputError, match="give detections"):
        reidrt.calibrate(model, video)


def test_labels_give_rates_that_a_recount_confirms(model, tmp_path):
    crops = tiny.crops(40)
    for number, crop in enumerate(crops):
        media.image_file(tmp_path / f"{number % 4}/{number}.png", crop)
    with pytest.warns(reidrt.ReIDWarning, match="hardly tells these people apart"):
        report = reidrt.calibrate(model, tmp_path)
    first, second = np.triu_indices(40, 1)
    found, alike = reidrt.distances(model(crops), model(crops))[first, second], first % 4 == second % 4
    assert report.false_match_rate == pytest.approx(np.mean(found[~alike] <= report.threshold))
    assert report.false_non_match_rate == pytest.approx(np.mean(found[alike] > report.threshold))
    assert 0.005 <= np.mean(found[~alike] <= report.strict_threshold) <= 0.01


def test_the_command(tiny_onnx, footage, tmp_path, capsys):
    np.savetxt(tmp_path / "det.txt", footage[1], delimiter=",")
    line = "calibrate", tiny_onnx, footage[0], "--boxes", tmp_path / "det.txt"
    threshold = reidrt_command(capsys, *line, "--json", "--picture", tmp_path / "a.png").json()["threshold"]
    assert f"Threshold {threshold} " in reidrt_command(capsys, *line).out
    assert cv2.imread(str(Path(tmp_path, "a.png"))).std() > 10


@pytest.mark.slow
def test_on_real_footage(data):
    weights, clip = data / "checkpoints/osnet_x0_25_msmt17.pt", data / "pets09"
    report = reidrt.calibrate(weights, clip / "vtest.avi", boxes=clip / "det.txt")
    assert 0.3 < report.threshold < 0.42 and max(report.false_match_rate, report.false_non_match_rate) < 0.1
