"""One state of a gallery, and the changes that lead from it to the next."""

from __future__ import annotations

import math
import time as wall_clock
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidrt.arrays import Array, Embeddings
from reidrt.errors import warn
from reidrt.retrieval.gallery.assignment import assign
from reidrt.retrieval.gallery.store import Filter, Store
from reidrt.retrieval.gallery.tags import Label


@dataclass
class Contents:
    """The rows, and what a gallery keeps besides. `clock` is the latest time that it was given, if any.

    `linker` is what a Linker has saved beside the rows.
    """

    store: Store
    max_size: int | None = None
    max_age: float | None = None
    next_label: int = 1
    clock: float | None = None
    linker: dict[str, Any] | None = None

    def next_version(self, *, after_failure: bool) -> Contents:
        store = self.store.next_version(after_failure=after_failure)
        return Contents(store, self.max_size, self.max_age, self.next_label, self.clock, self.linker)

    def unexpired(self) -> Filter | None:
        """Return what picks the rows that are not too old, for reading without changing."""
        if not self.max_age:
            return None
        cutoff = self._cutoff()
        return lambda tags: tags["used"] >= cutoff

    def stamp(self, tags: Array, latest: float | None) -> None:
        """Move the clock to the latest time that was given, or without one give the rows the time of now."""
        if latest is None:
            tags["time"] = self._now()
        elif self.clock is None:
            self.store.cap_used(latest)  # Rows from the wall clock's years ahead would never expire.
            self.clock = latest
        elif latest < self._cutoff():
            warn(
                "The gallery was given a time that lies more than max_age before an earlier one, so what it adds "
                "expires at once, and everyone stays a stranger. Let `time` run on from one video to the next."
            )
        else:
            self.clock = max(latest, self.clock)
        tags["used"] = tags["time"]

    def append(self, rows: Array, tags: Array) -> None:
        """Add rows, and drop what is too much. It looks only at the oldest rows, to stay quick."""
        self.store.append(rows, tags)
        self.store.drop_oldest(self.max_size or math.inf, self._cutoff())
        self.store.tidy()

    def drop(self, unwanted: Filter) -> int:
        count = self.store.drop_where(unwanted)
        self.store.tidy()
        return count

    def identify(self, queries: Embeddings, tags: Array, threshold: float, views: int, excluded: set[Label]) -> None:
        """Write a label into each query's tags, refresh the rows that matched, and enrol the strangers."""
        if self.max_age:
            cutoff = self._cutoff()
            self.drop(lambda stored: stored["used"] < cutoff)
        matched = assign(self.store, queries, threshold, excluded)
        enrolled = np.zeros(len(queries), bool)
        known = self.store.column("label") if views > 1 and matched else None
        for row in range(len(queries)):
            if row in matched:
                tags["label"][row], distance, position = matched[row]
                kept, kept_tags = self.store.take(position)
                kept_tags["used"] = max(kept_tags["used"][0], tags["used"][row])
                self.store.append(kept, kept_tags)
                novel = known is not None and distance > threshold / 2
                enrolled[row] = novel and np.count_nonzero(known == tags["label"][row : row + 1]) < views
            else:
                while self.next_label in excluded:
                    self.next_label += 1
                tags["label"][row] = self.next_label
                enrolled[row] = True
                self.next_label += 1
        self.append(queries[enrolled], tags[enrolled])

    def _now(self) -> float:
        return wall_clock.time() if self.clock is None else self.clock

    def _cutoff(self) -> float:
        return self._now() - self.max_age if self.max_age else -math.inf
