"""Joining the people of several cameras. Nothing is assumed about where the cameras are, or when they ran."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.tracking.joining import Looks, Rules, directions, join, stranger_distance
from reidrt.tracking.settings import Settings

_MIN_PEOPLE_FOR_A_MEAN = 10


class Camera(NamedTuple):
    """The people that one camera saw, and the (N, 2) pairs of them that it saw at once."""

    looks: Looks
    together: Array


def join_cameras(cameras: Sequence[Camera], fallback: float, settings: Settings) -> list[Array]:
    """Give each camera's people numbers that hold across all cameras.

    `fallback` is the distance of strangers where the cameras do not show it.
    """
    sizes = [len(camera.looks.counts) for camera in cameras]
    if np.count_nonzero(sizes) < 2:
        return [np.arange(size) for size in sizes]
    starts = np.cumsum([0, *sizes[:-1]])
    seen = [camera.looks.counts > 0 for camera in cameras]
    means = [directions(camera.looks.sums) for camera in cameras]
    is_centred = all(mask.sum() >= _MIN_PEOPLE_FOR_A_MEAN for mask in seen if len(mask))
    if is_centred:  # What all of a camera's people share is its light and its backdrop.
        means = [
            directions(rows - rows[mask].mean(axis=0)) if len(rows) else rows
            for rows, mask in zip(means, seen, strict=True)
        ]
    counts = np.concatenate(seen).astype(float)
    looks = Looks(np.concatenate(means) * counts[:, None].astype(np.float32), counts)
    together = np.concatenate([camera.together + start for camera, start in zip(cameras, starts, strict=True)])
    owners = np.repeat(np.arange(len(cameras)), sizes)
    if is_centred:
        threshold = settings.centred_threshold
    else:
        threshold = settings.camera_threshold * (stranger_distance(looks, together, settings) or fallback)
    # People are taken in the order of their turns, which keeps those of one time together in very long footage.
    turns = np.concatenate([np.arange(size) / max(size, 1) for size in sizes])
    rules = Rules(turns, turns, together, np.empty((0, 2), int), np.empty(0), 1, threshold)
    return np.split(join(looks, rules._replace(cameras=owners)), starts[1:])
