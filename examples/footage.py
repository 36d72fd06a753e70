"""What the tracker examples share: their arguments, and frames with detections."""

import argparse
from itertools import count

import cv2
import numpy as np


def parser(description):
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("model")
    made.add_argument("video")
    made.add_argument("detections", help="MOTChallenge rows: frame, id, left, top, width, height, score")
    return made


def frames(video, detection_file):
    """Each frame's number, its BGR pixels, and (N, 6) rows of corners, score and class."""
    capture, rows = cv2.VideoCapture(video), np.loadtxt(detection_file, delimiter=",", ndmin=2, dtype=np.float32)
    if not capture.isOpened():
        raise SystemExit(f"Cannot open {video}")
    for number in count(1):
        found, frame = capture.read()
        if not found:
            return
        left, top, width, height, score = rows[rows[:, 0] == number, 2:7].T
        yield number, frame, np.column_stack([left, top, left + width, top + height, score, np.zeros_like(score)])
