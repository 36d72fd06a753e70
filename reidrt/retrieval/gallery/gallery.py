"""The Gallery: labelled embeddings to search, and ids that outlast a track."""

from __future__ import annotations

import math
import numbers
import os
import threading
import time as wall_clock
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, Mask, Rows
from reidrt.errors import InputError, ModelError
from reidrt.files import user_path
from reidrt.loading import positive
from reidrt.model import ReIDModel
from reidrt.retrieval.distance import measured_rows
from reidrt.retrieval.gallery import file
from reidrt.retrieval.gallery.store import BLOCK, TAGS, Store

Label: TypeAlias = str | int

_MAX_MATCHES = 50_000_000


@dataclass(frozen=True)
class Matches:
    """(N, k) arrays, nearest first, of the matched rows' labels, cosine distances and tags.

    Past the gallery's last row, the label is None and the distance infinite. An invalid query has None and NaN.
    """

    labels: Array
    distances: Rows
    cameras: Array
    times: Array


class Gallery:
    """Embeddings of one model, each with a label (text or a whole number), a camera and a time. It is thread-safe.

    >>> gallery = Gallery(model)
    >>> rows, valid = model.embed_boxes(frame, boxes, return_valid=True)
    >>> gallery.identify(rows, threshold=0.3, valid=valid, camera="door")
    [1, 2]

    Times are in seconds, from the wall clock until one is given. From then on, "now" is the latest time given.

    Args:
        max_size: The most rows to keep. Those that were added or matched longest ago leave first.
        max_age: How long a row stays after it was added or last matched.
    """

    def __init__(self, model: ReIDModel, *, max_size: int | None = None, max_age: float | None = None) -> None:
        if not isinstance(model, ReIDModel):
            raise InputError(f"A Gallery needs the ReIDModel whose embeddings it holds, got {type(model).__name__}.")
        if max_age is not None and _number("max_age", max_age) <= 0:
            raise InputError(f"max_age must be above 0 seconds, got {max_age!r}.")
        self._state = file.State(
            None if max_size is None else positive("max_size", max_size), None if max_age is None else float(max_age)
        )
        self._fingerprint = model.loaded.fingerprint()
        self._store = Store(model.embedding_dim)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """Return the number of rows."""
        with self._lock:
            self._expire()
            return self._store.count

    @property
    def labels(self) -> list[Label]:
        """Each label once."""
        with self._lock:
            self._expire()
            return list(dict.fromkeys(self._store.column("label").tolist()))

    def add(
        self,
        labels: Label | Iterable[Label],
        embeddings: ArrayLike,
        *,
        valid: ArrayLike | None = None,
        camera: Label | Iterable[Label | None] | None = None,
        time: ArrayLike | None = None,
    ) -> None:
        """Add the valid rows. `labels`, `camera` and `time` are each one value for all rows, or one a row."""
        rows, mask, lengths = self._checked(embeddings, valid)
        tags = _tags(labels, camera, time, mask)
        with self._lock:
            self._stamp(tags, given=time is not None)
            whole = [label for label in tags["label"].tolist() if isinstance(label, int)]
            self._state.next_label = max(self._state.next_label, max(whole, default=0) + 1)
            wanted = np.flatnonzero(mask)
            for start in range(0, len(wanted), BLOCK):
                part = wanted[start : start + BLOCK]
                self._append(rows[part] / lengths[part, None], tags[start : start + BLOCK])

    def remove(self, labels: Label | Iterable[Label]) -> int:
        """Remove every row of these labels, and return how many there were."""
        unwanted = {_label("A label", label) for label in ([labels] if _is_single(labels) else labels)}  # type: ignore[union-attr]
        with self._lock:
            return self._drop(lambda tags: np.array([label in unwanted for label in tags["label"].tolist()], bool))

    def expire(self, before: float) -> int:
        """Remove the rows that were added or last matched before this time, and return how many there were."""
        cutoff = _number("before", before)
        with self._lock:
            return self._drop(lambda tags: tags["used"] < cutoff)

    def search(self, embeddings: ArrayLike, *, k: int = 5, valid: ArrayLike | None = None) -> Matches:
        """Return the `k` nearest rows to each embedding, exactly.

        A label with several rows can appear several times.
        """
        queries, mask = self._queries(embeddings, valid)
        shape = len(mask), positive("k", k)
        if shape[0] * shape[1] > _MAX_MATCHES:
            raise InputError(f"{shape[0]} queries with k={k} are above the limit of {_MAX_MATCHES:,} matches. Lower k.")
        positions = np.full(shape, -1)
        found = np.full(shape, np.nan, np.float32)
        with self._lock:
            self._expire()
            positions[mask], found[mask] = self._store.nearest(queries, shape[1])
            tags = self._store.tags_at(positions)
        return Matches(tags["label"].copy(), found, tags["camera"].copy(), tags["time"].copy())

    def identify(
        self,
        embeddings: ArrayLike,
        *,
        threshold: float,
        valid: ArrayLike | None = None,
        camera: Label | None = None,
        time: float | None = None,
        views: int = 1,
    ) -> list[Label | None]:
        """Label each person in one frame, never the same label twice, with None for an invalid row.

        The nearest pairs are settled first. A stranger is enrolled under a whole number that has not been used.

        Args:
            threshold: The largest cosine distance that means "the same person". `calibrate` finds it.
            views: A match that is beyond half the threshold is added too, until its label has this many rows.
        """
        queries, mask = self._queries(embeddings, valid)
        if not 0 <= _number("threshold", threshold) <= 2:
            raise InputError(f"threshold is a cosine distance, from 0 to 2, and {threshold} is not.")
        views = positive("views", views)
        tags = _tags(0, camera, time, mask)
        with self._lock:
            self._stamp(tags, given=time is not None)
            self._expire()
            matched = self._assign(queries, threshold)
            enrolled = np.zeros(len(queries), bool)
            known = self._store.column("label") if views > 1 and matched else None
            for row in range(len(queries)):
                if row in matched:
                    tags["label"][row], distance, position = matched[row]
                    kept, kept_tags = self._store.take(position)
                    kept_tags["used"] = max(kept_tags["used"][0], tags["used"][row])
                    self._store.append(kept, kept_tags)
                    novel = known is not None and distance > threshold / 2
                    enrolled[row] = novel and np.count_nonzero(known == tags["label"][row : row + 1]) < views
                else:
                    tags["label"][row] = self._state.next_label
                    enrolled[row] = True
                    self._state.next_label += 1
            self._append(queries[enrolled], tags[enrolled])
        answers = iter(tags["label"].tolist())
        return [next(answers) if is_valid else None for is_valid in mask]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to exactly this path. An older file stays whole until the new one is."""
        with self._lock:
            self._expire()
            file.write(user_path(path), self._fingerprint, self._state, self._store)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: ReIDModel, *, check: bool = True) -> Gallery:
        """Open a saved gallery. Unless `check` is False, a model with other weights or preprocessing is refused."""
        gallery = cls(model)
        ours = gallery._fingerprint
        theirs, gallery._state, gallery._store = file.read(user_path(path))
        remedy = "Use that model, or embed the pictures again."
        if gallery._store.width != model.embedding_dim:
            raise ModelError(
                f"{path} holds {gallery._store.width}-d rows from {theirs.model}, and {model.info.source} gives "
                f"{model.embedding_dim}-d rows. {remedy}"
            )
        if check and not ours.likeness(theirs) >= ours.min_likeness(theirs):
            raise ModelError(
                f"{path} was made with {theirs.model}, and {model.info.source} has other weights or preprocessing: "
                f"their fingerprints have a cosine of {ours.likeness(theirs):.2f}, where one model reaches "
                f"{ours.min_likeness(theirs)}. {remedy} check=False opens it anyway."
            )
        gallery._fingerprint = theirs  # It describes the rows, so it must not drift from save to save.
        return gallery

    def _checked(self, embeddings: ArrayLike, valid: ArrayLike | None) -> tuple[Array, Mask, Array]:
        rows, mask, lengths = measured_rows(embeddings, valid, "the embeddings", "`valid`")
        if len(rows) and rows.shape[1] != self._store.width:
            raise InputError(
                f"The embeddings hold {rows.shape[1]} values and the gallery's {self._store.width}. Use its model."
            )
        return rows, mask, lengths

    def _queries(self, embeddings: ArrayLike, valid: ArrayLike | None) -> tuple[Rows, Mask]:
        rows, mask, lengths = self._checked(embeddings, valid)
        return (rows[mask] / lengths[mask, None]).astype(np.float32), mask

    def _assign(self, queries: Rows, threshold: float) -> dict[int, tuple[Label, float, int]]:
        """Match rows to labels, nearest pairs first. Gives each match's label, distance and position in the store."""
        k = 16
        while True:
            positions, found = self._store.nearest(queries, k)
            labels = self._store.tags_at(positions)["label"]
            matched: dict[int, tuple[Label, float, int]] = {}
            taken: set[Label] = set()
            rows, columns = np.nonzero(found <= threshold)
            for row, column in sorted(zip(rows.tolist(), columns.tolist(), strict=True), key=found.__getitem__):
                if row not in matched and labels[row, column] not in taken:
                    matched[row] = labels[row, column], float(found[row, column]), int(positions[row, column])
                    taken.add(labels[row, column])
            # A row whose candidates all went to others may have more beyond the first k.
            if all(row in matched or found[row, -1] > threshold for row in range(len(queries))):
                return matched
            k *= 8

    def _now(self) -> float:
        return wall_clock.time() if self._state.clock is None else self._state.clock

    def _cutoff(self) -> float:
        return self._now() - (self._state.max_age or math.inf)

    def _stamp(self, tags: Array, *, given: bool) -> None:
        if not given:
            tags["time"] = self._now()
        elif len(tags):
            latest = float(tags["time"].max())
            self._state.clock = latest if self._state.clock is None else max(latest, self._state.clock)
        tags["used"] = tags["time"]

    def _append(self, rows: Array, tags: Array) -> None:
        self._store.append(rows, tags)
        self._store.drop_oldest(self._state.max_size or math.inf, self._cutoff())
        self._store.tidy()

    def _expire(self) -> None:
        """Drop every row that is too old. Adding looks only at the oldest rows, to stay quick."""
        if self._state.max_age:
            cutoff = self._cutoff()
            self._drop(lambda tags: tags["used"] < cutoff)

    def _drop(self, unwanted: Any) -> int:
        count = self._store.drop_where(unwanted)
        self._store.tidy()
        return count


def _tags(labels: Any, camera: Any, time: Any, mask: Mask) -> Array:
    """Return the valid rows' tags. What is given for an invalid row is not looked at."""

    def each(name: str, values: Any) -> list[Any]:
        if _is_single(values):
            return [values] * int(mask.sum())
        if isinstance(values, (Set, Mapping)) or len(values := list(values)) != len(mask):
            raise InputError(f"There are {len(mask)} embeddings, so {name} must be one value or a list of {len(mask)}.")
        return [value for value, is_valid in zip(values, mask, strict=True) if is_valid]

    tags = np.empty(int(mask.sum()), TAGS)
    tags["label"] = [_label("A label", label) for label in each("labels", labels)]
    tags["camera"] = [None if name is None else _label("A camera", name) for name in each("camera", camera)]
    if time is not None:
        tags["time"] = [_number("time", moment) for moment in each("time", time)]
    return tags


def _is_single(value: object) -> bool:
    return isinstance(value, (str, bytes)) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def _label(what: str, value: object) -> Label:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return int(value)
    raise InputError(f"{what} must be text or a whole number, got {value!r}. Convert it with str() or int().")


def _number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    return float(value)
