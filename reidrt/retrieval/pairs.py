"""Pairs of boxes that show the same person, and different people, found from their positions alone."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.images import MAX_COMPARED, continuations, overlaps
from reidrt.tables import Detections

# Neighbouring frames look more alike than what a tracker must bridge after an occlusion. 30 is its usual memory.
SHORTEST_GAP = 15
LONGEST_GAP = 30
_STRIDE = 5  # Frames this close add little, and would each have to be embedded.
_MAX_BOXES = 4000
_WINDOW = 100


@dataclass(frozen=True)
class Pairs:
    """(N, 2) rows of the detections. `people` is the number of chains behind the `same` pairs.

    `chains` gives each row the first row of its chain.
    """

    same: Array
    different: Array
    people: int
    chains: Array


def find_pairs(detections: Detections) -> Pairs:
    """Pair boxes along chains of overlap as one person, and within a frame as different people."""
    boxes = np.nan_to_num(detections.boxes, nan=0, posinf=0, neginf=0).clip(-1e9, 1e9)
    frames = dict(detections.by_frame())
    if (most := max(map(len, frames.values()))) > MAX_COMPARED:
        raise InputError(f"A frame has {most:,} boxes, above the limit of {MAX_COMPARED:,}. Filter them by score.")
    step = int(np.gcd.reduce(np.diff(list(frames)))) or 1  # The detector may have run on every n-th frame.
    chains = _chains(frames, boxes, step)
    sampled = _sampled(frames, step)
    different = [np.empty((0, 2), int)]
    members = defaultdict(list)
    for position in sampled:
        rows = frames[position]
        # Boxes that overlap may be one person detected twice.
        different.append(rows[np.argwhere(np.triu(overlaps(boxes[rows], boxes[rows]) < 0.1, 1))])
        for row in rows.tolist():
            members[chains[row]].append((position, row))
    same = [
        (row, later_row)
        for chain in members.values()
        for number, (position, row) in enumerate(chain)
        for later, later_row in chain[number + 1 : number + 1 + LONGEST_GAP]
        if SHORTEST_GAP <= later - position <= LONGEST_GAP
    ]
    people = len({chains[row] for row, _ in same})
    return Pairs(np.array(same, int).reshape(-1, 2), np.concatenate(different), people, chains)


def _chains(frames: dict[int, Array], boxes: Array, step: int) -> Array:
    """Chain boxes from frame to frame, and give each row the first row of its chain."""
    chains = np.arange(len(boxes))
    for position, rows in frames.items():
        if (before := frames.get(position - step)) is not None:
            old, new = continuations(boxes[before], boxes[rows])
            chains[rows[new]] = chains[before[old]]
    return chains


def _sampled(frames: dict[int, Array], step: int) -> list[int]:
    """Pick every few frames, and in long footage only from windows that are spread over all of it."""
    total = sum(map(len, frames.values()))
    first = min(frames)
    stride = step * (max(1, _STRIDE // step) if total > _MAX_BOXES / 2 else 1)
    every = -(-total * step // (stride * _MAX_BOXES))
    return [frame for frame in frames if (frame - first) % stride == 0 and (frame - first) // _WINDOW % every == 0]
