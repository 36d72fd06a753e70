"""The Linker: one id a person, live, beside any tracker."""

from __future__ import annotations

import os
import threading
import time as wall_clock
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, as_numbers
from reidrt.errors import InputError
from reidrt.images import BoxOptions, Scene
from reidrt.loading import positive
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery
from reidrt.retrieval.gallery.tags import as_label, as_number
from reidrt.tracking.joining import directions, figures_distance
from reidrt.tracking.pieces import crowding, finite, motion_bonus, places, separation
from reidrt.tracking.roster import Roster
from reidrt.tracking.settings import DEFAULTS

_EMBEDDED_SHARE = 0.32
_MAX_SAVED_CROPS = 60  # The credit that quiet frames can build up, and that the first frames start with.
_CROPS_A_PIECE = 6
_STRANGER_DISTANCES = 2000
_MIN_STRANGER_DISTANCES = 20


@dataclass
class _Track:
    """A track, and the piece of it that is not yet part of any person's look."""

    place: Array
    seen: int
    total: Array
    velocity: Array = field(default_factory=lambda: np.zeros(3))
    is_crowded: bool = False
    crops: int = 0
    embedded: int = -(10**9)
    person: int = 0
    bonuses: dict[int, float] = field(default_factory=dict)
    """What motion and the tracker said for each person, when the piece began."""
    others: set[int] = field(default_factory=set)
    """People who left the view during this piece. They were seen beside it, so it is none of them."""


@dataclass
class _Camera:
    lock: threading.Lock = field(default_factory=threading.Lock)
    frame: int = 0
    credit: float = _MAX_SAVED_CROPS / 4
    tracks: dict[int, _Track] = field(default_factory=dict)


