"""One pass over one segment: decode it, detect where something moves, track, and embed."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.detection import Detector, checked_boxes
from reidrt.footage import Video
from reidrt.identity import TrackCutter, Tracklet
from reidrt.images import overlaps
from reidrt.model import ReIDModel
from reidrt.video.motion import LOOK_SECONDS, ActivityMeter, Look, Reason, looks_at
from reidrt.video.observations import BOX, TRACKLET, Observations
from reidrt.video.tracking import Tracker

Finder: TypeAlias = Detector | Callable[[Pixels], Any]

_MIN_MISSING_SECONDS = 2.0  # Not every container says how long its last frame is shown.
_JOLT = 0.3  # A rise in a box's activity, from one look to the next, that no movement gives.
_MAX_GREY_SPREAD = 1.5  # Of the differences between colours, over a frame. An even tint is grey too.

# A new track is followed back through weak boxes, for so many looks, while each overlaps the next this much.
_BACKWARD_LOOKS = 20
_BACKWARD_OVERLAP = 0.3

# While much movement has no box, the frame is tried in each other orientation. The wait doubles each time.
_TRIAL_SECONDS = 0.5, 60.0
_TURN_LEAD = 2.5  # Another orientation wins with this many times the sum of sure scores, and as much more.


class Journal(Protocol):
    """Keeps detections for a run that is stopped in mid-segment. A key is a position and a number of turns."""

    def get(self, key: tuple[int, int]) -> Array | None: ...

    def put(self, key: tuple[int, int], detections: Array) -> None: ...


class Workers(NamedTuple):
    """What a pass runs on. `progress` gets a position, and `ahead` is how many looks may wait for the pool."""

    model: ReIDModel
    progress: Callable[[int], None] = lambda _: None
    pool: Executor | None = None
    ahead: int = 0
    decoder_threads: int = 1


@dataclass(frozen=True)
class Observer:
    """All that a segment's observations depend on, but for the ReID model."""

    detector: Finder
    min_score: float
    frame_rate: float | None

    def detect(self, frame: Pixels, pixel_aspect: float = 1.0) -> Array:
        if isinstance(self.detector, Detector):
            return self.detector(frame, pixel_aspect=pixel_aspect)
        return checked_boxes(self.detector(frame), frame.shape, getattr(self.detector, "__name__", "that was given"))

    def observe(self, path: Path, journal: Journal, workers: Workers) -> Observations:
        try:
            return _Pass(self, path, journal, workers, 0).run()
        except _TurnedError as turned:
            quarter_turns = turned.args[0]
        return _Pass(self, path, journal, workers, quarter_turns).run()


class _TurnedError(Exception):
    """Says by how many quarter turns the frames show more people."""


