"""A gallery's rows in the order of their last use, and exact search over them.

Rows are appended to blocks that never move, so adding takes constant time. Removing only marks a row with the version
at which it went. So a change is made on a cheap copy of the store, and nothing of it shows in the original: the gallery
changes whole or not at all, by taking that copy. The blocks are rebuilt once most of their rows are marked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from reidrt.arrays import Array, Embeddings, Mask

BLOCK = 8192
TAGS = np.dtype([("label", object), ("camera", object), ("time", np.float64), ("used", np.float64)])
"""`used` is when the row was added or last matched."""

Filter: TypeAlias = Callable[[Array], Mask]  # Picks rows by their tags.

_QUERIES = 512  # With BLOCK, this bounds a search's work space.
_NEVER = np.iinfo(np.int64).max


class _Block(NamedTuple):
    rows: Embeddings
    tags: Array
    removed_at: Array


class Store:
    """A position names a row until the next `tidy`. Any threads may read a store, while one changes a copy."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.count = 0
        self._blocks: tuple[_Block, ...] = ()
        self._first = self._end = self._version = 0

    def next_version(self, *, after_failure: bool) -> Store:
        """Make the copy on which to change. A change that failed may have left marks, which would count in it."""
        for block in self._blocks if after_failure else ():
            block.removed_at[block.removed_at > self._version] = _NEVER
        copy = Store.__new__(Store)
        copy.__dict__ = self.__dict__ | {"_version": self._version + 1}
        return copy

    def append(self, rows: Array, tags: Array) -> None:
        """Add rows of unit length."""
        while len(rows):
            if self._end == BLOCK * len(self._blocks):
                fresh = np.empty((BLOCK, self.width), np.float32), np.empty(BLOCK, TAGS), np.empty(BLOCK, np.int64)
                self._blocks += (_Block(*fresh),)
            block = self._blocks[-1]
            start = self._end % BLOCK
            size = min(len(rows), BLOCK - start)
            place = slice(start, start + size)
            block.rows[place] = rows[:size]
            block.tags[place] = tags[:size]
            block.removed_at[place] = _NEVER
            rows = rows[size:]
            tags = tags[size:]
            self._end += size
            self.count += size

    def take(self, position: int) -> tuple[Embeddings, Array]:
        """Remove a row, and return it and its tags as arrays of one."""
        block = self._blocks[position // BLOCK]
        index = position % BLOCK
        block.removed_at[index] = self._version
        self.count -= 1
        return block.rows[index : index + 1], block.tags[index : index + 1].copy()

    def tags_at(self, positions: Array) -> Array:
        """Look tags up by position. Position -1 gives None and NaN."""
        tags = np.full(positions.shape, np.array((None, None, np.nan, np.nan), TAGS))
        numbers = positions // BLOCK
        for number in np.unique(numbers[positions >= 0]):
            tags[numbers == number] = self._blocks[number].tags[positions[numbers == number] % BLOCK]
        return tags

    def contents(self, wanted: Filter | None = None) -> Iterator[tuple[Embeddings, Array]]:
        return ((block.rows[: len(seen)][seen], block.tags[: len(seen)][seen]) for block, seen in self._visible(wanted))

    def column(self, name: str, wanted: Filter | None = None) -> Array:
        parts = (block.tags[name][: len(seen)][seen] for block, seen in self._visible(wanted))
        return np.concatenate([np.empty(0, TAGS[name]), *parts])

    def count_of(self, wanted: Filter | None) -> int:
        return self.count if wanted is None else sum(int(np.count_nonzero(seen)) for _, seen in self._visible(wanted))

    def drop_where(self, unwanted: Filter) -> int:
        before = self.count
        for block, hit in self._visible(unwanted):
            if count := int(np.count_nonzero(hit)):
                block.removed_at[: len(hit)][hit] = self._version
                self.count -= count
        return before - self.count

    def drop_oldest(self, keep: float, cutoff: float) -> None:
        """Drop the oldest row while there are more than `keep`, or it was last used before `cutoff`."""
        while self._first < self._end:
            block = self._blocks[self._first // BLOCK]
            index = self._first % BLOCK
            if block.removed_at[index] > self._version:
                if self.count <= keep and block.tags["used"][index] >= cutoff:
                    return
                block.removed_at[index] = self._version
                self.count -= 1
            self._first += 1

    def cap_used(self, latest: float) -> None:
        """Let no row have been used after a time."""
        self._blocks = tuple(block._replace(tags=block.tags.copy()) for block in self._blocks)
        for block in self._blocks:
            block.tags["used"] = np.fmin(block.tags["used"], latest)

    def tidy(self) -> None:
        if self._end - self.count <= max(self.count, 256):
            return
        rebuilt = Store(self.width)
        for rows, tags in self.contents():
            rebuilt.append(rows, tags)
        self.__dict__ = rebuilt.__dict__

    def nearest(self, queries: Embeddings, k: int, wanted: Filter | None = None) -> tuple[Array, Embeddings]:
        """Find (N, k) positions and cosine distances, nearest first. Past the last row they are -1 and infinity."""
        positions = np.full((len(queries), k), -1)
        best = np.full((len(queries), k), -np.inf, np.float32)
        for start in range(0, len(queries), _QUERIES):
            part = slice(start, start + _QUERIES)
            for number, (block, seen) in enumerate(self._visible(wanted)):
                cosines = queries[part] @ block.rows[: len(seen)].T
                cosines[:, ~seen] = -np.inf
                _merge(positions[part], best[part], cosines, number * BLOCK)
        positions[best == -np.inf] = -1
        return positions, np.where(positions < 0, np.float32(np.inf), (1 - best).clip(0, 2))

    def within(self, queries: Embeddings, threshold: float) -> tuple[Array, Array, Embeddings]:
        """Find the positions and labels of all rows that are near to any query, and their (N, rows) distances."""
        parts = []
        for number, (block, seen) in enumerate(self._visible(None)):
            distances = (1 - queries @ block.rows[: len(seen)].T).clip(0, 2)
            near = np.flatnonzero(seen & (distances.min(axis=0) <= threshold))
            parts.append((near + number * BLOCK, block.tags["label"][near], distances[:, near]))
        positions, labels, distances = (np.concatenate(values, axis=-1) for values in zip(*parts, strict=True))
        return positions, labels, distances

    def _visible(self, wanted: Filter | None) -> Iterator[tuple[_Block, Mask]]:
        """Yield each block, with a mask over its filled part of the rows that are there and wanted."""
        for number, block in enumerate(self._blocks):
            size = min(BLOCK, self._end - number * BLOCK)
            is_there = block.removed_at[:size] > self._version
            yield block, is_there & wanted(block.tags[:size]) if wanted else is_there


def _merge(positions: Array, best: Array, cosines: Array, offset: int) -> None:
    """Bring a block's cosines into the best so far, in place. After the first blocks, few queries gain anything."""
    k = best.shape[1]
    gaining = np.flatnonzero(cosines.max(axis=1) > best[:, -1])
    cosines = cosines[gaining]
    top = min(k, cosines.shape[1])
    columns = np.sort(np.argpartition(cosines, -top, axis=1)[:, -top:], axis=1)
    values = np.hstack([best[gaining], np.take_along_axis(cosines, columns, 1)])
    order = np.argsort(-values, axis=1, kind="stable")[:, :k]
    positions[gaining] = np.take_along_axis(np.hstack([positions[gaining], columns + offset]), order, 1)
    best[gaining] = np.take_along_axis(values, order, 1)