class Linker:
    """Turns a tracker's ids into people's, frame by frame. Any number of camera threads may share one.

    >>> linker = Linker(model)
    >>> ids = linker.update(frame, boxes, track_ids)

    It uses no later frames, so a track's id can change while its first few crops come in.

    Args:
        gallery: People to know from the start, with whole numbers as their labels, as `gallery` gives them.
        max_people: The most people to remember. Those who were seen longest ago are forgotten first.
        box_format, color: As for `embed_boxes`.

    Attributes:
        boxes, embedded: How many boxes it has been given, and on how many the network ran.
    """

    def __init__(
        self,
        model: ReIDModel,
        gallery: Gallery | None = None,
        *,
        max_people: int = 1000,
        box_format: str = "xyxy",
        color: str = "bgr",
    ) -> None:
        if not isinstance(model, ReIDModel):
            raise InputError(f"A Linker needs a ReIDModel, got {type(model).__name__}.")
        self.boxes = 0
        self.embedded = 0
        self._model = model
        self._options = BoxOptions(box_format, color, "ignore")
        self._settings = DEFAULTS
        self._roster = Roster(model.embedding_dim, positive("max_people", max_people))
        if gallery is not None:
            self._roster.take_from(gallery, model)
        self._cameras: dict[Any, _Camera] = {}
        self._strangers: deque[float] = deque(maxlen=_STRANGER_DISTANCES)
        self._unit = figures_distance(model)
        self._lock = threading.RLock()

    @property
    def gallery(self) -> Gallery:
        """Everyone so far as a new Gallery, with a row a person and their ids as labels."""
        with self._lock:
            pending = [track for camera in self._cameras.values() for track in camera.tracks.values()]
            return self._roster.as_gallery(self._model, [(track.person, track.total) for track in pending])

    def save(self, path: str | os.PathLike[str]) -> None:
        self.gallery.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: ReIDModel, **options: Any) -> Linker:
        """Go on with the people of a saved gallery."""
        return cls(model, Gallery.load(path, model), **options)

    def update(
        self, frame: ArrayLike, boxes: ArrayLike, track_ids: ArrayLike, camera: Any = None, time: float | None = None
    ) -> Array:
        """Return a person's id, from 1, for each box: never one twice, and -1 where the track's id is negative.

        Call it for each frame of a camera in order, also for those with nobody in them.

        Args:
            camera: Text or a whole number. Each camera has track ids of its own.
            time: In seconds, to keep in the gallery. By default the wall clock's.
        """
        scene = Scene(frame, boxes, self._options, tall=self._model.loaded.is_tall)
        ids = _checked_ids(track_ids, len(scene.valid))
        name = None if camera is None else as_label("A camera", camera)
        now = wall_clock.time() if time is None else as_number("time", time)
        rows = np.flatnonzero(ids >= 0)
        corners = finite(scene.corners.astype(float))
        is_crowded = crowding(corners) > self._settings.overlap
        with self._lock:
            view = self._cameras.setdefault(name, _Camera())
        with view.lock:
            with self._lock:
                tracks = self._follow(view, ids[rows].tolist(), places(corners[rows]), is_crowded[rows].tolist())
            picks = np.zeros(len(ids), bool)
            picks[rows[_due(view, tracks, scene.valid[rows].tolist())]] = True
            (embeddings,) = self._model.loaded.embed_scenes([scene], True, [picks])  # Other cameras go on meanwhile.
            with self._lock:
                for row, track in zip(rows, tracks, strict=True):
                    if picks[row]:
                        track.total += embeddings[row]
                        track.crops += 1
                        track.embedded = view.frame
                if picks.any():
                    self._learn_unit(tracks)
                self._assign(tracks, name, now)
                self.boxes += len(ids)
                self.embedded += int(picks.sum())
                people = np.full(len(ids), -1, np.int64)
                people[rows] = [track.person for track in tracks]
        return people

    def _follow(self, view: _Camera, ids: list[int], where: Array, is_crowded: list[bool]) -> list[_Track]:
        """Move each track on. Where it may have jumped, close its piece and begin another."""
        settings = self._settings
        view.frame += 1
        in_view = set(ids)
        gone = set()
        for key, track in list(view.tracks.items()):
            if key not in in_view:
                if track.crops:
                    gone.add(track.person)
                self._close_piece(track)
                if view.frame - track.seen > settings.memory_frames:
                    del view.tracks[key]
        known = list(view.tracks.values())
        starts = []
        for key, place, crowded in zip(ids, where, is_crowded, strict=True):
            own = view.tracks.get(key)
            goes_on = own and own.seen == view.frame - 1 and own.is_crowded == crowded and own.crops < _CROPS_A_PIECE
            starts.append(None if goes_on else self._bonuses(view.frame, known, own, place, crowded))
        tracks = []
        for key, place, crowded, bonuses in zip(ids, where, is_crowded, starts, strict=True):
            track = view.tracks.setdefault(
                key, _Track(place, view.frame - 1, np.zeros(self._model.embedding_dim, "f4"))
            )
            if bonuses is not None:
                is_interrupted = track.seen != view.frame - 1 or track.is_crowded != crowded
                self._close_piece(track)
                track.bonuses = bonuses
                track.others = set()
                if is_interrupted and not crowded:
                    track.embedded = -(10**9)
            elif not crowded:
                track.others |= gone
            track.velocity += ((place - track.place) * (1, 1, 0) / (view.frame - track.seen) - track.velocity) / 4
            track.place = place
            track.seen = view.frame
            track.is_crowded = crowded
            tracks.append(track)
        return tracks

    def _bonuses(
        self, frame: int, known: list[_Track], own: _Track | None, place: Array, is_crowded: bool
    ) -> dict[int, float]:
        """Rate each person whose track was heading for this place. The tracker's own word counts besides."""
        bonuses: dict[int, float] = {}
        if not known:
            return bonuses
        gaps = np.array([frame - track.seen for track in known])
        expected = np.array([track.place + track.velocity * gap for track, gap in zip(known, gaps, strict=True)])
        by_motion = motion_bonus(separation(expected, place), gaps, self._settings)
        for track, gap, bonus in zip(known, gaps, by_motion, strict=True):
            bonus += self._settings.same_track_bonus * (track is own)
            if track is own and gap == 1 and not is_crowded and not own.is_crowded:
                bonus += self._settings.live_clear_bonus
            bonuses[track.person] = max(bonuses.get(track.person, 0), float(bonus))
        return bonuses

    def _close_piece(self, track: _Track) -> None:
        if track.crops:
            self._roster.add_look(track.person, track.total, track.crops)
            track.total = np.zeros_like(track.total)
            track.crops = 0

    def _learn_unit(self, tracks: list[_Track]) -> None:
        """Measure how far apart strangers are, from those who are in one frame."""
        means = directions(np.array([track.total for track in tracks if track.crops > 1][:16]))
        if len(means) > 1:
            self._strangers.extend((1 - means @ means.T)[np.triu_indices(len(means), 1)].tolist())
        if len(self._strangers) >= _MIN_STRANGER_DISTANCES:
            self._unit = max(float(np.percentile(self._strangers, self._settings.live_percentile)), 1e-6)

    def _assign(self, tracks: list[_Track], camera: Any, now: float) -> None:
        """Give the tracks of one frame different people, the surest first. Whoever fits nobody is new."""
        settings = self._settings
        offers = []
        for position, track in enumerate(tracks):
            costs = self._roster.candidates(track.total, track.crops, track.bonuses, self._unit, settings)
            for person, cost in costs.items():
                if cost < settings.live_threshold and person not in track.others:
                    offers.append((cost, position, person))
        chosen: dict[int, int] = {}
        taken = set()
        for _, position, person in sorted(offers):
            if position not in chosen and person not in taken:
                chosen[position] = person
                taken.add(person)
        for position, track in enumerate(tracks):
            if position not in chosen:
                is_its_own = track.person not in taken and self._roster.is_blank(track.person)
                chosen[position] = track.person if is_its_own else self._roster.enrol()
                taken.add(chosen[position])
            track.person = chosen[position]
        self._roster.mark_seen(list(chosen.values()), camera, now)


def _checked_ids(track_ids: ArrayLike, count: int) -> Array:
    values = as_numbers(track_ids, "the track ids").ravel()
    if len(values) != count or not np.array_equal(values, np.rint(np.clip(values, -(2**62), 2**62))):
        raise InputError(f"There are {count} boxes, so track_ids must be {count} whole numbers.")
    ids = values.astype(np.int64)
    named, counts = np.unique(ids[ids >= 0], return_counts=True)
    if (counts > 1).any():
        raise InputError(f"Track {named[counts > 1][0]} is in this frame twice. Give each box its own id.")
    return ids


def _due(view: _Camera, tracks: list[_Track], is_valid: list[bool]) -> list[int]:
    """Choose the tracks to embed: those that have waited longest for their turn, while there is credit."""
    view.credit = min(view.credit + _EMBEDDED_SHARE * len(tracks), _MAX_SAVED_CROPS)
    waits = {}
    for position, track in enumerate(tracks):
        interval = 8 if track.is_crowded else 2 if track.crops < 2 else 5
        if is_valid[position] and view.frame - track.embedded >= interval:
            waits[position] = (view.frame - track.embedded) / interval
    due = sorted(waits, key=lambda position: -waits[position])[: int(view.credit)]
    view.credit -= len(due)
    return due
