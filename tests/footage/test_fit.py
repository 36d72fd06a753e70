"""The check that tracks fit their footage names the one cause, and is quiet on right files."""

import numpy as np
import pytest

from reidrt import InputError
from reidrt.footage import open_footage
from reidrt.tables import TableOptions, as_detections
from tests.support import story

CAUSES = ("resized copy", "stride of 3", "--box-format cxcywh", "--box-format xyxy", "first column", "another video")


def slipped(rows, cause):
    rows = rows[:, :6].astype(float)
    if cause == "resized copy":
        rows[:, 2:] /= 2
    elif cause == "stride of 3":
        rows = rows[rows[:, 0] % 3 == 0] / (3, 1, 1, 1, 1, 1)
    elif cause == "--box-format cxcywh":
        rows[:, 2:4] += rows[:, 4:] / 2
    elif cause == "--box-format xyxy":
        rows[:, 4:] += rows[:, 2:4]
    elif cause == "first column":
        rows = rows[:, [1, 0, 2, 3, 4, 5]] + (1, 0, 0, 0, 0, 0)
    else:
        rows[:, 0] = rows[:, 0].max() + 1 - rows[:, 0]
    return rows


@pytest.mark.parametrize("cause", CAUSES)
def test_each_slip_is_named(data, cause):
    folder = data / "clips/tud-campus"
    rows = slipped(np.loadtxt(folder / "bytetrack.txt", delimiter=","), cause)
    with pytest.raises(InputError) as caught:
        open_footage(folder / "video.mp4", as_detections(rows, as_tracks=True))
    assert [named for named in CAUSES if named in str(caught.value)] == [cause]


@pytest.mark.slow
def test_every_right_file_passes(data):
    files = [path for path in [*data.glob("clips/*/*.txt"), *data.glob("pets09/*.txt")] if path.name != "det.txt"]
    assert len(files) >= 20
    for path in files:
        video = next(video for video in path.parent.iterdir() if video.suffix in (".mp4", ".avi"))
        assert open_footage(video, as_detections(path, as_tracks=True)).has_times()


def test_drawn_footage(tmp_path):
    rows = story.story()
    folder = story.footage(tmp_path, rows)
    for part in (rows, rows[rows[:, 0] < 25], rows[rows[:, 1] == 9]):
        assert open_footage(folder, as_detections(part, as_tracks=True)).name(0) == "1.png"
    halved = slipped(rows, "resized copy")
    with pytest.raises(InputError, match="about 100 x 80.*--no-fit-check"):
        open_footage(folder, as_detections(halved, as_tracks=True))
    assert open_footage(folder, as_detections(halved, TableOptions(check_fit=False), as_tracks=True)).name(0) == "1.png"
    with pytest.raises(InputError, match="280 of the 280 boxes .* wholly outside"):
        open_footage(folder, as_detections(rows - np.array([0, 0, 5000, 0, 0, 0, 0]), as_tracks=True))
