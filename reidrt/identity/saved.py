"""A Linker as a gallery: one row per person, and beside the rows what else it knows. docs/linking.md has the format."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from reidrt.errors import InputError
from reidrt.identity.appearance import unit_length
from reidrt.identity.known import Known, known_person
from reidrt.identity.people import STRETCH
from reidrt.identity.store import Identity, PersonStore
from reidrt.identity.tracklets import Place, lone_tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery

_VERSION = 1
_ROW_SECONDS = 3.0  # What a label's rows count as, where the gallery does not say how they were made.


class Session(NamedTuple):
    """What a Linker holds besides its people."""

    options: dict[str, Any]
    known: Known
    clocks: dict[Hashable, tuple[int, float]]  # Each camera's number of frames and latest time.
    # Each camera's tracks in its latest frame, with their person's id and their place.
    in_view: dict[Hashable, dict[Hashable, tuple[int, Place]]]


def as_gallery(model: ReIDModel, store: PersonStore, session: Session | None = None) -> Gallery:
    """Make a gallery of everyone who has a crop. With a session, it holds all that a Linker needs to go on."""
    views = store.with_recent(store.people, list(store.recent))
    people = {store.id_of(identity): view for identity, view in views.items() if view.embedding_sum is not None}
    gallery = Gallery(model)
    gallery.reserve_labels(store.next_id)
    if people:
        cameras: list[Any] = [view.camera for view in people.values()]
        rows = np.array([view.embedding_sum for view in people.values()])
        gallery.add(list(people), rows, camera=cameras, time=[view.time for view in people.values()])
    if session:
        gallery.linker_state = {
            "version": _VERSION,
            "options": session.options,
            "known": [
                [name, one.embedding_sum.tolist(), sum(one.camera_seconds.values())]
                for name, one in session.known.items()
            ],
            "clocks": [[camera, *clock] for camera, clock in session.clocks.items()],
            "in_view": [[camera, list(own.items())] for camera, own in session.in_view.items()],
            "people": {str(person): _details(view) for person, view in people.items()},
        }
    return gallery


def read_session(gallery: Gallery) -> Session:
    state = gallery.linker_state
    if state is None:
        return Session({}, {}, {}, {})
    if state["version"] != _VERSION:
        raise InputError(f"The Linker was saved in version {state['version']}, not {_VERSION}. Update reidrt.")
    known = {name: known_person(np.array(own, np.float32), float(seconds)) for name, own, seconds in state["known"]}
    clocks = {camera: (int(frames), float(time)) for camera, frames, time in state["clocks"]}
    in_view = {
        camera: {track: (int(person), Place(*map(float, place))) for track, (person, place) in own}
        for camera, own in state.get("in_view", [])
    }
    return Session(dict(state["options"]), known, clocks, in_view)


def read_people(gallery: Gallery, store: PersonStore) -> None:
    """Put a gallery's people into a store. Several rows of one label are one person."""
    rows = defaultdict(list)
    last_seen: dict[int, tuple[Any, float]] = {}
    for row, label, camera, time in gallery.entries():
        if not isinstance(label, int) or not 1 <= label < 2**62:
            raise InputError(
                f"A Linker's ids are whole numbers from 1, and the gallery has the label {label!r}. "
                "To name people, pass the gallery as `known`."
            )
        rows[label].append(row)
        last_seen.pop(label, None)
        last_seen[label] = camera, time
    details = (gallery.linker_state or {}).get("people", {})
    store.next_id = gallery.next_label
    for label, (camera, time) in last_seen.items():
        identity = store.enrol(camera, time)
        identity.id = label
        identity.camera_seconds = {camera: _ROW_SECONDS}
        identity.track_count = 1
        length = _restore(identity, details[str(label)]) if str(label) in details else 0.9 * _ROW_SECONDS
        identity.embedding_sum = unit_length(np.sum(rows[label], axis=0)) * np.float32(length)
        identity.samples = [lone_tracklet(camera, time, identity.embedding_sum, identity.visible_seconds)]


def _details(identity: Identity) -> dict[str, Any]:
    return {
        "length": float(np.linalg.norm(np.asarray(identity.embedding_sum))),
        "exposures": list(identity.camera_seconds.items()),
        "track_count": identity.track_count,
        "aliases": identity.aliases.tolist(),
        "stretches": [[camera, own.tolist()] for camera, own in identity.stretches.items()],
        "earlier": [identity.earlier_frames, identity.earlier_seconds],
    }


def _restore(identity: Identity, details: Mapping[str, Any]) -> float:
    """Fill in an identity, and return the length of its sum of embeddings."""
    identity.camera_seconds = {camera: float(visible_seconds) for camera, visible_seconds in details["exposures"]}
    identity.track_count = float(details["track_count"])
    identity.aliases = array("q", details["aliases"])
    identity.stretches = {camera: np.array(list(map(tuple, own)), STRETCH) for camera, own in details["stretches"]}
    identity.earlier_frames = int(details["earlier"][0])
    identity.earlier_seconds = float(details["earlier"][1])
    return float(details["length"])
