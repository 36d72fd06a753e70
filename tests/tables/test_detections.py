import io
import os
import threading
from contextlib import suppress

import numpy as np
import pytest

from reidrt import InputError, ReIDWarning
from reidrt.tables.detections import TableOptions, as_detections, read_detections, write_with_ids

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
        "0,1,2,3,4,5,6,7,8,9\n" + CLEAN,
        ",0,1,2,3,4,5,6\n0,2,-1,10.5,20,30,40.25,0.9\n1,1,-1,1000,2,3,4,0.5\n",
        "frame,id,cx,cy,w,h,conf\n# camera 2\n2,1,25.5,40.125,30,40.25,0.9\n1,1,1001.5,4,3,4,0.5\n",
        "2,-1,10.5,20,30,40.25,0.9,person\n1,-1,1000,2,3,4,0.5,person\n",
    ],
)
def test_the_same_detections_however_they_are_written(tmp_path, content):
    found = read(tmp_path, content)
    assert (found.frames.tolist(), found.scores.tolist()) == ([2, 1], [0.9, 0.5])
    assert found.boxes.tolist() == [[10.5, 20, 40.5, 60.25], [1000, 2, 1003, 6]]
    assert [(position, rows.tolist()) for position, rows in found.by_frame()] == [(0, [1]), (1, [0])]


def tracks(tmp_path, content, **reading):
    (tmp_path / "t.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_detections(tmp_path / "t.txt", TableOptions(**reading), as_tracks=True)


def named(found):
    return [found.track_names[number] if number >= 0 else None for number in found.ids]


def table(header, *tails):
    """Two frames, with a track for each tail of further columns."""
    rows = [f"{frame},{track},10,20,30,40,{tail}" for frame in (1, 2) for track, tail in enumerate(tails)]
    return "\n".join([f"frame,id,left,top,width,height,{header}"] * bool(header) + rows)


@pytest.mark.parametrize(
    ("content", "reading", "people"),
    [
        (table("class_id,class_name", "2,car", "0,Person"), {}, [None, 1]),
        (table("label", "pedestrian", "bench"), {}, [0, None]),
        (table("label", "ada", "bo"), {}, [0, 1]),
        (table("class", "2", "2"), {}, [0, 1]),
        (table("cls", "0.0", "2.0"), {"person_class": "0"}, [0, None]),
        (table("cls", "0", "2", "3"), {"person_class": "0,3"}, [0, None, 2]),
        (table("cls", "0", "2"), {"person_class": "all"}, [0, 1]),
        (table("", "1,1,0.5", "0,7,1", "0,1,0.2", "1,2,1"), {}, [0, None, None, None]),
        (table("", "1,-1,-1,-1", "0,-1,-1,-1"), {}, [0, None]),
        (table("", "0,-1,-1,-1", "0,-1,-1,-1"), {}, [0, 1]),
        (table("", "0.9,car", "0.8,person"), {}, [None, 1]),
        (table("", "0.9,2,5", "0.8,0,6"), {"person_class": "0"}, [None, 1]),
        (table("", "1,-4.1,7.3,0", "1,5.5,7.1,0"), {}, [0, 1]),
    ],
)
def test_only_people_are_tracks(tmp_path, content, reading, people):
    assert named(tracks(tmp_path, content, **reading)) == people * 2


@pytest.mark.parametrize(
    ("content", "reading", "message"),
    [
        (table("class_id", "0", "2"), {}, "several classes.*--person-class 0"),
        (table("", "0.9,0,5", "0.8,2,6"), {}, "several classes"),
        (table("class_id", "0", "2"), {"person_class": "1"}, "No row .* has the class 1"),
        (table("", "0.9"), {"person_class": "1"}, "no class column"),
        ("frame,id,x,y,w,h\n1,1,2,3,4,5", {}, "corner, or its centre.*--box-format"),
        ("1,1.5,2,3,4,5", {}, "not all whole numbers"),
        ("1,1.1150031900E+19,2,3,4,5", {}, "too large for a float"),
        ("RuntimeError: out of memory", {}, "holds no detections. It begins with 'RuntimeError"),
        ('[\n  {"frame": 1}\n]', {}, "JSON"),
        ("0 0.5 0.25 0.1 0.3 7", {}, "YOLO"),
        (b"RIFF\0\0\0\0AVI ", {}, "not a text file"),
        ("1,1,10,5,20,3,30,1,40,2,1\n2,1,11,7,21,4,30,8,40,9,1", {}, "decimal commas.*--box-format ltwh"),
    ],
)
def test_tracks_that_cannot_be_read_say_why(tmp_path, content, reading, message):
    with pytest.raises(InputError, match=message):
        tracks(tmp_path, content, **reading)


@pytest.mark.parametrize("content", ["", "# nobody came\n", "frame,id,left,top,width,height\n"])
def test_nobody_in_view_is_no_error(tmp_path, content):
    assert len(tracks(tmp_path, content).ids) == 0


@pytest.mark.parametrize("tail", ["1,-1,-1,-1,7", "1,-1,-1,-1,", "1,0,0,0,0,0"])
def test_many_columns_of_whole_numbers(tmp_path, tail):
    assert tracks(tmp_path, table("", tail, tail)).boxes.tolist() == [[10, 20, 40, 60]] * 4


def test_ids_of_any_kind(tmp_path):
    ids = [2**63 + 1, 2**63 + 2, 2**64 - 1, -1, "a-1", "7.0", "", "None"]
    found = tracks(tmp_path, "".join(f"1,{track},10,20,30,40\n" for track in ids))
    assert named(found) == [2**63 + 1, 2**63 + 2, None, None, "a-1", 7, None, None]
    assert named(as_detections([[1, track, 0.5, 2, 3, 4] for track in ids[:5]], as_tracks=True)) == named(found)[:5]
    assert named(tracks(tmp_path, "id,frame,tracker_id,x1,y1,x2,y2\n1,1,9,0,0,5,5\n2,2,9,0,0,5,5")) == [9, 9]


def test_a_pipe_is_read_once_and_its_bytes_pass_through(tmp_path):
    content = table("class,note", "person,Zo\xeb", "car,x").encode("cp1252") + b"\n"
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content]).start()
    found, written = read_detections(tmp_path / "pipe", as_tracks=True), io.BytesIO()
    write_with_ids(found, np.array([5, -1, 5, -1]), written)
    assert written.getvalue() == content.replace(b",0,10,", b",5,10,").replace(b",1,10,", b",-1,10,")


