"""A gallery's rows in the order of their last use, and exact search over them.

Rows are appended to blocks that never move, so adding takes constant time and memory never doubles.
Removing only marks a row. The blocks are rebuilt once most of their rows are marked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from reidrt.arrays import Array, Mask, Rows

BLOCK = 8192
TAGS = np.dtype([("label", object), ("camera", object), ("time", np.float64), ("used", np.float64)])
"""`used` is when the row was added or last matched."""

_QUERIES = 512  # With BLOCK, this bounds a search's work space.


class _Block:
    def __init__(self, width: int) -> None:
        self.rows = np.empty((BLOCK, width), np.float32)
        self.tags = np.empty(BLOCK, TAGS)
        self.alive = np.zeros(BLOCK, bool)


class Store:
    """A position names a row until the next `tidy`. It is not thread-safe."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.count = 0
        self._blocks: list[_Block] = []
        self._first = self._end = 0

    def append(self, rows: Array, tags: Array) -> None:
        """Add rows of unit length."""
        while len(rows):
            if self._end == BLOCK * len(self._blocks):
                self._blocks.append(_Block(self.width))
            block = self._blocks[-1]
            start = self._end % BLOCK
            size = min(len(rows), BLOCK - start)
            place = slice(start, start + size)
            block.rows[place] = rows[:size]
            block.tags[place] = tags[:size]
            block.alive[place] = True
            rows = rows[size:]
            tags = tags[size:]
            self._end = self._end + size
            self.count = self.count + size

    def take(self, position: int) -> tuple[Rows, Array]:
        """Remove a row, and return it and its tags as arrays of one."""
        block = self._blocks[position // BLOCK]
        index = position % BLOCK
        block.alive[index] = False
        self.count -= 1
        return block.rows[[index]], block.tags[[index]]

    def tags_at(self, positions: Array) -> Array:
        """Look tags up by position. Position -1 gives None and NaN."""
        tags = np.full(positions.shape, np.array((None, None, np.nan, np.nan), TAGS))
        numbers = positions // BLOCK
        for number in np.unique(numbers[positions >= 0]):
            tags[numbers == number] = self._blocks[number].tags[positions[numbers == number] % BLOCK]
        return tags

    def contents(self) -> Iterator[tuple[Rows, Array]]:
        return ((block.rows[block.alive], block.tags[block.alive]) for block in self._blocks)

    def column(self, name: str) -> Array:
        return np.concatenate([np.empty(0, TAGS[name]), *(block.tags[name][block.alive] for block in self._blocks)])

    def drop_where(self, unwanted: Callable[[Array], Mask]) -> int:
        before = self.count
        for block, size in self._filled():
            hit = block.alive[:size] & unwanted(block.tags[:size])
            block.alive[:size] &= ~hit
            self.count -= int(hit.sum())
        return before - self.count

    def drop_oldest(self, keep: float, cutoff: float) -> None:
        """Drop the oldest row while there are more than `keep`, or it was last used before `cutoff`."""
        while self._first < self._end:
            block = self._blocks[self._first // BLOCK]
            index = self._first % BLOCK
            if block.alive[index]:
                if self.count <= keep and block.tags["used"][index] >= cutoff:
                    return
                block.alive[index] = False
                self.count -= 1
            self._first += 1

    def tidy(self) -> None:
        if self._end - self.count <= max(self.count, 256):
            return
        old = self._blocks
        self._blocks = []
        self.count = self._first = self._end = 0
        while old:
            block = old.pop(0)
            self.append(block.rows[block.alive], block.tags[block.alive])

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Rows]:
        """Find (N, k) positions and cosine distances, nearest first. Past the last row they are -1 and infinity."""
        positions = np.full((len(queries), k), -1)
        best = np.full((len(queries), k), -np.inf, np.float32)
        for start in range(0, len(queries), _QUERIES):
            part = slice(start, start + _QUERIES)
            for number, (block, size) in enumerate(self._filled()):
                cosines = queries[part] @ block.rows[:size].T
                cosines[:, ~block.alive[:size]] = -np.inf
                _merge(positions[part], best[part], cosines, number * BLOCK)
        positions[best == -np.inf] = -1
        return positions, np.where(positions < 0, np.float32(np.inf), (1 - best).clip(0, 2))

    def _filled(self) -> Iterator[tuple[_Block, int]]:
        return ((block, min(BLOCK, self._end - number * BLOCK)) for number, block in enumerate(self._blocks))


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
