"""The people that a Linker remembers."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery
from reidrt.tracking.joining import directions
from reidrt.tracking.settings import Settings

_CANDIDATES = 4
_RESUMED_CROPS = 10  # What a row from a gallery counts as.
_MAX_CROPS = 200  # Older looks fade beyond this.


@dataclass
class _Person:
    """`slot` is the row of the means that holds their look. They are blank until they have one."""

    slot: int | None = None
    total: Array | None = None
    crops: int = 0
    camera: Any = None
    time: float = 0.0


class Roster:
    """People by id, the one who was seen longest ago first. It is not thread-safe."""

    def __init__(self, width: int, capacity: int) -> None:
        self._capacity = capacity
        self._people: OrderedDict[int, _Person] = OrderedDict()
        self._means = np.zeros((0, width), np.float32)
        self._owners: list[int] = []
        self._free_slots: list[int] = []
        self._next_id = 1

    def enrol(self) -> int:
        self._people[self._next_id] = _Person()
        self._next_id += 1
        return self._next_id - 1

    def is_blank(self, person: int) -> bool:
        return person in self._people and not self._people[person].crops

    def add_look(self, person: int, total: Array, crops: int) -> None:
        """Add the sum of some crops' embeddings to a person's look, unless they have been forgotten."""
        found = self._people.get(person)
        if found is None:
            return
        if found.slot is None:
            found.slot = self._free_slot()
            self._owners[found.slot] = person
        fade = min(1.0, _MAX_CROPS / (found.crops + crops))
        found.total = (total if found.total is None else found.total + total) * fade
        found.crops = min(found.crops + crops, _MAX_CROPS)
        self._means[found.slot] = directions(found.total)

    def candidates(
        self, total: Array, crops: int, bonuses: Mapping[int, float], unit: float, settings: Settings
    ) -> dict[int, float]:
        """Say what it costs to take a piece for each of the nearest people, and for each that motion speaks for."""
        distances = (1 - self._means @ directions(total)) / unit if crops else np.empty(0)
        nearest = np.argsort(distances)[:_CANDIDATES].tolist()
        costs = {}
        for person in {*(self._owners[slot] for slot in nearest), *bonuses} & self._people.keys():
            found = self._people[person]
            bonus = bonuses.get(person, 0)
            fewest = min(crops, found.crops)
            distance = float(distances[found.slot]) if fewest and found.slot is not None else 1
            if found.crops or not crops:  # A piece with crops must look for someone better than a blank.
                costs[person] = distance - bonus * (1 + settings.doubt / max(fewest, 0.5))
                costs[person] -= settings.live_familiarity * np.log1p(found.crops)
        return costs

    def mark_seen(self, people: list[int], camera: Any, time: float) -> None:
        """Note who is in view, and forget those who were seen longest ago if there are too many."""
        for person in people:
            self._people[person].camera = camera
            self._people[person].time = time
            self._people.move_to_end(person)
        while len(self._people) > max(self._capacity, len(people)):
            _, gone = self._people.popitem(last=False)
            if gone.slot is not None:
                self._means[gone.slot] = 0
                self._free_slots.append(gone.slot)

    def as_gallery(self, model: ReIDModel, pending: Iterable[tuple[int, Array]]) -> Gallery:
        """Make a gallery of everyone who has a look. `pending` are sums that have not been added yet."""
        totals = {person: found.total for person, found in self._people.items() if found.total is not None}
        for person, total in pending:
            if person in self._people and total.any():
                totals[person] = totals.get(person, 0) + total
        ids = [person for person in self._people if person in totals]
        gallery = Gallery(model)
        gallery.reserve_labels(self._next_id)
        if ids:
            cameras, times = ([getattr(self._people[person], tag) for person in ids] for tag in ("camera", "time"))
            gallery.add(ids, np.array([totals[person] for person in ids]), camera=cameras, time=times)
        return gallery

    def take_from(self, gallery: Gallery, model: ReIDModel) -> None:
        if not isinstance(gallery, Gallery):
            raise InputError(f"Expected a Gallery, got {type(gallery).__name__}. For a file, use Linker.load.")
        gallery.check_model(model, "The gallery")
        self._next_id = gallery.next_label
        for row, label, camera, time in gallery.entries():
            if not isinstance(label, int) or label < 1:
                raise InputError(f"A Linker's ids are whole numbers from 1, and the gallery has the label {label!r}.")
            self._people.setdefault(label, _Person())
            self.add_look(label, row * _RESUMED_CROPS, _RESUMED_CROPS)
            self.mark_seen([label], camera, time)

    def _free_slot(self) -> int:
        if not self._free_slots:
            used = len(self._owners)
            more = max(16, used // 4)
            self._means = np.vstack([self._means, np.zeros((more, self._means.shape[1]), np.float32)])
            self._owners += [0] * more
            self._free_slots += reversed(range(used, used + more))
        return self._free_slots.pop()
