"""The preprocessing that turns a crop into a network's input, as data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import InputError, check_choice
from reidrt.images.frames import COLORS

_OPENCV = {"linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC, "area": cv2.INTER_AREA, "nearest": cv2.INTER_NEAREST}
_PILLOW = {"pillow-linear": "BILINEAR", "pillow-cubic": "BICUBIC"}
FILTERS = (*_OPENCV, *_PILLOW)


@dataclass(frozen=True, kw_only=True)
class Preprocess:
    """Resize, order the channels, then compute `(pixel - mean) / std` on pixels in 0..255.

    >>> Preprocess(color="bgr", mean=(127.5, 127.5, 127.5), std=(127.5, 127.5, 127.5))  # BGR, -1..1

    Attributes:
        color: The channel order that the network takes. `mean` and `std` are in this order too.
        resize: "linear", "cubic", "area" or "nearest", as in OpenCV. "pillow-linear" and "pillow-cubic" are slower,
            and give the very pixels of torchvision's `Resize` on PIL images, which smooths as it shrinks.
        letterbox: Keep the crop's proportions and centre it on grey, instead of stretching it.
    """

    color: str = "rgb"
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)
    resize: str = "linear"
    letterbox: bool = False

    def __post_init__(self) -> None:
        check_choice("color", self.color, COLORS)
        check_choice("resize", self.resize, FILTERS)
        if self.letterbox not in (True, False):
            raise InputError(f"letterbox must be True or False, got {self.letterbox!r}.")
        object.__setattr__(self, "mean", _three_numbers("mean", self.mean))
        object.__setattr__(self, "std", _three_numbers("std", self.std))
        if min(self.std) <= 0:
            raise InputError(f"std must be positive, got {self.std}.")
        if min(self.mean) > 0 and max(self.mean) < 1 and max(self.std) < 1:
            raise InputError(
                f"mean={self.mean} and std={self.std} are for pixels in 0..1, but Preprocess works in 0..255. "
                "Multiply both by 255."
            )

    def scales_like(self, other: Preprocess) -> bool:
        """Tell whether two kinds of preprocessing have the same channel order and values, however they resize."""
        pairs = zip((*self.mean, *self.std), (*other.mean, *other.std), strict=True)
        return self.color == other.color and all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-3) for a, b in pairs)

    def __str__(self) -> str:
        for name, preset in PRESETS.items():
            if self == preset:
                return name
        mean, std = (" ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return f"{self.color.upper()}, mean {mean}, std {std}, {self.resize}" + ", letterbox" * self.letterbox


@dataclass(frozen=True)
class Adjustment:
    """Changes to whichever preprocessing a file has, as the command line's flags ask for them."""

    color: str | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    letterbox: bool = False

    @property
    def sets_scaling(self) -> bool:
        return self.mean is not None or self.std is not None

    def applied_to(self, preprocessing: Preprocess) -> Preprocess:
        """Change the preprocessing. Under another channel order, its means and deviations stay with their colours."""
        color = self.color or preprocessing.color
        step = 1 if color == preprocessing.color else -1
        mean = self.mean or preprocessing.mean[::step]
        std = self.std or preprocessing.std[::step]
        letterbox = self.letterbox or preprocessing.letterbox
        return replace(preprocessing, color=color, mean=mean, std=std, letterbox=letterbox)


def _three_numbers(name: str, values: Sequence[float]) -> tuple[float, ...]:
    try:
        numbers = () if isinstance(values, str) else tuple(float(value) for value in values)
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} must be three finite numbers, one per channel, got {values!r}.")
    return numbers


IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

PRESETS = {
    "torchreid": Preprocess(mean=IMAGENET_MEAN, std=IMAGENET_STD),
    "fastreid": Preprocess(resize="cubic"),
    "openvino-zoo": Preprocess(color="bgr"),
    "unit": Preprocess(std=(255, 255, 255)),
    "signed": Preprocess(mean=(127.5, 127.5, 127.5), std=(127.5, 127.5, 127.5)),
    "tao": Preprocess(mean=IMAGENET_MEAN, std=(57.63, 57.63, 57.63)),
}


def as_preprocess(preprocessing: str | Preprocess) -> Preprocess:
    """Look up a preset by name; pass a Preprocess through."""
    if isinstance(preprocessing, Preprocess):
        return preprocessing
    check_choice("preprocess preset", preprocessing, PRESETS)
    return PRESETS[preprocessing]


def resize(pixels: Pixels, height: int, width: int, method: str, scratch: Pixels | None = None) -> Array:
    """Resize with a named filter. `scratch` has the new size, and may be used for the result."""
    if method in _OPENCV:
        return cv2.resize(pixels, (width, height), scratch, interpolation=_OPENCV[method])
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling[_PILLOW[method]]))
