"""StreamEmbedder: running the network only on the boxes where appearance can matter."""

import threading
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, Embeddings
from reidrt.errors import InputError
from reidrt.images import MAX_COMPARED, BoxOptions, Scene, continuations, overlaps
from reidrt.loading import positive
from reidrt.model import ReIDModel

# A detector's boxes jitter, so only large changes of size, and of the colour of their middles, mean anything.
_PATCHES = (1, 2)  # Top and trousers.
_MAX_COLOUR_CHANGE = 36  # Of 255, on average.
_MAX_GROWTH = 1.6


class _Seen(NamedTuple):
    """One frame's valid boxes. The fields from `embeddings` on are from when the network last ran on each."""

    boxes: Array
    speeds: Array
    ages: Array
    embeddings: Array
    looks: Array
    sizes: Array
    crowded: Array


class StreamEmbedder:
    """A `get_features` for one video that repeats a box's last embedding while nothing can have gone wrong with it.

    >>> StrongSort(reid_model=StreamEmbedder(model))

    The network runs on a box that is new, overlaps another, has just stopped overlapping, has changed in size or
    colour, or is due. An old row is repeated as it was. An average of old rows would lie nearer to everybody, and
    so undo the tracker's threshold.

    Args:
        interval: A box is due after this many frames. More is faster and less accurate, and 1 repeats nothing.
        box_format, color, on_invalid: As for `ReIDModel.embed_boxes`.

    Attributes:
        requested: How many boxes it has been given.
        computed: On how many of them the network ran.
    """

    def __init__(
        self,
        model: ReIDModel,
        *,
        interval: int = 4,
        box_format: str = "xyxy",
        color: str = "bgr",
        on_invalid: str = "warn",
    ) -> None:
        if not isinstance(model, ReIDModel):
            raise InputError(f"A StreamEmbedder needs a ReIDModel, got {type(model).__name__}.")
        self._model = model
        self._interval = positive("interval", interval)
        self._options = BoxOptions(box_format, color, on_invalid)
        self._lock = threading.Lock()
        self._last: _Seen | None = None
        self.embedding_dim = model.embedding_dim
        self.input_shape = model.input_shape
        self.requested = self.computed = 0

    def get_features(self, xyxy: ArrayLike, frame: ArrayLike) -> Embeddings:
        """Return one row per box. Call it once per frame, in order."""
        scene = self._model.scene(frame, xyxy, self._options)
        places = np.flatnonzero(scene.valid)
        now = self._new(scene, places)
        with self._lock:
            if self._last and max(len(places), len(self._last.boxes)) <= MAX_COMPARED:
                self._inherit(now, self._last)
            fresh = now.ages == 0
            wanted = np.zeros_like(scene.valid)
            wanted[places[fresh]] = True
            embeddings = self._model.embed_picked(scene, wanted)
            now.embeddings[fresh] = embeddings[wanted]
            embeddings[places] = now.embeddings
            self._last = now
            self.requested += len(embeddings)
            self.computed += int(fresh.sum())
        return embeddings

    def reset(self) -> None:
        """Forget the last frame, as after a seek. The counts stay."""
        with self._lock:
            self._last = None

    def warmup(self) -> None:
        self._model.warmup()

    def _new(self, scene: Scene, places: Array) -> _Seen:
        """Describe the boxes as if all were new."""
        boxes = scene.corners[places].astype(np.float64)
        count = len(places)
        looks = np.empty((count, *_PATCHES[::-1], 3), np.float32)
        for look, (left, top, right, bottom) in zip(looks, scene.corners[places].tolist(), strict=True):
            down = (bottom - top) // 6
            across = (right - left) // 4
            middle = scene.pixels[top + down : bottom - down, left + across : right - across]
            sample = middle[:: down // 6 + 1, :: across // 6 + 1]
            look[:] = cv2.resize(sample, _PATCHES, interpolation=cv2.INTER_AREA)
        crowded = (overlaps(boxes, boxes) > 0).sum(axis=1) > 1 if count <= MAX_COMPARED else np.ones(count, bool)
        embeddings = np.empty((count, self.embedding_dim), np.float32)
        sizes = boxes[:, 2:] - boxes[:, :2]
        return _Seen(boxes, np.zeros((count, 2)), np.zeros(count, int), embeddings, looks, sizes, crowded)

    def _inherit(self, now: _Seen, last: _Seen) -> None:
        """Carry the last frame's rows over to the boxes that need no new one."""
        old, new = continuations(last.boxes + np.tile(last.speeds, 2), now.boxes)
        moved = now.boxes[new] - last.boxes[old]
        now.speeds[new] = (last.speeds[old] + (moved[:, :2] + moved[:, 2:]) / 2) / 2
        kept = (
            (last.ages[old] + 1 < self._interval)
            & ~(now.crowded[new] | last.crowded[old])
            & (np.abs(np.log(now.sizes[new] / last.sizes[old])).max(axis=1) < np.log(_MAX_GROWTH))
            & (np.abs(now.looks[new] - last.looks[old]).mean(axis=(1, 2, 3)) < _MAX_COLOUR_CHANGE)
        )
        old = old[kept]
        new = new[kept]
        now.ages[new] = last.ages[old] + 1
        now.embeddings[new] = last.embeddings[old]
        now.looks[new] = last.looks[old]
        now.sizes[new] = last.sizes[old]
