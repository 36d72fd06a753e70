"""No command destroys one of its inputs, or a file that it did not make."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import reidrt
from tests.support import media, story, tiny
from tests.support.command import reidrt_command


@pytest.mark.parametrize(
    "line",
    [
        "export m.onnx m.xml --overwrite",
        "match m.onnx crops/00000.png crops --picture crops/00001.png",
        "match m.onnx crops/00000.png crops --save-gallery crops/00001.png",
        "match m.onnx crops crops --save-gallery m.onnx",
        "match m.onnx crops crops --save-gallery m.bin",
        "demo m.onnx --images crops --picture crops/00001.png",
        "eval m.onnx crops --picture crops/00001.png",
        "embed m.onnx crops --boxes det.npz -o det.npz",
    ],
)
def test_an_input_is_refused_as_an_output(tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(tmp_path)
    tiny.onnx_file(tmp_path / "m.onnx", external="m.bin")
    media.crop_folder(tmp_path / "crops", 3)
    media.detection_file(tmp_path / "det.npz", [1], [(0, 0, 9, 9)])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    result = reidrt_command(capsys, *line.split())
    assert result.status == 2 and "would destroy" in result.err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_file_may_be_exported_onto_itself(tmp_path, capsys):
    path = tiny.onnx_file(tmp_path / "m.onnx", batch=1)
    assert reidrt_command(capsys, "export", path, path, "--overwrite").status == 0
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param


def test_a_name_that_is_too_long(tiny_onnx, tmp_path, capsys):
    media.crop_folder(tmp_path, 2)
    assert reidrt_command(capsys, "embed", tiny_onnx, tmp_path, "-o", tmp_path / f"{'a' * 300}.npz").status == 2


@pytest.fixture
def run(tiny_onnx, tmp_path, monkeypatch, capsys):
    """Run a command on a short story, with a folder of crops beside it."""
    monkeypatch.chdir(tmp_path)
    rows = story.standing([0, 1], range(1, 31))
    story.footage(tmp_path / "frames", rows)
    np.savetxt("tracks.txt", rows[:, :6], "%d", ",")
    media.crop_folder(tmp_path / "crops", 3)
    return lambda line: reidrt_command(capsys, line.split()[0], tiny_onnx, *line.split()[1:])


LINK = "link frames --tracks tracks.txt"
WRITERS = {
    "out.txt": f"{LINK} -o",
    "rows.npz": "embed crops -o",
    "rows.parquet": "embed crops -o",
    "matches.png": "match crops crops --picture",
    "crops.npz": "match crops crops --save-gallery",
    "people.npz": f"{LINK} -o other.txt --save-gallery",
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_replaces_its_own_kind_but_no_gallery_and_nothing_else(run, model, name):
    line, path = f"{WRITERS[name]} {name}", Path(name)
    assert run(line).status == 0
    path.chmod(0o600)
    assert run(line).status == (2 if "gallery" in line else 0) and path.stat().st_mode & 0o777 == 0o600
    reidrt.Gallery(model).save("gallery")
    for content in (Path("gallery").read_bytes(), Path("crops/00000.png").read_bytes(), b"My notes."):
        path.write_bytes(content)
        result = run(line)
        assert (result.status, path.read_bytes()) == (2, content) and "--overwrite" in result.err
    assert run(f"{line} --overwrite").status == 0 and path.read_bytes() != content


def test_links_and_pipes_are_written_through(run):
    Path("link.txt").symlink_to("target.txt")
    assert run(f"{LINK} -o link.txt").status == 0 and Path("link.txt").is_symlink()
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        assert run(f"{LINK} -o pipe").status == 0
    assert received.result() == Path("target.txt").read_bytes() and Path("pipe").is_fifo()


def test_a_missing_folder_is_found_before_the_work(run):
    result = run("link absent.mp4 --tracks tracks.txt -o absent/out.txt")
    assert result.status == 2 and "the folder absent does not exist" in result.err


def test_sheets_replace_only_sheets(run):
    theirs = [media.image_file(Path(f"sheets/person_{number:04}.png"), tiny.frame()) for number in (2, 42)]
    content = theirs[0].read_bytes()
    assert run(f"{LINK} -o out.txt --sheets sheets").status == 0
    Path("sheets/person_0001.png").chmod(0o600)
    shutil.copy("sheets/person_0001.png", "sheets/person_0007.png")
    assert run(f"{LINK} -o out.txt --sheets sheets").status == 0
    assert sorted(path.stem[7:] for path in Path("sheets").iterdir()) == ["0001", "0002", "0002_2", "0042"]
    assert [path.read_bytes() for path in theirs] == [content] * 2
    assert Path("sheets/person_0001.png").stat().st_mode & 0o777 == 0o600


def test_a_video_is_not_called_a_damaged_gallery(run):
    media.video_file(Path("a.avi"), [tiny.frame()])
    assert "is not a gallery" in (error := run("match crops a.avi").err) and "damaged" not in error
