import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as parquet
import pytest
from filelock import FileLock

from tests.support import media, tiny
from tests.support.processes import python


def load(path):
    if str(path).endswith(".npz"):
        with np.load(path) as file:
            return dict(file) | {"header": json.loads(file["header"].item())}
    table = parquet.read_table(path)
    columns = {name: np.array(values) for name, values in table.to_pydict().items()}
    header = json.loads(table.schema.metadata[b"reidrt"])
    return columns | {"embeddings": columns["embeddings"].astype(np.float32), "header": header}


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("reidrt.bulk.plan.PART_ROWS", 8)
    monkeypatch.setattr("reidrt.bulk.writers._BLOCK", 7)


@pytest.mark.parametrize("out", ["a.npz", "new/a.parquet"])
def test_a_folder_with_an_unreadable_image(run, tiny_onnx, tmp_path, small_parts, out):
    crops = media.crop_folder(tmp_path / "in", 20)
    (tmp_path / "in/00003.png").write_bytes(b"not an image")
    media.image_file(tmp_path / "in/人 [b]/x.JPG", crops[0])
    for clutter in ("Thumbs.db", "._00001.png"):
        (tmp_path / "in" / clutter).write_bytes(b"x")
    result = run("embed", tiny_onnx, "in", "-o", out, "--json")
    assert (result.status, result.json()["rows"], result.json()["invalid"]) == (0, 21, 1)
    assert "00003.png" in result.err and "Embedding: 0 of 21" in result.err
    found = load(out)
    assert np.flatnonzero(~found["valid"]).tolist() == [3] and found["source"][-1] == "人 [b]/x.JPG"
    tiny.assert_rows(found["embeddings"][found["valid"]], tiny.expected([*crops[:3], *crops[4:], crops[0]]))
    assert found["header"]["version"] == 1 and not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("out", ["a.npz", "a.parquet"])
@pytest.mark.parametrize("source", ["a.avi", "from 1", "from 0", "unnumbered", "timed"])
def test_row_i_is_line_i_of_the_detections(run, tiny_onnx, tmp_path, small_parts, source, out):
    frames, numbers, boxes = media.clip(tmp_path)
    for index, frame in enumerate(frames):
        names = {
            "from 1": index + 1,
            "from 0": f"f{index:03}",
            "unnumbered": "abcdefghijkl"[index],
            "timed": 990 + 3 * index,
        }
        if source in names:
            media.image_file(tmp_path / source / f"{names[source]}.png", frame)
    assert run("embed", tiny_onnx, source, "--boxes", "det.txt", "-o", out).status == 0
    found = load(out)
    tiny.assert_rows(found["embeddings"], media.expected_rows(frames, numbers, boxes))
    assert (found["frame"].tolist(), found["box"].tolist()) == (numbers.tolist(), boxes.tolist())
    assert found["valid"].all() and set(found["score"]) == {0.9}


def test_a_bad_box_a_bad_frame_and_a_gap_shift_nothing(run, tiny_onnx, tmp_path):
    for number in (1, 2, 5):
        media.image_file(tmp_path / f"in/{number:06}.png", tiny.frame(number))
    (tmp_path / "in/000002.png").write_bytes(b"")
    media.detection_file(tmp_path / "det.txt", [1, 2, 5], [(500, 0, 600, 9), *[(0, 0, 20, 40)] * 2])
    result = run("embed", tiny_onnx, "in", "--boxes", "det.txt", "-o", "a.npz")
    found = load("a.npz")
    assert found["valid"].tolist() == [False, False, True] and "000002.png" in result.err
    assert found["source"].tolist() == ["000001.png", "000002.png", "000005.png"]
    tiny.assert_rows(found["embeddings"][2:], tiny.expected([tiny.frame(5)[:40, :20]]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("empty", "holds no images"),
        ("absent", "absent is not a folder"),
        ("a.avi", "give its detections with --boxes"),
        ("a.avi --boxes late.txt", "go past the end of a.avi: they need 13 frames, and it has 12"),
        ("in --boxes late.txt", "go past the end of in"),
        ("a.avi --boxes absent.txt", "Cannot read the detections absent.txt"),
        ("junk.mp4 --boxes det.txt", "Cannot open junk.mp4 as a video"),
        ("in -o a.csv", "ends in .npz or .parquet"),
        ("in -o det.txt/a.npz", "Cannot write det.txt/a.npz"),
    ],
)
def test_bad_input_names_the_cause_and_keeps_the_old_file(run, tiny_onnx, tmp_path, line, message):
    media.clip(tmp_path)
    media.crop_folder(tmp_path / "in", 2)
    media.detection_file(tmp_path / "late.txt", [13], [(0, 0, 9, 9)])
    Path("empty").mkdir()
    for name in ("a.npz", "junk.mp4"):
        Path(name).write_bytes(b"old")
    result = run("embed", tiny_onnx, "-o", "a.npz", "--overwrite", *line.split())
    assert (result.status, result.out, Path("a.npz").read_bytes()) == (2, "", b"old") and message in result.err
    assert not list(tmp_path.rglob("*.partial"))


