"""Measures that tell when the number of people is not a count."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.identity import Clusters, Cut, Tracklet
from reidrt.video.counting import MIN_ACTIVITY
from reidrt.video.observations import MOVEMENT_GRID
from reidrt.video.result import CameraResult
from reidrt.video.scene import View
from reidrt.video.timeline import Timeline

NOT_A_COUNT = "The number of people is not a count"

# Each limit is a share, and lies between what ordinary footage gives and what fails. benchmarks/people.py shows both.
LIMITS = {"unexplained": 0.7, "discarded": 0.5, "unfollowed": 0.3, "twins": 0.42}
_MIN_MOVING_SECONDS = 3.0
_MIN_BOXES = 30
_MIN_GREY_SECONDS = 1.0
_TWIN_EVIDENCE = 3.0

_EXPLANATIONS = {
    "unexplained": (
        "{:.0%} of the movement has no box on it. People may be seen from straight above, very small, mostly hidden "
        "or sideways. Try a lower --min-score, or another --detector. If it is traffic or a screen, ignore that part "
        "with --scene."
    ),
    "discarded": (
        "{:.0%} of the moving boxes were too brief or too unsure to count. People may pass too fast, as in a "
        "time-lapse, or the detector may not know this view. Try --frame-rate, or a lower --min-score or --min-seconds."
    ),
    "unfollowed": (
        "{:.0%} of the boxes cannot be followed from one frame to the next, so people may be listed twice or lost. "
        "The frame rate may be too low, frames may be repeated, or it is a time-lapse. Record at least five frames per "
        "second."
    ),
    "twins": (
        "{:.0%} of the time, someone is in view together with another who looks the same. It may be a split screen of "
        "several cameras, a mirror, or uniforms. Give each camera's own video, or ignore a part with --scene."
    ),
}


def measures_of(
    camera: CameraResult, is_left_out: Mask, view: View, clusters: Clusters, people: Sequence[list[Tracklet]]
) -> dict[str, float]:
    """Measure a camera's run. `is_left_out` is per box, and `people` has the tracklets of each id, from 1 on."""
    timeline = camera.timeline
    return {
        "unexplained": _unexplained(timeline, view),
        "discarded": _discarded(timeline, is_left_out),
        "unfollowed": _unfollowed(timeline),
        "twins": _twins(camera.counted, clusters, people),
    }


def doubts_of(measures: dict[str, dict[str, float]], people: Sequence[list[Tracklet]]) -> Iterator[str]:
    """Yield a sentence for each camera's measure that is over its limit, and one if colour meets grey."""
    for camera, own in measures.items():
        for name, value in own.items():
            if value > LIMITS[name]:
                yield f"{NOT_A_COUNT}. On {camera}, {_EXPLANATIONS[name].format(value)}"
    seconds = np.zeros((len(people), 2))
    for sums, group in zip(seconds, people, strict=True):
        np.add.at(sums, [int(tracklet.is_grey) for tracklet in group], [tracklet.visible_seconds for tracklet in group])
    in_colour, in_grey = (seconds >= _MIN_GREY_SECONDS).T
    if (in_grey & ~in_colour).any() and (in_colour & ~in_grey).any():
        yield (
            f"{NOT_A_COUNT}. Some were seen only in colour and some only in grey, as by a camera in night mode. "
            "Whoever came in both may be listed twice. Count the day and the night apart."
        )


def _unexplained(timeline: Timeline, view: View) -> float:
    centres = (np.indices((MOVEMENT_GRID, MOVEMENT_GRID))[::-1].reshape(2, -1).T + 0.5) / MOVEMENT_GRID
    moving, unexplained = timeline.movement.reshape(2, -1)[:, ~view.ignores(centres)].sum(axis=1)
    return float(unexplained / max(moving, _MIN_MOVING_SECONDS))


def _discarded(timeline: Timeline, is_left_out: Mask) -> float:
    """Return the share of the moving boxes that are left out. A chair that is boxed as others walk by is none."""
    is_still = timeline.boxes["activity"] < MIN_ACTIVITY
    is_moving = np.isin(timeline.boxes["position"], timeline.changes) & ~is_still
    return float((is_moving & is_left_out).sum() / max(is_moving.sum(), _MIN_BOXES))


def _unfollowed(timeline: Timeline) -> float:
    """Return the share of the boxes, in frames where something moved, that begin a track."""
    boxes = timeline.boxes[np.isin(timeline.boxes["position"], timeline.changes)]
    cuts = timeline.tracklets["cut_before"][np.unique(boxes["tracklet"])]
    return float((cuts == Cut.TRACK.value).sum() / max(len(boxes), _MIN_BOXES))


def _twins(rows: Array, clusters: Clusters, people: Sequence[list[Tracklet]]) -> float:
    """Return the share of the rows whose person has a double in the same frame."""
    frames = np.unique(rows[:: len(rows) // 2000 + 1, 0])
    ids = [rows[slice(*np.searchsorted(rows[:, 0], [frame, frame + 1])), 1].astype(int).tolist() for frame in frames]
    pairs = sorted({pair for own in ids for pair in itertools.combinations(own, 2)})
    if not pairs:
        return 0.0
    evidence = clusters.likeness(people, np.array(pairs) - 1)
    twins = {pair for pair, value in zip(pairs, evidence, strict=True) if value > _TWIN_EVIDENCE}
    doubled = sum(len({one for pair in itertools.combinations(own, 2) if pair in twins for one in pair}) for own in ids)
    return doubled / sum(map(len, ids))
