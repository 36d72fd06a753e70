"""Who is in view, live, on one camera or several. It needs the `video` extra.

    python examples/live.py 0                                   the first webcam
    python examples/live.py rtsp://door/main rtsp://till/main   two streams
    python examples/live.py hall.mp4 --gallery people.npz       a file, with ids that last from run to run

It prints a line whenever someone arrives or leaves, and opens a stream again if it drops. Ctrl-C stops it.
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import cv2

import reidrt
from reidrt.video import Tracker

RATE = 10  # The frames per second to look at.
ABSENT_SECONDS = 2
RETRY_SECONDS = 1

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("sources", nargs="+", help="a webcam's number, a stream's address or a file, for each camera")
parser.add_argument("--model", default="omz_0288")
parser.add_argument("--detector")
parser.add_argument("--gallery", type=Path)
options = parser.parse_args()

model = reidrt.ReIDModel(options.model)
detector = reidrt.open_detector(options.detector)
is_resuming = options.gallery and options.gallery.exists()
linker = reidrt.Linker.load(options.gallery, model) if is_resuming else reidrt.Linker(model)
stop = threading.Event()


def frames(camera, source):
    """Yield up to RATE frames per second with their times. Of a live source, those that wait meanwhile are dropped."""
    address = int(source) if source.isdigit() else source
    capture = cv2.VideoCapture(address)
    if not capture.isOpened():
        raise SystemExit(f"Cannot open camera {camera}.")  # Its address may hold a password.
    is_file = Path(source).is_file()
    due = 0.0
    while not stop.is_set():
        if capture.grab():
            now = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if is_file else time.time()
            if now >= due:
                yield now, capture.retrieve()[1]
                due = now + 0.9 / RATE if is_file else max(now + 0.9 / RATE, time.time() + 0.2 / RATE)
        elif is_file:
            return
        else:
            print(f"Camera {camera} has dropped. Trying again.", file=sys.stderr, flush=True)
            while not (stop.wait(RETRY_SECONDS) or capture.open(address)):
                pass


def watch(camera, source):
    tracker = Tracker(detector.sure_score)
    last_seen = {}
    for now, frame in frames(camera, source):
        found = detector(frame)  # Rows of left, top, right, bottom and score.
        ids = linker.update(frame, found, tracker.update(found, now), camera=camera, time=now)
        # An id that was given earlier may since have been merged into another.
        last_seen = dict(zip(linker.resolve(list(last_seen)).tolist(), last_seen.values(), strict=True))
        for person in ids[ids > 0].tolist():
            if person not in last_seen:
                print(f"Camera {camera}: {person} arrives", flush=True)
            last_seen[person] = now
        for person in [person for person, seen in last_seen.items() if now - seen > ABSENT_SECONDS]:
            print(f"Camera {camera}: {person} leaves", flush=True)
            del last_seen[person]


try:
    with ThreadPoolExecutor(len(options.sources)) as pool:
        try:
            for ended in as_completed([pool.submit(watch, *camera) for camera in enumerate(options.sources, 1)]):
                ended.result()
        except KeyboardInterrupt:
            pass
        finally:
            stop.set()
finally:
    print(f"{len(linker.people)} people so far.")
    if options.gallery:
        linker.save(options.gallery)
