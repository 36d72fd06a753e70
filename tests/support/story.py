"""Drawn footage in which it is known who is who. A row is frame, track, left, top, width, height and the person."""

import cv2
import numpy as np

from tests.support import media, tiny

PEOPLE = [cv2.resize(crop, (20, 40)) for crop in tiny.crops(60, seed=3)]


def scene(placed):
    """`placed` is (person, left, top) for each one in view."""
    frame = np.full((160, 200, 3), 128, np.uint8)
    for person, left, top in placed:
        frame[top : top + 40, left : left + 20] = PEOPLE[person]
    return frame


def story():
    """Persons 0 and 1 cross, where their tracks swap. Person 2 returns under a new id. Person 3 stands by."""
    rows = []
    for frame in range(1, 81):
        swapped = int(frame > 40)
        rows += [(frame, swapped, 2 * frame, 0, 20, 40, 0), (frame, 1 - swapped, 162 - 2 * frame, 6, 20, 40, 1)]
        rows += [(frame, 9, 170, 110, 20, 40, 3)]
        if not 20 < frame <= 60:
            rows += [(frame, 2 + (frame > 60), 10 + frame, 60, 20, 40, 2)]
    return np.array(rows)


def doorway(visitors, length=30, pause=10):
    """People pass one at a time, with a track for each visit."""
    return np.array(
        [
            (1 + visit * (length + pause) + step, visit, 5 * step, 60, 20, 40, person)
            for visit, person in enumerate(visitors)
            for step in range(length)
        ]
    )


def standing(people, frames):
    return np.array([(f, n, n % 6 * 30, n // 6 * 50, 20, 40, p) for f in frames for n, p in enumerate(people)])


def frames_of(rows):
    return [scene(rows[rows[:, 0] == number][:, [6, 2, 3]]) for number in range(1, rows[:, 0].max() + 1)]


def footage(folder, rows):
    for number, frame in enumerate(frames_of(rows), 1):
        media.image_file(folder / f"{number}.png", frame)
    return folder


def live(linker, rows, camera=None, time=lambda number: None, track=int):
    """Feed a Linker the rows, which are in the order of their frames, and return the ids that it gave."""
    ids = []
    for number, frame in enumerate(frames_of(rows), 1):
        here = rows[rows[:, 0] == number]
        boxes = np.c_[here[:, 2:4], here[:, 2:4] + here[:, 4:6]]
        ids.append(linker.update(frame, boxes, list(map(track, here[:, 1])), camera=camera, time=time(number)))
        assert len(set(ids[-1])) == len(here)
    return np.concatenate(ids)


def share_right(ids, truth):
    """The share of rows whose id is the commonest of their person, provided that those ids differ."""
    commonest = {person: np.bincount(ids[truth == person]).argmax() for person in set(truth)}
    assert len(set(commonest.values())) == len(commonest)
    return np.mean([commonest[person] == found for person, found in zip(truth, ids, strict=True)])