def killed(tmp_path, syncs, *arguments):
    """Run the command, and kill it just before its `syncs`-th write reaches the disk."""
    code = f"""if True:
        import itertools, os, sys
        from reidrt.bulk import plan
        from reidrt.cli import main
        plan.PART_ROWS, turns, sync = 8, itertools.count(1), os.fsync
        os.fsync = lambda file: os.kill(os.getpid(), 9) if next(turns) == {syncs} else sync(file)
        main(sys.argv[1:])"""
    assert python("-c", code, *arguments, cwd=tmp_path).returncode == -9


@pytest.mark.parametrize(("syncs", "resumed"), [(1, 0), (4, 16), (6, 30)])
def test_a_killed_run_resumes(run, tiny_onnx, model, tmp_path, small_parts, syncs, resumed):
    crops, arguments = media.crop_folder(tmp_path / "in", 30), ("embed", tiny_onnx, "in", "-o", "a.parquet", "--json")
    killed(tmp_path, syncs, *arguments)
    assert not Path("a.parquet").exists()
    assert run(*arguments).json()["resumed"] == resumed
    tiny.assert_rows(load("a.parquet")["embeddings"], tiny.expected(crops))
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("change", ["model", "input"])
def test_a_resumed_run_never_mixes_two_jobs(run, tiny_onnx, model, tmp_path, small_parts, change):
    crops, other = media.crop_folder(tmp_path / "in", 30), tiny.onnx_file(tmp_path / "b.onnx", tail=[("Neg",)])
    killed(tmp_path, 4, "embed", tiny_onnx, "in", "-o", "a.npz")
    if change == "input":
        media.image_file(tmp_path / "in/00000.png", crops[1])
    result = run("embed", other if change == "model" else tiny_onnx, "in", "-o", "a.npz")
    assert "starts afresh" in result.err
    wanted = -tiny.expected(crops) if change == "model" else tiny.expected([crops[1], *crops[1:]])
    tiny.assert_rows(load("a.npz")["embeddings"], wanted)


def test_two_runs_do_not_share_an_output(run, tiny_onnx, tmp_path):
    media.crop_folder(tmp_path / "in", 2)
    Path("a.npz.partial").mkdir()
    with FileLock(tmp_path / "a.npz.partial" / "lock"):
        assert "Another run is writing a.npz" in run("embed", tiny_onnx, "in", "-o", "a.npz").err


@pytest.mark.parametrize("suffix", [".npz", ".parquet"])
def test_files_are_as_version_1_wrote_them(run, tiny_onnx, tmp_path, suffix):
    media.crop_folder(tmp_path / "in", 3)
    run("embed", tiny_onnx, "in", "-o", "a" + suffix)
    new, old = load("a" + suffix), load(Path(__file__).parents[1] / f"fixtures/embeddings-v1{suffix}")
    assert set(old.pop("header")) <= set(new["header"])
    tiny.assert_rows(new["embeddings"], old.pop("embeddings"))
    for name, values in old.items():
        np.testing.assert_array_equal(new[name], values, strict=True)
