"""Two cameras share one model and one gallery, so a person has the same id on both.

    python examples/two_cameras.py MODEL A.mp4 A_det.txt B.mp4 B_det.txt [--threshold 0.35] [--gallery people.npz]

It prints the ids that both cameras saw. With --gallery, ids also last from one run to the next.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import footage

import reidrt

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model")
parser.add_argument("files", nargs=4, help="a video and its MOTChallenge detections, twice")
parser.add_argument("--threshold", type=float, default=0.35, help="from `reidrt calibrate`")
parser.add_argument("--gallery", type=Path)
options = parser.parse_args()

model = reidrt.ReIDModel(options.model)
if options.gallery and options.gallery.exists():
    gallery = reidrt.Gallery.load(options.gallery, model)
else:
    gallery = reidrt.Gallery(model, max_size=10_000)


def watch(camera, video, detection_file):
    seen = set()
    for _, frame, boxes in footage.frames(video, detection_file):
        rows, valid = model.embed_boxes(frame, boxes, on_invalid="ignore", return_valid=True)
        seen.update(gallery.identify(rows, threshold=options.threshold, valid=valid, camera=camera, views=8))
    return seen - {None}


with ThreadPoolExecutor(2) as pool:
    first, second = pool.map(watch, "AB", options.files[::2], options.files[1::2])
print(f"Camera A saw {len(first)} ids and camera B {len(second)}. Both saw: {sorted(first & second)}")
if options.gallery:
    gallery.save(options.gallery)
