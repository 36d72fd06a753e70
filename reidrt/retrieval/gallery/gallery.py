"""The Gallery: labelled embeddings to search, and ids that outlast a track."""

from __future__ import annotations

import io
import math
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, Embeddings, Mask
from reidrt.errors import InputError, ModelError, reason
from reidrt.files import atomic_file, user_path, writing
from reidrt.loading import positive
from reidrt.model import ReIDModel
from reidrt.parity import Fingerprint
from reidrt.retrieval.distance import measured_rows
from reidrt.retrieval.gallery import file
from reidrt.retrieval.gallery.contents import Contents
from reidrt.retrieval.gallery.store import BLOCK, Filter, Store
from reidrt.retrieval.gallery.tags import Label, as_number, is_among, is_single, label_set, tags_of

_MAX_MATCHES = 50_000_000

_T = TypeVar("_T")
_Stamp: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class Matches:
    """(N, k) arrays, nearest first, of the matched rows' labels, cosine distances and tags.

    Past the gallery's last row, the label is None and the distance infinite. An invalid query has None and NaN.
    """

    labels: Array
    distances: Embeddings
    cameras: Array
    times: Array


class Gallery:
    """Embeddings of one model, each with a label (text or a whole number), a camera and a time. It is thread-safe.

    Each call changes it whole or not at all, also under Ctrl-C.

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
        if max_age is not None and as_number("max_age", max_age) <= 0:
            raise InputError(f"max_age must be above 0 seconds, got {max_age!r}.")
        size = None if max_size is None else positive("max_size", max_size)
        age = None if max_age is None else float(max_age)
        self._start(model.fingerprint(), Contents(Store(model.embedding_dim), size, age))

    def _start(self, fingerprint: Fingerprint, contents: Contents) -> None:
        self._fingerprint = fingerprint
        self._contents = contents
        self._lock = threading.RLock()  # Re-entrant, for a signal handler that saves.
        self._is_changing = False
        self.own_files: dict[Path, tuple[_Stamp, ...]] = {}

    def __len__(self) -> int:
        """Return the number of rows."""
        contents = self._contents
        return contents.store.count_of(contents.unexpired())

    def __getstate__(self) -> bytes:
        content = io.BytesIO()
        file.write(content, self._fingerprint, self._contents)
        return content.getvalue()

    def __setstate__(self, content: bytes) -> None:
        self._start(*file.read(io.BytesIO(content), "The pickled gallery"))

    @property
    def labels(self) -> list[Label]:
        """Each label once."""
        contents = self._contents
        return list(dict.fromkeys(contents.store.column("label", contents.unexpired()).tolist()))

    def add(
        self,
        labels: Label | Iterable[Label],
        embeddings: ArrayLike,
        *,
        valid: ArrayLike | None = None,
        camera: Label | Iterable[Label | None] | None = None,
        time: ArrayLike | None = None,
    ) -> None:
        """Add the valid rows. `labels`, `camera` and `time` are each one value for all rows, or one per row."""
        rows, mask, lengths = self._checked(embeddings, valid)
        tags = tags_of(labels, camera, time, mask)
        latest = _latest(time, tags)

        def change(contents: Contents) -> None:
            contents.stamp(tags, latest)
            whole = [label for label in tags["label"].tolist() if isinstance(label, int)]
            contents.next_label = max(contents.next_label, max(whole, default=0) + 1)
            (wanted,) = mask.nonzero()
            for start in range(0, len(wanted), BLOCK):
                part = wanted[start : start + BLOCK]
                contents.append(rows[part] / lengths[part, None], tags[start : start + BLOCK])

        self._change(change)

    def remove(self, labels: Label | Iterable[Label]) -> int:
        """Remove every row of these labels, and return how many there were."""
        unwanted = label_set("A label", labels)
        return self._change(lambda contents: contents.drop(lambda tags: is_among(tags["label"], unwanted)))

    def expire(self, before: float) -> int:
        """Remove the rows that were added or last matched before this time, and return how many there were."""
        cutoff = as_number("before", before)
        return self._change(lambda contents: contents.drop(lambda tags: tags["used"] < cutoff))

    def search(
        self,
        embeddings: ArrayLike,
        *,
        k: int = 5,
        valid: ArrayLike | None = None,
        camera: Label | Iterable[Label] | None = None,
        since: float | None = None,
        until: float | None = None,
    ) -> Matches:
        """Return the `k` nearest rows to each embedding, exactly. A label with several rows can appear several times.

        Args:
            camera: Search only the rows of this camera, or of these.
            since, until: Search only the rows whose time lies between these two, or at either.
        """
        queries, mask = self._queries(embeddings, valid)
        shape = len(mask), positive("k", k)
        if shape[0] * shape[1] > _MAX_MATCHES:
            raise InputError(f"{shape[0]} queries with k={k} are above the limit of {_MAX_MATCHES:,} matches. Lower k.")
        positions = np.full(shape, -1)
        found = np.full(shape, np.nan, np.float32)
        contents = self._contents
        wanted = _filter(contents.unexpired(), camera, since, until)
        positions[mask], found[mask] = contents.store.nearest(queries, shape[1], wanted)
        tags = contents.store.tags_at(positions)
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
        exclude: Label | Iterable[Label | None] | None = None,
    ) -> list[Label | None]:
        """Label each person in one frame, never the same label twice, with None for an invalid row.

        The nearest pairs are settled first. A stranger is enrolled under a whole number that has not been used.

        Args:
            threshold: The largest cosine distance that means "the same person". It must be stricter than a tracker's,
                since everyone in the gallery is a candidate.
            views: A match that is beyond half the threshold is added too, until its label has this many rows.
            exclude: Labels that nobody may get, such as those of the people who are on screen already.
        """
        queries, mask = self._queries(embeddings, valid)
        if not 0 <= as_number("threshold", threshold) <= 2:
            raise InputError(f"threshold is a cosine distance, from 0 to 2, and {threshold} is not.")
        views = positive("views", views)
        excluded = label_set("A label to exclude", exclude)
        tags = tags_of(0, camera, time, mask)
        latest = _latest(time, tags)

        def change(contents: Contents) -> None:
            contents.stamp(tags, latest)
            contents.identify(queries, tags, threshold, views, excluded)

        self._change(change)
        answers = iter(tags["label"].tolist())
        return [next(answers) if is_valid else None for is_valid in mask]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to exactly this path. An older file stays whole until the new one is. A signal handler may call it.

        It refuses to replace a file that another writer has changed since this gallery loaded or saved it.
        """
        self.save_guarded(path, replaces="unchanged")

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: ReIDModel | None = None, *, check: bool = True) -> Gallery:
        """Open a saved gallery. Unless `check` is False, a model with other weights or preprocessing is refused.

        Without a model nothing can be checked. That is for a process that only matches embeddings which others made.
        """
        source = user_path(path)
        try:
            content = source.open("rb")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot open the gallery {source}: {reason(error)}. Check the path.") from error
        gallery = cls.__new__(cls)
        with content:
            gallery._start(*file.read(content, source))  # Its fingerprint describes the rows, and must not drift.
            gallery.own_files[Path(os.path.realpath(source))] = (_stamp(os.fstat(content.fileno())),)
        if model is not None:
            gallery.check_model(model, path, strictly=check)
        return gallery

    # For reidrt's other parts. These are not part of the public API.

    @property
    def next_label(self) -> int:
        return self._contents.next_label

    @property
    def linker_state(self) -> dict[str, Any] | None:
        """What a Linker has saved beside its rows. Under "people" is something for each label."""
        return self._contents.linker

    @linker_state.setter
    def linker_state(self, state: dict[str, Any] | None) -> None:
        self._change(lambda contents: setattr(contents, "linker", state))

    def save_guarded(self, path: str | os.PathLike[str], *, replaces: Literal["own", "unchanged", "any"]) -> None:
        """Save over any file, over any that has not changed since it was read or written, or only over such a one."""
        given = user_path(path)
        with self._lock, writing(given):
            target = Path(os.path.realpath(given))  # Through a link, so that the link stays one.
            with atomic_file(target) as content:
                file.write(content, self._fingerprint, self._contents)
                content.flush()
                os.fsync(content.fileno())  # Before the check, so that the renaming follows that at once.
                ours = self.own_files.get(target, ())
                present = (_stamp(target.stat()),) if target.exists() else ()
                if replaces != "any" and ours and present and present[0] not in ours:
                    raise InputError(
                        f"Another writer has saved {given} since it was read here, and saving would drop their "
                        "rows. Save under another name, or load it again."
                    )
                if replaces == "own" and not ours and present and target.stat().st_size:
                    raise InputError(
                        f"{given} exists and was never read here, so saving would drop all that it holds. Go on from "
                        "it with Linker.load, save under another name, or pass overwrite=True."
                    )
                # Both count as ours, whichever side of the renaming an interrupt falls on.
                self.own_files[target] = (*present, _stamp(os.fstat(content.fileno())))

    def reserve_labels(self, next_label: int) -> None:
        self._change(lambda contents: setattr(contents, "next_label", max(next_label, contents.next_label)))

    def entries(self) -> Iterator[tuple[Embeddings, Label, Label | None, float]]:
        """Yield each row with its label, camera and time, the one that was used longest ago first."""
        contents = self._contents
        for rows, tags in contents.store.contents(contents.unexpired()):
            yield from zip(rows, *(tags[name].tolist() for name in ("label", "camera", "time")), strict=True)

    def check_model(self, model: ReIDModel, name: object, *, strictly: bool = True) -> None:
        """Refuse a model whose rows are of another length or, `strictly`, mean something else."""
        if not isinstance(model, ReIDModel):
            raise InputError(f"A Gallery needs the ReIDModel whose embeddings it holds, got {type(model).__name__}.")
        theirs = self._fingerprint
        ours = model.fingerprint()
        remedy = "Use that model, or embed the pictures again."
        if self._contents.store.width != model.embedding_dim:
            raise ModelError(
                f"{name} holds {self._contents.store.width}-d rows from {theirs.model}, and {model.info.source} gives "
                f"{model.embedding_dim}-d rows. {remedy}"
            )
        if strictly and not ours.resizes_like(theirs):
            raise ModelError(
                f"{name} was made with other preprocessing: its crops were resized by '{theirs.resizing}', and "
                f"{model.info.source} is set to '{ours.resizing}'. {remedy} check=False opens it anyway."
            )
        if strictly and not ours.likeness(theirs) >= ours.min_likeness(theirs):
            raise ModelError(
                f"{name} was made with {theirs.model}, and {model.info.source} has other weights or preprocessing: "
                f"their fingerprints have a cosine of {ours.likeness(theirs):.2f}, where one model reaches "
                f"{ours.min_likeness(theirs)}. {remedy} check=False opens it anyway."
            )

    def _change(self, change: Callable[[Contents], _T]) -> _T:
        """Make a change on a copy, and then take that in one assignment, which no interrupt can cut in two."""
        with self._lock:
            callers = traceback.walk_stack(sys._getframe(1)) if self._is_changing else ()
            if any(frame.f_code is Gallery._change.__code__ and frame.f_locals["self"] is self for frame, _ in callers):
                raise InputError("A signal handler may read or save a gallery, but not change it in mid-change.")
            contents = self._contents.next_version(after_failure=self._is_changing)
            self._is_changing = True
            result = change(contents)
            self._contents = contents
            self._is_changing = False
            return result

    def _checked(self, embeddings: ArrayLike, valid: ArrayLike | None) -> tuple[Array, Mask, Array]:
        rows, mask, lengths = measured_rows(embeddings, valid, "the embeddings", "`valid`")
        if len(rows) and rows.shape[1] != (width := self._contents.store.width):
            raise InputError(f"The embeddings hold {rows.shape[1]} values and the gallery's {width}. Use its model.")
        return rows, mask, lengths

    def _queries(self, embeddings: ArrayLike, valid: ArrayLike | None) -> tuple[Embeddings, Mask]:
        rows, mask, lengths = self._checked(embeddings, valid)
        return (rows[mask] / lengths[mask, None]).astype(np.float32), mask


def _latest(time: Any, tags: Array) -> float | None:
    """Return the latest time that a call gave. A frame with nobody in it has a time too."""
    if time is not None and len(tags):
        return float(tags["time"].max())
    return as_number("time", time) if time is not None and is_single(time) else None


def _filter(unexpired: Filter | None, camera: Any, since: float | None, until: float | None) -> Filter | None:
    filters = [unexpired] if unexpired else []
    if camera is not None:
        cameras = label_set("A camera", camera)
        filters.append(lambda tags: is_among(tags["camera"], cameras))
    if since is not None or until is not None:
        start = -math.inf if since is None else as_number("since", since)
        end = math.inf if until is None else as_number("until", until)
        filters.append(lambda tags: (tags["time"] >= start) & (tags["time"] <= end))
    if len(filters) < 2:
        return filters[0] if filters else None
    return lambda tags: np.asarray(np.logical_and.reduce([wanted(tags) for wanted in filters]))


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns
