"""Embedding the boxes on a video or a folder of frames."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from reidrt.arrays import Array, Embeddings, Mask, Pixels
from reidrt.errors import without_remedy
from reidrt.footage import Footage, Unreadable
from reidrt.model import ReIDModel
from reidrt.scheduling import seeded_embedding

_T = TypeVar("_T")
# Frames are embedded together until they have enough boxes to fill the lanes, or take this much memory.
_GROUP_BOXES = 64
_GROUP_BYTES = 32 << 20


class Embedded(NamedTuple):
    """`problems` tell of images that could not be read."""

    embeddings: Embeddings
    valid: Mask
    problems: list[str]


def embed_footage(model: ReIDModel, footage: Footage, frames: Iterable[tuple[int, Array]]) -> Embedded:
    """Embed the boxes of rising frame positions, of which there is at least one."""
    embeddings, masks, problems = zip(*embed_each_frame(model, footage, frames), strict=True)
    return Embedded(np.concatenate(embeddings), np.concatenate(masks), [problem for own in problems for problem in own])


def embed_each_frame(model: ReIDModel, footage: Footage, frames: Iterable[tuple[int, Array]]) -> Iterator[Embedded]:
    """Yield each frame's embeddings. Another thread takes the next of `frames` and decodes them meanwhile."""
    for group in prefetch(_groups(footage, frames)):
        readable = [(pixels, boxes) for _, pixels, boxes in group if not isinstance(pixels, str)]
        images = [pixels for pixels, _ in readable]
        boxes_per_frame = [boxes for _, boxes in readable]
        results = zip(*model.embed_frames(images, boxes_per_frame, on_invalid="ignore", return_valid=True), strict=True)
        for position, pixels, boxes in group:
            if isinstance(pixels, str):
                fillers = [seeded_embedding(f"{position} {n}".encode(), model.embedding_dim) for n in range(len(boxes))]
                yield Embedded(np.array(fillers, np.float32), np.zeros(len(boxes), bool), [pixels])
            else:
                yield Embedded(*next(results), [])


def _groups(footage: Footage, frames: Iterable[tuple[int, Array]]) -> Iterator[list[tuple[int, Pixels | str, Array]]]:
    """Decode frames in groups that fill the lanes. An unreadable frame comes as its reason."""
    group: list[tuple[int, Pixels | str, Array]] = []
    count = size = 0
    for position, boxes in frames:
        try:
            pixels = footage.frame(position)
            group.append((position, pixels, boxes))
            count = count + len(boxes)
            size = size + pixels.nbytes
        except Unreadable as error:
            group.append((position, without_remedy(error), boxes))
        if count >= _GROUP_BOXES or size >= _GROUP_BYTES:
            yield group
            group = []
            count = 0
            size = 0
    if group:
        yield group


def prefetch(items: Iterator[_T]) -> Iterator[_T]:
    """Make the next item on another thread while the last is in use."""
    with ThreadPoolExecutor(1, "reidrt-prefetch") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
