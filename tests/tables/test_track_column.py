"""Tables whose `id` is the key of each row."""

import io

import pytest

from reidrt import InputError
from reidrt.tables.detections import TableOptions, read_detections, write_with_ids

PEOPLE = [0, 1, 2] * 6
BOXES = [f"{100 * person + row // 3},10,20,60" for row, person in enumerate(PEOPLE)]


def read(tmp_path, columns, track_column=None):
    rows = zip(*columns.values(), BOXES, strict=True)
    lines = [f"{key},{key // 3 + 1},{','.join(map(str, cells))}" for key, cells in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join([f"id,frame,{','.join([*columns, 'left'])},top,width,height", *lines]))
    return read_detections(tmp_path / "t.csv", TableOptions(track_column=track_column), as_tracks=True)


@pytest.mark.parametrize("tracks", [PEOPLE, [f"visitor {person}" for person in PEOPLE]])
def test_the_values_settle_it_and_that_column_gets_the_people(tmp_path, tracks):
    by_score = [(person + row // 3) % 3 for row, person in enumerate(PEOPLE)]
    found = read(tmp_path, {"camera": [4] * 18, "rank": by_score, "sort_number": tracks, "speed": [0.5] * 18})
    assert found.ids.tolist() == PEOPLE
    write_with_ids(found, found.ids + 7, written := io.BytesIO())
    assert written.getvalue().decode().splitlines()[2] == "1,1,4,1,8,0.5,100,10,20,60"


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"sort": PEOPLE, "lane": PEOPLE}, "any of sort, lane"),
        ({"camera": [4] * 18}, "No other column"),
        ({}, "No other"),
    ],
)
def test_where_they_do_not_the_option_is_named(tmp_path, columns, complaint):
    with pytest.raises(InputError, match=f"never repeat.*{complaint}.*--track-column"):
        read(tmp_path, columns)


def test_the_option_settles_it(tmp_path):
    columns = {"Sort No": PEOPLE, "lane": PEOPLE}
    assert read(tmp_path, columns, "Sort No").track_column == 2
    assert read(tmp_path, columns, "id").ids.tolist() == list(range(18))
    with pytest.raises(InputError, match="no one column called 'track', only id, frame, sortno"):
        read(tmp_path, columns, "track")
