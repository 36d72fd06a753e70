"""The Linker: one id per person, live, beside any tracker."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, as_numbers
from reidrt.errors import InputError, reason, warn
from reidrt.identity import saved
from reidrt.identity.known import KnownSource, evidence_for, names_by, read_known
from reidrt.identity.live_camera import LiveCamera
from reidrt.identity.options import DEFAULT_MIN_SECONDS, LinkOptions, figure_distance
from reidrt.identity.people import Person, describe, time_in_view
from reidrt.identity.review import Reviewer
from reidrt.identity.store import PersonStore
from reidrt.identity.tracklets import DEFAULT_FRAME_SECONDS
from reidrt.images import BoxOptions
from reidrt.loading import positive
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery
from reidrt.retrieval.gallery.tags import as_label, as_number
from reidrt.tables import track_keys

_DEFAULT_MAX_PEOPLE = 1000


class Linker:
    """Turns a tracker's ids into people's, frame by frame. Any number of camera threads may share one.

    >>> linker = Linker(model)
    >>> ids = linker.update(frame, boxes, track_ids)
    >>> linker.resolve(ids)  # Later, when it knows better.

    A track that it cannot place yet gets a new id. When later crops show who that is, the id is merged into theirs.

    Args:
        gallery: People to go on with, who have whole numbers as their labels, as in `gallery`.
        max_people: The most people to remember. Those who were seen longest ago are forgotten first. By default 1,000,
            or all in the gallery if it has more.
        min_seconds, strictness, known: As for `link`.
        frame_rate: Frames per second, for calls of `update` that give no time. By default 25.
        box_format, color: As for `embed_boxes`.

    Attributes:
        boxes, embedded: How many boxes it has been given, and on how many the network ran.
    """

    def __init__(
        self,
        model: ReIDModel,
        gallery: Gallery | None = None,
        *,
        max_people: int | None = None,
        min_seconds: float = DEFAULT_MIN_SECONDS,
        strictness: float = 1.0,
        known: KnownSource | None = None,
        frame_rate: float | None = None,
        box_format: str = "xyxy",
        color: str = "bgr",
    ) -> None:
        if not isinstance(model, ReIDModel):
            raise InputError(f"A Linker needs a ReIDModel, got {type(model).__name__}.")
        gallery = Gallery(model) if gallery is None else gallery
        if not isinstance(gallery, Gallery):
            raise InputError(f"Expected a Gallery, got {type(gallery).__name__}. For a file, use Linker.load.")
        gallery.check_model(model, "The gallery")
        self.boxes = 0
        self.embedded = 0
        self._model = model
        self._options = LinkOptions(min_seconds, strictness, frame_rate)
        self._box_options = BoxOptions(box_format, color, "ignore")
        self._known = read_known(model, known)
        self._own_files = gallery.own_files.copy()
        capacity = max(_DEFAULT_MAX_PEOPLE, len(gallery.labels)) if max_people is None else max_people
        self._store = PersonStore(positive("max_people", capacity))
        session = saved.read_session(gallery)
        saved.read_people(gallery, self._store)
        self._store.mark_seen([], None, 0)
        self._cameras: dict[Hashable, LiveCamera] = {}
        for name, clock in session.clocks.items():
            self._cameras[name] = LiveCamera(name, self._store, *clock, session.in_view.get(name))
        self._figure_distance = figure_distance(model)
        self._reviewer = Reviewer(self._store, model.embedding_dim, self._figure_distance, self._options.strictness)
        self._lock = threading.RLock()

    def update(
        self, frame: ArrayLike, boxes: ArrayLike, track_ids: Any, camera: Any = None, time: float | None = None
    ) -> Array:
        """Return a person's id, from 1, for each box: never one twice, and -1 for a box that has no track.

        Call it for each frame of a camera in order, also for those with nobody in them.

        Args:
            track_ids: Whole numbers or text. None or a negative number stands for no track.
            camera: Text or a whole number. Each camera has track ids of its own.
            time: The frame's, in seconds, on one clock for all cameras. After a leap in it, track ids count as new.
        """
        scene = self._model.scene(frame, boxes, self._box_options)
        keys = track_keys(track_ids, len(scene.valid))
        name = _camera_name(camera)
        moment = None if time is None else as_number("time", time)
        tracked = [index for index, key in enumerate(keys) if key is not None]
        frame_seconds = 1 / self._options.frame_rate if self._options.frame_rate else DEFAULT_FRAME_SECONDS
        if not np.isfinite(scene.boxes[tracked]).all():
            warn("A tracked box is invalid, since it has a non-finite value. Only its track can tell who it is.")
        corners = scene.corners[tracked]
        view = self._camera(name)
        with view.lock:
            with self._lock:
                in_view, seconds = view.advance(moment, frame_seconds, corners, [keys[index] for index in tracked])
            picks = np.zeros(len(keys), bool)
            picks[tracked] = seconds
            picks &= scene.valid
            embeddings = self._model.embed_picked(scene, picks)  # Other cameras go on meanwhile.
            with self._lock:
                embedded = []
                for index, tracklet, visible_seconds in zip(tracked, in_view, seconds, strict=True):
                    if picks[index]:
                        tracklet.add_crop(embeddings[index], visible_seconds)
                        embedded.append(tracklet)
                self.boxes += len(keys)
                self.embedded += len(embedded)
                owners = view.identify(in_view, embedded, self._reviewer, self.embedded)
                ids = np.full(len(keys), -1, np.int64)
                ids[tracked] = [self._store.id_of(owner) for owner in owners]
        return ids

    def resolve(self, ids: ArrayLike) -> Array:
        """Return what ids that `update` gave have become since. One that it has forgotten stays as it is."""
        values = as_numbers(ids, "the ids")
        if not np.array_equal(values, np.rint(values.clip(max=2**62) if values.dtype.kind == "f" else values)):
            raise InputError("The ids to resolve must be whole numbers, as `update` gave them.")
        with self._lock:
            return self._store.resolve(values.astype(np.int64))

    def reset(self, camera: Any = None) -> None:
        """Say that a camera's tracker has started again, so that its track ids count as new. The people stay."""
        if view := self._cameras.get(_camera_name(camera)):
            with view.lock, self._lock:
                view.reset()

    @property
    def people(self) -> tuple[Person, ...]:
        """Those whom it remembers and has seen for `min_seconds`, by id. A camera's frames count from 1."""
        with self._lock:
            views = self._store.with_recent(self._store.people, list(self._store.recent))
            stayed = {
                self._store.id_of(identity): view
                for identity, view in views.items()
                if view.embedding_sum is not None and view.stretches
                if self._options.is_long_enough(view.earlier_seconds + time_in_view(view.stretches)[1])
            }
            evidence = evidence_for(self._known, list(stayed.values()), self._store.samples(), self._figure_distance)
            names = names_by(evidence, self._known, self._options.strictness)
            people = []
            for (number, view), name in zip(stayed.items(), names, strict=True):
                person = describe(number, name, view.stretches)
                seconds = (person.seconds or 0) + view.earlier_seconds
                people.append(replace(person, frames=person.frames + view.earlier_frames, seconds=seconds))
        return tuple(sorted(people, key=lambda person: person.id))

    @property
    def gallery(self) -> Gallery:
        """Everyone whom it remembers, strays too, as a new Gallery with one row per person and ids as labels."""
        with self._lock:
            return saved.as_gallery(self._model, self._store)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write its people and options as a gallery file.

        Unless `overwrite` is True, it replaces only a file that it has read or written, and nobody else has since.
        """
        with self._lock:
            options = asdict(self._options) | {"max_people": self._store.capacity}
            options |= {"box_format": self._box_options.box_format, "color": self._box_options.color}
            clocks = {name: (view.frame, view.time) for name, view in self._cameras.items()}
            in_view = {name: view.in_view() for name, view in self._cameras.items()}
            gallery = saved.as_gallery(self._model, self._store, saved.Session(options, self._known, clocks, in_view))
            gallery.own_files = self._own_files
            gallery.save_guarded(path, replaces="any" if overwrite else "own")

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: ReIDModel, **options: Any) -> Linker:
        """Go on with the people and options of a saved Linker or gallery. Options that are given here win."""
        gallery = Gallery.load(path, model)
        try:
            session = saved.read_session(gallery)
            saved.read_people(gallery, PersonStore(1))
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is a damaged Linker: {reason(error)}. Restore it from a copy.") from error
        linker = cls(model, gallery, **session.options | options)
        if "known" not in options:
            linker._known = session.known
        return linker

    def _camera(self, name: Hashable) -> LiveCamera:
        with self._lock:
            if name not in self._cameras:
                latest = max((view.time for view in self._cameras.values()), default=0.0)
                self._cameras[name] = LiveCamera(name, self._store, 0, latest)
            return self._cameras[name]


def _camera_name(camera: Any) -> Hashable:
    return None if camera is None else as_label("A camera", camera)
