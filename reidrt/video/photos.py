"""Photos of people to find, to name or to leave out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import InputError
from reidrt.identity import Known, KnownSource, Person, names_by, read_known
from reidrt.images import as_crop
from reidrt.model import ReIDModel

# A picture that is this many times as tall as it is wide may be cut to one person already. It is, if the detector's
# largest person fills most of its height. A small picture is one too if all that it finds lie in the background.
_CROP_ASPECT = 1.7
_FILLING_SHARE = 0.7
_BACKGROUND_SHARE = 0.4
_MAX_CROP_HEIGHT = 600
_MIN_LEAD = 1.5  # Of the largest person's area over the next one's.
_INSIDE_SHARE = 0.8  # A box that lies so far inside the largest is a part of that person.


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


@dataclass
class Photos:
    """Some people's photos, each cut to its person. `pictures` has one of each name."""

    known: Known
    pictures: dict[str, Pixels]


class PhotoReader(NamedTuple):
    """`detect` gives the corners of the people in a picture."""

    model: ReIDModel
    detect: Callable[[Pixels], Array]

    def read(self, source: KnownSource | None, *, must_show_someone: bool = False) -> Photos:
        """Embed people by name. Unless it must show someone, a photo in which nobody is found is taken as a crop."""
        pictures: dict[str, Pixels] = {}

        def cut(name: str, photo: Any) -> Pixels:
            title = _title_of(photo, name)
            pixels, color = as_crop(photo, "bgr", title)
            pixels = np.ascontiguousarray(pixels if color == "bgr" else pixels[:, :, ::-1])
            crop = self._person_in(pixels, title)
            if crop is None and (must_show_someone or pixels.shape[0] < pixels.shape[1]):
                raise InputError(f"The detector finds nobody in {title}. Cut the photo to the person, head to foot.")
            pictures.setdefault(name, pixels if crop is None else crop.copy())
            return pixels if crop is None else crop

        return Photos(read_known(self.model, source, cut), pictures)

    def read_each(self, find: Any) -> list[Photos]:
        """Read the photos to look for, each by itself."""
        given = find if isinstance(find, (list, tuple)) else [] if find is None else [find]
        names = (_title_of(one, f"photo {n}") for n, one in enumerate(given, 1))
        return [self.read({name: [one]}, must_show_someone=True) for name, one in zip(names, given, strict=True)]

    def _person_in(self, pixels: Pixels, title: str) -> Pixels | None:
        """Cut a photo to its largest person. Refuse one with several people alike in size."""
        height, width = pixels.shape[:2]
        margin = max(height * 4 // 3 - width, 0) // 2  # Detectors expect a frame that is wider than it is tall.
        boxes = self.detect(np.pad(pixels, [(0, 0), (margin, margin), (0, 0)], constant_values=128))
        boxes = (boxes - [margin, 0, margin, 0]).clip(0, [width, height, width, height]).round().astype(int)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        largest = boxes[areas.argmax()] if areas.any() else np.zeros(4, int)
        left, top, right, bottom = largest
        share = (bottom - top) / height
        is_background = share < _BACKGROUND_SHARE and height <= _MAX_CROP_HEIGHT
        if height >= _CROP_ASPECT * width and (share >= _FILLING_SHARE or is_background):
            return pixels
        if not share:
            return None
        shared = (np.minimum(boxes[:, 2:], largest[2:]) - np.maximum(boxes[:, :2], largest[:2])).clip(0).prod(axis=1)
        others = areas[shared < _INSIDE_SHARE * areas]
        if _MIN_LEAD * others.max(initial=0) > areas.max():
            raise InputError(f"{title} shows {len(others) + 1} people. Cut the photo to one, from head to foot.")
        return pixels[top:bottom, left:right]


def search_of(photo: Photos, people: Sequence[Person], evidence: Array, strictness: float) -> Search:
    """Describe what a photo found, from its one row of evidence for the people."""
    ((name, crop),) = photo.pictures.items()
    candidates = tuple(Candidate(people[n], float(evidence[0, n])) for n in np.argsort(-evidence[0], kind="stable"))
    is_match = name in names_by(evidence, photo.known, strictness)
    return Search(name, crop, candidates, candidates[0].person if is_match else None)


def _title_of(photo: Any, default: str) -> str:
    return os.fspath(photo) if isinstance(photo, (str, os.PathLike)) else default