class _Pass:
    def __init__(self, observer: Observer, path: Path, journal: Journal, workers: Workers, quarter_turns: int) -> None:
        self._observer = observer
        self._journal = journal
        self._workers = workers
        self._quarter_turns = quarter_turns
        self._video = Video(path, True, quarter_turns, workers.decoder_threads)
        self._tracker = Tracker(observer.min_score)
        self._cutter = TrackCutter(None, memory=10)
        self._meter = ActivityMeter()
        self._activities: dict[int, float] = {}
        self._times: list[float] = []
        self._boxes = bytearray()
        self._tracklets: dict[Tracklet, int] = {}
        self._grey: set[Tracklet] = set()
        self._weak: deque[tuple[int, Array]] = deque(maxlen=_BACKWARD_LOOKS)
        self._last_track = -1
        self._turn_scores = np.zeros(4)
        self._trial_wait = _TRIAL_SECONDS[0]
        self._tried_at = np.zeros(2)

    def run(self) -> Observations:
        outages = []
        changes = []
        size = shown = (0, 0)
        detections = np.empty((0, 5))
        with closing(self._video):
            aspect = self._video.pixel_aspect()
            for look, frame, found in self._detected(float(aspect)):
                size = max(size, frame.shape[:2])
                shown = shown if shown[0] else (frame.shape[1] * float(aspect), frame.shape[0])
                detections = detections if found is None else found
                if look.follows_outage:
                    outages.append(look.position)
                    self._tracker.reset()
                    self._cutter.reset()
                    self._weak.clear()
                if look.reason is Reason.CHANGE:
                    changes.append(look.position)
                self._follow(look, frame, detections, np.tile(shown, 2))
                self._try_turning(frame, detections, float(aspect))
                self._workers.progress(look.position)
        return self._observations(outages, changes, size, (aspect.numerator, aspect.denominator))

    def _detected(self, aspect: float) -> Iterator[tuple[Look, Pixels, Array | None]]:
        """Decode on this thread, and convert and detect on the pool's. Corners are shares of the frame."""

        def detect(look: Look) -> tuple[Look, Pixels, Array | None]:
            frame = self._video.as_bgr(look.frame)
            key = look.position, self._quarter_turns
            found = self._journal.get(key)
            if found is None and look.reason is not Reason.HELD:
                found = self._observer.detect(frame, aspect) / [*frame.shape[1::-1] * 2, 1]
                self._journal.put(key, found)
            return look, frame, found

        looks = looks_at(self._video, self._observer.frame_rate, self._times)
        if self._workers.pool is None:
            yield from map(detect, looks)
            return
        pending: deque[Future[tuple[Look, Pixels, Array | None]]] = deque()
        for look in looks:
            pending.append(self._workers.pool.submit(detect, look))
            while pending and (len(pending) > self._workers.ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _follow(self, look: Look, frame: Pixels, detections: Array, shown: Array) -> None:
        """Track a look's detections, cut the tracks, and embed the crops that add most."""
        ids = self._tracker.update(detections * [*shown, 1], look.time)
        tracked = detections[ids >= 0]
        tracks = ids[ids >= 0].tolist()
        activities = self._meter.measure(look, tracks, tracked[:, :4])
        before, self._activities = self._activities, dict(zip(tracks, activities, strict=True))
        jolted = [track for track, now in self._activities.items() if now - before.get(track, np.nan) > _JOLT]
        tracklets, seconds = self._cutter.advance(look.position, look.time, tracked[:, :4] * shown, tracks, jolted)
        for track, tracklet, box, activity in zip(tracks, tracklets, tracked, activities, strict=True):
            self._add_box(look.position, tracklet, box, activity)
            if track > self._last_track:
                self._follow_back(tracklet, box)
        self._last_track = max([self._last_track, *tracks])
        weak = detections[ids < 0]
        is_apart = (overlaps(weak[:, :4], tracked[:, :4]) < _BACKWARD_OVERLAP).all(axis=1)
        self._weak.append((look.position, weak[is_apart]))
        if picks := np.flatnonzero(seconds).tolist():
            corners = tracked[picks, :4] * np.tile(frame.shape[1::-1], 2)
            embeddings, valid = self._workers.model.embed_boxes(frame, corners, on_invalid="ignore", return_valid=True)
            samples = frame[:: len(frame) // 32 + 1, :: len(frame) // 32 + 1].reshape(-1, 3).astype(np.float32)
            is_grey = np.diff(samples).std(axis=0).max() < _MAX_GREY_SPREAD
            for index, embedding in zip(np.array(picks)[valid].tolist(), embeddings[valid], strict=True):
                tracklets[index].add_crop(embedding, seconds[index])
                self._grey.update([tracklets[index]] * bool(is_grey))

    def _follow_back(self, tracklet: Tracklet, box: Array) -> None:
        """Give a new track the weak boxes that led up to it."""
        for age in range(1, len(self._weak) + 1):
            position, weak = self._weak[-age]
            shared = overlaps(box[None, :4], weak[:, :4])[0]
            if shared.max(initial=0) < _BACKWARD_OVERLAP:
                return
            box = weak[shared.argmax()]
            self._weak[-age] = position, np.delete(weak, shared.argmax(), axis=0)
            self._add_box(position, tracklet, box, np.nan)

    def _add_box(self, position: int, tracklet: Tracklet, box: Array, activity: float) -> None:
        number = self._tracklets.setdefault(tracklet, len(self._tracklets))
        self._boxes += np.array((position, number, box[:4], box[4], activity), BOX).tobytes()

    def _try_turning(self, frame: Pixels, detections: Array, aspect: float) -> None:
        """Raise _TurnedError once it is clear that the camera lies on its side or head."""
        seconds = self._meter.movement.sum(axis=(1, 2))
        moving, unexplained = seconds - self._tried_at
        if moving < self._trial_wait or self._quarter_turns or not isinstance(self._observer.detector, Detector):
            return
        self._tried_at = seconds
        if unexplained < moving / 3:
            return
        for turns in range(4):
            turned = np.ascontiguousarray(np.rot90(frame, turns))
            scores = (self._observer.detect(turned, aspect ** (-1) ** turns) if turns else detections)[:, 4]
            self._turn_scores[turns] += scores[scores >= self._observer.min_score].sum()
        best = int(self._turn_scores.argmax())
        if self._turn_scores[best] > _TURN_LEAD * (self._turn_scores[0] + 1):
            raise _TurnedError(best)
        if not best:
            self._trial_wait = min(2 * self._trial_wait, _TRIAL_SECONDS[1])

    def _observations(
        self, outages: list[int], changes: list[int], size: tuple[int, ...], aspect: tuple[int, int]
    ) -> Observations:
        """Gather the results, turned back to the frames as a player shows them."""
        boxes = np.frombuffer(self._boxes, BOX)
        for _ in range(self._quarter_turns):
            left, top, right, bottom = boxes["corners"].T
            boxes["corners"] = np.column_stack([1 - bottom, left, 1 - top, right])
        order = -1 if self._quarter_turns % 2 else 1
        tracks: dict[int, int] = {}
        tracklets = [
            (tracks.setdefault(own.track, len(tracks)), own.cut_before.value, own.visible_seconds, own in self._grey)
            for own in self._tracklets
        ]
        sums = np.zeros((len(tracklets), self._workers.model.embedding_dim), np.float32)
        for own, number in self._tracklets.items():
            sums[number] = 0 if own.embedding_sum is None else own.embedding_sum
        last_step = np.median(np.diff(self._times[-9:])) if len(self._times) > 1 else LOOK_SECONDS
        return Observations(
            np.append(self._times, self._times[-1] + last_step),
            np.array(outages, np.int64),
            np.array(changes, np.int64),
            np.array(self._video.key_frames, np.int64).reshape(-1, 2),
            boxes,
            np.array(tracklets, TRACKLET),
            sums,
            np.rot90(self._meter.movement, -self._quarter_turns, (1, 2)),
            np.array(size[::order]),
            np.array(aspect[::order]),
            np.array(self._quarter_turns),
            np.array(list(self._losses()), str),
        )

    def _losses(self) -> Iterator[str]:
        packets = self._video.packets
        assert packets, "it has been read"
        if (intact := packets.intact_frames()) is not None:
            yield f"is damaged and has lost frames after its first {intact}. Later times may be too early."
        elif packets.missing_seconds > _MIN_MISSING_SECONDS:
            yield f"is cut short or damaged: at least its last {packets.missing_seconds:.0f} seconds cannot be read."
        if self._video.undecodable > 1:  # A recording that was stopped may end in half a frame.
            yield f"is damaged: {self._video.undecodable} frames cannot be decoded, so nobody is found in them."
