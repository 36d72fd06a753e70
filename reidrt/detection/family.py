"""What a family of detectors implements: its pixels and its decoding. docs/development.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from reidrt.arrays import Array, Pixels
from reidrt.images import Preprocess

Size: TypeAlias = tuple[int, int]
"""Height and width."""

Run: TypeAlias = Callable[[Pixels], Array]
"""Runs the network on a BGR image at that image's own size, and returns what `Family.decode` makes of the outputs."""


class Family(ABC):
    preprocess: Preprocess
    """The colour order and the scaling."""
    sure_score: float
    """The score from which its boxes are mostly people."""
    size: Size
    """The input size for a usual frame."""
    classes: tuple[str, ...] = ("person",)
    """The classes that count as people."""

    @abstractmethod
    def find(self, frame: Pixels, pixel_aspect: float, run: Run) -> Array:
        """Return a frame's detections, in its pixels. `pixel_aspect` is a pixel's width over its height."""

    @abstractmethod
    def decode(self, outputs: list[Array], size: Size, min_score: float) -> Array:
        """Return one image's candidates for people, before NMS, with corners in the pixels of an input of this size."""
