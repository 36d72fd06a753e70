import numpy as np
import pytest

from reidrt import InputError, ReIDWarning
from reidrt.datasets.detections import read_detections

CLEAN = "2,-1,10.5,20,30,40.25,0.9,-1,-1,-1\n1,-1,1000,2,3,4,0.5,-1,-1,-1\n"
SEMICOLONS = CLEAN.replace(",", ";")


def read(tmp_path, content):
    (tmp_path / "det.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_detections(tmp_path / "det.txt")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", " ", "   ", ", ", "|", " ; ")),
        *(CLEAN.replace(",", separator).replace(".", ",") for separator in (";", "\t", " ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", ",\n", "\n,,,\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        ("Caméra 3, 2026\n\nframe,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN).encode("cp1252"),
        "# made by a detector\n" + CLEAN + "# the end\n",
        '"2","-1","10,5","20","30","40,25","0,9"\n"1","-1","1000","2","3","4","0,5"\n',
        "2.0e+00,-1,1.05e1,20,30,40.25,9E-1\n1.0,-1,1e3,2,3,4,.5\n",
        "score,x1,y1,x2,y2,frame\n0.9,10.5,20,40.5,60.25,2\n0.5,1000,2,1003,6,1\n",
        "2,-1,10.5,20,30,40.25,0.9,person\n1,-1,1000,2,3,4,0.5,person\n",
    ],
)
def test_the_same_detections_however_they_are_written(tmp_path, content):
    found = read(tmp_path, content)
    assert (found.frames.tolist(), found.scores.tolist()) == ([2, 1], [0.9, 0.5])
    assert found.boxes.tolist() == [[10.5, 20, 40.5, 60.25], [1000, 2, 1003, 6]]
    assert [(position, rows.tolist()) for position, rows in found.by_frame()] == [(0, [1]), (1, [0])]


def test_frames_counted_from_0(tmp_path):
    with pytest.warns(ReIDWarning, match="count from 0"):
        found = read(tmp_path, "0,1,2,3,4,5\n7,1,2,3,4,nan\n")
    assert [position for position, _ in found.by_frame()] == [0, 7] and np.isnan(found.scores).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no detections"),
        ("frame,id,x,y,w,h\n", "holds no detections"),
        ("1,2,3,4\n", "line 1 is no detection"),
        ("1,2,3,4,5\n", "line 1 has 5 columns"),
        (CLEAN + "3,-1,10,2", "line 3 has 4 columns, where line 1 has 10"),
        (CLEAN.replace(".", ","), "line 1 has 13 columns.*decimal commas"),
        (SEMICOLONS.replace("1000", "1.000,5"), "line 2: '1.000,5' is not a plain number"),
        (CLEAN.replace("1000", ""), "line 2: '' is not"),
        ("1.5,1,2,3,4,5\n", "'1.5' is no frame number"),
        ("-1,1,2,3,4,5\n", "'-1' is no frame number"),
        ("1,-1,0.1,0.2,0.3,0.4\n", "fractions of the frame"),
        ("frame,id,cx,cy,w,h\n1,1,2,3,4,5\n", "centres"),
        ("x1,y1,x2,y2,score\n10,20,30,40,0.9\n", "names no frame column"),
        ("id,frame,a,b,c,d\n7,1,2,3,4,5\n", "not in MOTChallenge's order"),
    ],
)
def test_what_is_ambiguous_names_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