def test_frames_counted_from_0(tmp_path):
    with pytest.warns(ReIDWarning, match="count from 0"):
        found = read(tmp_path, "0,9,2,3,4,5\n7,1,2,3,4,nan\n")
    assert [position for position, _ in found.by_frame()] == [0, 7] and np.isnan(found.scores).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no detections"),
        ("frame,id,x,y,w,h\n", "holds no detections"),
        ("1,2,3,4\n", "line 1 is no detection"),
        ("1,2,3,4,5\n", "line 1 has 5 columns"),
        (CLEAN + "3,-1,10,2", "line 3 has 4 columns, where line 1 has 10"),
        (CLEAN.replace(".", ","), "line 1 has 13.*decimal commas"),
        (SEMICOLONS.replace("1000", "1.000,5"), "line 2: '1.000,5' is not a plain number"),
        (CLEAN.replace("1000", ""), "line 2: '' is not"),
        ("1.5,1,2,3,4,5\n", "'1.5' is no frame number"),
        ("-1,1,2,3,4,5\n", "'-1' is no frame number"),
        ("1,-1,0.1,0.2,0.3,0.4\n", "fractions of the frame"),
        ("frame,id,a,b,c,d\n1,1,2,3,4,5\n", "does not say how its boxes are given.*--box-format"),
        ("Bild;Nr;links;oben;Breite;Höhe\n1;1;2;3;4;5\n", "--box-format"),
        ("frame,x,y,w,h\n0,1,2,3,4,5\n", "has 5 columns, and its rows have 6"),
        ("frame,width,height,x,y,w,h\n1,640,480,2,3,4,5\n", "both 'width' and 'w'"),
        ("2 100 50 160 210 0.9 0\n", "under 2 pixels.*--box-format"),
        ("0 1 Pedestrian 0 0 -2.5 10 20 30 40 1 1 1 1 1 1 1\n", "KITTI"),
        ("x1,y1,x2,y2,score\n10,20,30,40,0.9\n", "names no frame column"),
        ("id,frame,a,b,c,d\n7,1,2,3,4,5\n", "not in MOTChallenge's order"),
    ],
)
def test_what_is_ambiguous_names_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_the_box_format_settles_an_unknown_header(tmp_path):
    (tmp_path / "a").write_text("frame,id,a,b,c,d\n1,1,20,30,40,50\n")
    assert read_detections(tmp_path / "a", TableOptions("xyxy")).boxes.tolist() == [[20, 30, 40, 50]]


def test_known_boxes_come_back_or_are_refused_under_any_header(tmp_path):
    random = np.random.default_rng(0)
    corners, sizes = [100, 50, 160, 210], [100, 50, 60, 160]
    spellings = [
        *((names, corners) for names in ("x1 y1 x2 y2", "x0 y0 x1 y1", "XMin YMin XMax YMax", "left top right bottom")),
        *((names, sizes) for names in ("x y w h", "bb_left bb_top bb_width bb_height", "x1 y1 w h", "u v a c")),
        *((names, corners) for names in ("startX startY endX endY", "x_tl y_tl x_br y_br")),
        *((names, [130, 130, 60, 160]) for names in ("cx cy w h", "x_center y_center width height", "mx my w h")),
    ]
    accepted = 0
    for _ in range(600):
        names, values = spellings[random.integers(len(spellings))]
        columns = [
            (random.choice(["frame", "Frame_Num", "frame_id", "img", "step"]), 2),
            *zip(names.split(), values, strict=True),
        ]
        extras = [("track_id", 7), ("score", 0.9), ("class", "person"), ("img_width", 640), ("timestamp", 3), ("", 0)]
        columns += [extras[index] for index in random.permutation(len(extras))[: random.integers(1, 5)]]
        columns = [columns[index] for index in random.permutation(len(columns))] if random.random() < 0.7 else columns
        separator = random.choice([",", ";", "\t", "|", ", "])
        header, row = (separator.join(map(str, cells)) for cells in zip(*columns, strict=True))
        text = random.choice(["", "My detections\n"]) + header + random.choice(["\n", "\n# camera 2\n", "\n\n"]) + row
        with suppress(InputError):
            found = read(tmp_path, text)
            assert (found.frames.tolist(), found.boxes.tolist()) == ([2], [corners]), text
            accepted += 1
    assert accepted > 200
