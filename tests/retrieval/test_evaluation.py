from pathlib import Path

import numpy as np
import pytest

import reidrt
from reidrt.datasets.labelled import NOBODY, Dataset
from reidrt.retrieval.evaluation import score
from tests.support import media, tiny


def on_a_line(queries, gallery):
    """Each item is (position, person, camera)."""
    positions, people, cameras = np.array(queries + gallery).T
    split = np.split(np.arange(len(people)), [len(queries)])
    return score(positions[:, None].astype(np.float32), Dataset("market", [], people, cameras, *split), "euclidean")


def test_a_case_worked_out_by_hand():
    gallery = [(1, 1, 1), (2, 2, 2), (3, 1, 2), (4, NOBODY, 1), (5, 1, 3), (6, 3, 1)]
    found = on_a_line([(0, 1, 1), (2.4, 2, 1), (0, 3, 1), (0, 9, 1)], gallery)
    # The first query skips its own camera and meets wrong, right, wrong, right. The last two have no true match.
    assert found.first_ranks.tolist() == [2, 1]
    assert found.precisions.tolist() == [(1 / 2 + 2 / 4) / 2, 1]
    assert (sum(found.histogram.same), sum(found.histogram.different)) == (2 + 1, 3 + 5)


def test_ties_do_not_flatter_a_collapsed_model():
    found = on_a_line([(1, 1, 1)], [(1, 2, 2), (1, 3, 2), (1, 1, 2), (1, 4, 2), (1, 1, 2)])
    assert (found.first_ranks.tolist(), found.precisions.tolist()) == ([3], [(1 / 3 + 2 / 5) / 2])


def write(folder, looks):
    """Each name gets the crop of that number."""
    for name, look in looks.items():
        media.image_file(folder / name, tiny.crops(9)[look])
    return folder


def test_the_market_layout(model, tmp_path):
    queries = {"0001_c1s1_1.jpg": 0, "0002_c1s1_1.jpg.jpg": 1}
    # Person 1 is hidden behind a distractor, and person 2 is not hidden by junk.
    gallery = {
        "0000_c2s1_1.jpg": 0,
        "0001_c2s1_1.jpg": 0,
        "0001_c1s1_2.jpg": 0,
        "-1_c2s1_1.jpg": 1,
        "0002_c12s1_1.jpg": 1,
    }
    write(tmp_path / "Market/query", queries)
    (write(tmp_path / "Market/bounding_box_test", gallery) / "Thumbs.db").write_bytes(b"x")
    report = reidrt.evaluate(model, tmp_path)
    assert (report.rank1, report.rank5, report.rank10, report.map) == (50, 100, 100, 75)
    assert (report.layout, report.queries, report.gallery) == ("market", 2, 4)


def test_one_folder_a_person(tiny_onnx, tmp_path):
    write(tmp_path, {"ann/1.png": 0, "ann/day 2/2.PNG": 0, "人/1.png": 1, "人/2.png": 1, "solo/1.png": 2})
    with pytest.warns(reidrt.ReIDWarning, match="1 of the 5 queries have no true match"):
        report = reidrt.evaluate(tiny_onnx, tmp_path, metric="euclidean", normalize=False)
    assert (report.rank1, report.map, report.layout, report.queries, report.skipped) == (100, 100, "folders", 4, 1)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no images"),
        (["a.png", "b.png"], "Unknown layout: cannot tell who is in .*a.png"),
        (["query/0001_c1.png", "train/0001_c2.png"], "not both queries and a gallery"),
        (["ann/1.png", "ann/2.png"], "fewer than two people"),
        (["ann/1.png", "bob/2.png"], "No query .* has a second picture"),
        (["0001_c1_1.png", "0001_c1_2.png", "0002_c1_1.png"], "from another camera"),
        (["ann/0001_c1.png", "ann/0002_c1.png", "bob/0001_c2.png"], "disagree about who is who"),
    ],
)
def test_a_folder_that_cannot_be_scored_names_the_cause(model, tmp_path, names, message):
    with pytest.raises(reidrt.InputError, match=message):
        reidrt.evaluate(model, write(tmp_path, dict.fromkeys(names, 0)))


def test_an_unreadable_image_does_not_change_the_score_silently(model, tmp_path):
    Path(write(tmp_path, {"a/1.png": 0, "a/2.png": 0, "b/1.png": 1}), "b/2.png").write_bytes(b"x")
    with pytest.raises(reidrt.InputError, match="Cannot decode .*2.png"):
        reidrt.evaluate(model, tmp_path)


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("msmt17", "MSMT17_V1/test/000{p}/000{p}_00{c}_0{c}_0303morning_0001_0.jpg"),
        ("msmt17", "mask_test_v2/000{p}/000{p}_00{c}_0{c}_0303morning_0001_0.jpg"),
        ("market", "VeRi/image_{side}/001{p}_c00{c}_00030600_0.jpg"),
        ("cameras", "cam_{c}/00{p}_45.bmp"),
        ("cameras", "cam{c}/person00{p}/a.png"),
    ],
)
def test_the_fields_data_sets(model, tmp_path, layout, name):
    """The first two people swap clothes between the cameras."""
    names = {(p, c): name.format(p=p, c=c, side=["query", "test"][c - 1]) for p in range(4) for c in (1, 2)}
    write(tmp_path, {path: 1 - p if c == 2 and p < 2 else p for (p, c), path in names.items()})
    for camera, part in enumerate(("query", "gallery") * (layout == "msmt17"), 1):
        lines = [f"{'/'.join(path.split('/')[-2:])} {p}" for (p, c), path in names.items() if c == camera]
        ((tmp_path / names[0, 1]).parents[2] / f"list_{part}.txt").write_text("\n".join(lines))
    report = reidrt.evaluate(model, tmp_path)
    assert (report.layout, report.people, report.cameras, report.queries, report.rank1) == (layout, 4, 2, 4, 50)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["detected/query/0001_c1.png", "labeled/query/0001_c1.png"], "CUHK03-NP's two sets. Pass one"),
        (["training/a/1.png", "validation/a/1.png"], "not both queries and a gallery"),
        (["cam1/a.png", "cam2/b.png"], "cannot tell who is in"),
        ([f"000{n}/000{n}_000_01_0303noon_0001_0.jpg" for n in (0, 1)], "part of MSMT17"),
    ],
)
def test_other_layouts_are_not_taken_for_people(model, tmp_path, names, message):
    with pytest.raises(reidrt.InputError, match=message):
        reidrt.evaluate(model, write(tmp_path, dict.fromkeys(names, 0)))


def test_queries_of_person_0_are_counted(model, tmp_path):
    write(tmp_path, {f"{side}/000{p}_c{c}.png": p for p in range(3) for c, side in enumerate(("query", "gallery"))})
    with pytest.warns(reidrt.ReIDWarning, match="1 show person 0"):
        assert reidrt.evaluate(model, tmp_path).skipped == 1
