"""Two cameras share one Linker, so that a person may keep their id from one to the other.

    python examples/two_cameras.py MODEL A.mp4 A_tracks.txt B.mp4 B_tracks.txt [--gallery people.npz]

The tracks stand in for a live tracker. It prints the ids that both cameras saw. With --gallery, ids also last from
one run to the next.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import footage
import numpy as np

import reidrt

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model")
parser.add_argument("files", nargs=4, help="a video and a tracker's MOTChallenge results, twice")
parser.add_argument("--gallery", type=Path)
options = parser.parse_args()

model = reidrt.ReIDModel(options.model)
is_resuming = options.gallery and options.gallery.exists()
linker = reidrt.Linker.load(options.gallery, model) if is_resuming else reidrt.Linker(model)


def watch(camera, video, tracks_file):
    """Return the ids that the camera's boxes were given."""
    given = set()
    rows = np.loadtxt(tracks_file, delimiter=",", ndmin=2)
    for number, frame, boxes in footage.frames(video, tracks_file):
        track_ids = rows[rows[:, 0] == number, 1]
        given.update(linker.update(frame, boxes, track_ids, camera=camera).tolist())
    return list(given)


with ThreadPoolExecutor(2) as pool:
    given = list(pool.map(watch, "AB", options.files[::2], options.files[1::2]))
first, second = (set(linker.resolve(ids).tolist()) for ids in given)
print(f"Camera A saw {len(first)} ids and camera B {len(second)}. Both saw: {sorted(first & second)}")
if options.gallery:
    linker.save(options.gallery)
