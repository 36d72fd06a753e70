"""Finding the person of a photo among the people of the footage."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.detection import Detector
from reidrt.errors import InputError
from reidrt.identity.known import absence_evidence, evidence_for, known_from
from reidrt.identity.linking import Clusters
from reidrt.identity.people import Person
from reidrt.images import as_crop
from reidrt.model import ReIDModel

# A picture that is this many times as tall as it is wide may be cut to one person already. It is, if the detector's
# largest person fills most of its height. A small picture is one too if all that it finds lie in the background.
_CROP_ASPECT = 1.7
_FILLING_SHARE = 0.7
_BACKGROUND_SHARE = 0.4
_MAX_CROP_HEIGHT = 600
_MIN_LEAD = 1.5  # Of the largest person's area over the next one's.
_MIN_MATCH_EVIDENCE = 3.0


class Photo(NamedTuple):
    """A photo's name, the BGR pixels of its person, and their embedding."""

    name: str
    crop: Pixels
    embedding: Array


class Candidate(NamedTuple):
    """`evidence` is the log-likelihood ratio of "the photo's person" to "someone else". Above 0 they look alike."""

    person: Person
    evidence: float


@dataclass(frozen=True)
class Search:
    """What one photo found.

    Attributes:
        crop: The part of the photo that was searched for, in BGR.
        candidates: Everyone, the likeliest first.
        match: The first of them, if they match better than all others and the person's absence together. Else None.
    """

    photo: str
    crop: Pixels = field(repr=False)
    candidates: tuple[Candidate, ...] = field(repr=False)
    match: Person | None


def read_photo(source: Any, number: int, detector: Detector, model: ReIDModel) -> Photo:
    """Cut a photo to its person, and embed them. Refuse one with nobody in it, or with several people alike in size."""
    name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else f"photo {number}"
    pixels, color = as_crop(source, "bgr", name)
    pixels = np.ascontiguousarray(pixels if color == "bgr" else pixels[:, :, ::-1])
    crop = _person_in(pixels, name, detector)
    return Photo(name, crop, model.embed([crop])[0])


def search(photo: Photo, people: Sequence[Person], clusters: Clusters, strictness: float) -> Search:
    if not people:
        return Search(photo.name, photo.crop, (), None)
    wanted = [known_from([photo.embedding])]
    (evidence,) = evidence_for(wanted, clusters.pooled, clusters.tracklets, clusters.figure_distance)
    order = np.argsort(-evidence, kind="stable")
    absence = absence_evidence(len(people), strictness, at_least=_MIN_MATCH_EVIDENCE)
    is_match = evidence[order[0]] > np.logaddexp.reduce([*evidence[order[1:]], absence])
    candidates = tuple(Candidate(people[index], float(evidence[index])) for index in order)
    return Search(photo.name, photo.crop, candidates, candidates[0].person if is_match else None)


def _person_in(pixels: Pixels, name: str, detector: Detector) -> Pixels:
    height, width = pixels.shape[:2]
    margin = max(height - width, 0) // 2  # Detectors expect a frame that is at least square.
    found = detector(np.pad(pixels, [(0, 0), (margin, margin), (0, 0)], constant_values=128))
    boxes = found[found[:, 4] >= detector.sure_score, :4] - [margin, 0, margin, 0]
    boxes = boxes.clip(0, [width, height, width, height]).round().astype(int)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    order = [index for index in np.argsort(-areas) if areas[index]]
    share = (boxes[order[0], 3] - boxes[order[0], 1]) / height if order else 0
    is_crop = share >= _FILLING_SHARE or (share < _BACKGROUND_SHARE and height <= _MAX_CROP_HEIGHT)
    if height >= _CROP_ASPECT * width and is_crop:
        return pixels
    if not order:
        raise InputError(f"The detector finds nobody in {name}. Cut the photo to the person, from head to foot.")
    if len(order) > 1 and areas[order[0]] < _MIN_LEAD * areas[order[1]]:
        raise InputError(f"{name} shows {len(order)} people. Cut the photo to the one to find, from head to foot.")
    left, top, right, bottom = boxes[order[0]]
    return pixels[top:bottom, left:right]
