"""Makes videos of many visitors from Market-1501's crops, with a perfect track for each visit: a doorway and a crowd.

At the doorway, a fifth of the people come twice, in other pictures. The crops are real and from one camera. The walk
and the backdrop are made up. Market-1501 is for research use, and so is the video.
"""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

VISIT_FRAMES = 20
PAUSE_FRAMES = 10
LANE_HEIGHT = 136


def visits_of(market, people, camera, seed):
    """Return (person, pictures) for each visit, in a random order."""
    pictures = defaultdict(list)
    for path in sorted(Path(market, "bounding_box_test").glob(f"*_c{camera}s*.jpg")):
        if int(path.name.split("_")[0]) > 0:
            pictures[path.name[:4]].append(path)
    visits = []
    for person, own in enumerate([own for own in pictures.values() if len(own) >= 6][:people], 1):
        half = len(own) // 2
        visits += [(person, own[:half]), (person, own[half:])] if person <= people / 5 else [(person, own)]
    return [visits[index] for index in np.random.default_rng(seed).permutation(len(visits))]


def doorway(market, video, people, at_once, camera, seed=0):
    """Write the video, and return the MOTChallenge rows of its tracks and of its people."""
    visits = visits_of(market, people, camera, seed)
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, LANE_HEIGHT * at_once))
    rows = []
    number = 0
    tracks = 0
    while visits:
        group = {}
        for visit in list(visits):
            if len(group) < at_once and visit[0] not in group:
                group[visit[0]] = visit[1]
                visits.remove(visit)
        for step in range(VISIT_FRAMES + PAUSE_FRAMES):
            number += 1
            frame = np.full((LANE_HEIGHT * at_once, 320, 3), 110, np.uint8)
            for lane, (person, own) in enumerate(group.items() if step < VISIT_FRAMES else []):
                left = 4 + 12 * step
                top = 4 + LANE_HEIGHT * lane
                frame[top : top + 128, left : left + 64] = cv2.imread(str(own[step * len(own) // VISIT_FRAMES]))
                rows.append([number, tracks + lane + 1, left, top, 64, 128, person])
            writer.write(frame)
        tracks += len(group)
    writer.release()
    rows = np.array(rows, float)
    return rows[:, :6], rows[:, [0, 6, 2, 3, 4, 5]]


def crowd(market, video, people=90, camera=3, seed=0, frames=200):
    """Write a video of small people who hide each other, about 45 at a time, and return its MOTChallenge rows."""
    random = np.random.default_rng(seed)
    size = np.array([320, 150])
    walkers = []
    for person, paths in dict(visits_of(market, people, camera, seed)).items():
        ends = random.uniform((0, 0), size - (20, 48), (2, 2))
        pictures = [cv2.resize(cv2.imread(str(path)), (20, 48), interpolation=cv2.INTER_AREA) for path in paths]
        walkers.append((person, int(random.integers(-100, frames - 20)), np.linspace(*ends, 140).astype(int), pictures))
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 10, size.tolist())
    rows = []
    for number in range(frames):
        frame = np.full((*size[::-1], 3), 110, np.uint8)
        present = [
            (*way[step][::-1], person, pictures[step * len(pictures) // len(way)])
            for person, first, way, pictures in walkers
            if 0 <= (step := number - first) < len(way)
        ]
        for top, left, person, picture in sorted(present, key=lambda one: one[:3]):
            frame[top : top + 48, left + 3 : left + 17] = picture[:, 3:17]
            rows.append([number + 1, person, left, top, 20, 48])
        writer.write(frame)
    writer.release()
    return np.array(rows, float)
