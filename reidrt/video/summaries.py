"""What the people's visits add up to: how many were in view and when, and who went from which camera to which."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.footage import Clock
from reidrt.identity import Person, Visit


class Move(NamedTuple):
    """All who went from one camera to another. `seconds` is the median time out of view, and 0 if the views overlap."""

    origin: str
    destination: str
    people: list[Person]
    seconds: float


def span_of(visit: Visit) -> tuple[float, float]:
    assert visit.start is not None and visit.end is not None, "a video's frames have times"
    return visit.start, visit.end


def most_in_view(people: Sequence[Person], edges: Array, camera: str | None = None) -> Array:
    """Return the most people at once between each two edges in time, on one camera or on any."""
    events = []
    for person in people:
        reached = -np.inf
        for start, end in (span_of(visit) for visit in person.visits if camera in (None, visit.camera)):
            if end > reached:  # Someone whom two cameras see counts once.
                events += [(max(start, reached), 1), (end, -1)]
                reached = end
    times, changes = np.reshape(sorted(events), (-1, 2)).T
    counts = np.append(0, np.cumsum(changes)).astype(int)
    most = counts[np.searchsorted(times, edges[:-1], "right")]
    arrivals = changes > 0
    bins = (np.searchsorted(edges, times[arrivals], "right") - 1).clip(0, len(most) - 1)
    np.maximum.at(most, bins, counts[1:][arrivals])
    return np.asarray(most)


def moves_of(people: Sequence[Person]) -> list[Move]:
    """List the moves, the commonest first. Someone moves when another camera sees them for longer than the last did."""
    waits: dict[tuple[str, str], list[tuple[Person, float]]] = defaultdict(list)
    for person in people:
        latest = person.visits[0]
        for visit in person.visits[1:]:
            if span_of(visit)[1] > span_of(latest)[1]:
                if visit.camera != latest.camera:
                    waits[latest.camera, visit.camera].append((person, max(span_of(visit)[0] - span_of(latest)[1], 0)))
                latest = visit
    moves = [
        Move(*cameras, list({person.id: person for person, _ in found}.values()), median(wait for _, wait in found))
        for cameras, found in waits.items()
    ]
    return sorted(moves, key=lambda move: -len(move.people))


class Calendar:
    """The recorded hours, as a table of days by hours of the day. Without a clock they count from the start."""

    def __init__(self, clock: Clock, spans: Array) -> None:
        first = clock.moment(0)
        self._clock = clock
        self._offset = 60 * first.minute + first.second + first.microsecond / 1e6
        self._recorded = {cell for start, end in spans.tolist() for cell in self._cells(start, end)}
        self.days = sorted({day for day, _ in self._recorded})
        hours = [hour for _, hour in self._recorded]
        self.hours = range(min(hours), max(hours) + 1)
        self.is_long = len(self._recorded) > 1

    def count(self, events: Iterable[tuple[object, float, float]]) -> list[tuple[int, list[int | None]]]:
        """Count different things by when they were there. Return each day's number, and each hour's or None."""
        found: dict[tuple[datetime.date, int | None], set[object]] = defaultdict(set)
        for thing, start, end in events:
            for day, hour in self._cells(start, end):
                found[day, None].add(thing)
                found[day, hour].add(thing)
        counts = {moment: len(found[moment]) for moment in self._recorded}
        return [(len(found[day, None]), [counts.get((day, hour)) for hour in self.hours]) for day in self.days]

    def _cells(self, start: float, end: float) -> Iterator[tuple[datetime.date, int]]:
        first, last = (int((time + self._offset) // 3600) for time in (start, max(start, end - 1e-3)))
        for number in range(first, last + 1):
            moment = self._clock.moment(3600 * number + 1800 - self._offset)
            yield moment.date(), moment.hour
