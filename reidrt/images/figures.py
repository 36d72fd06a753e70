"""Drawn people, for checking a model where no photograph is at hand.

A model's fingerprint is its embeddings of these figures, so their pixels are frozen: they come from
integer arithmetic alone, which no library version can change, and a test pins their hash. A change
to the drawing needs a new VERSION.
"""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.images.crops import Crop

VERSION = 1

_Rgb = tuple[int, int, int]


class _Person(NamedTuple):
    name: str
    top: _Rgb
    legs: _Rgb
    skin: _Rgb
    hair: _Rgb
    build: int = 24  # Half the width of the chest.
    hem: int = 132  # Where the top ends.
    cuff: int = 232  # Where the trousers end.
    stripes: _Rgb | None = None
    bag: _Rgb | None = None


_PEOPLE = (
    _Person("red top", (200, 30, 36), (36, 52, 104), (226, 182, 150), (60, 40, 24)),
    _Person("white shirt", (236, 236, 232), (24, 24, 28), (150, 104, 74), (16, 14, 14), bag=(112, 66, 30)),
    _Person("green coat", (30, 124, 62), (196, 178, 138), (236, 198, 170), (204, 170, 90), build=28, hem=172),
    _Person("yellow top", (240, 208, 40), (90, 92, 98), (108, 72, 52), (20, 16, 14), build=21, cuff=176),
    _Person("blue stripes", (32, 84, 200), (228, 228, 226), (214, 166, 130), (92, 56, 30), stripes=(232, 236, 244)),
    _Person("black jacket", (26, 26, 30), (170, 52, 140), (230, 190, 164), (168, 168, 172), build=27, hem=122),
)
NAMES = tuple(person.name for person in _PEOPLE)

# Per view: sideways shift, stride, and light in percent.
_VIEWS = ((0, 4, 100), (5, 10, 88), (-5, 0, 108))
VIEWS = len(_VIEWS)
_BACKDROPS: tuple[_Rgb, ...] = ((150, 150, 146), (112, 120, 116), (172, 164, 152), (128, 130, 142))


def first_views() -> list[Crop]:
    """Return the first view of every figure."""
    return [draw(index) for index in range(len(_PEOPLE))]


def draw(index: int, view: int = 0) -> Crop:
    """Draw one figure, 256 x 128. Its views differ in position, stride, light and backdrop."""
    person = _PEOPLE[index]
    shift, stride, light = _VIEWS[view]
    y = np.arange(256)[:, None]
    x = np.arange(128)[None, :] - 64 - shift
    side = np.abs(x)
    wall = _BACKDROPS[(index + view) % len(_BACKDROPS)]
    palette = [wall, tuple(value - 22 for value in wall)]
    canvas = np.zeros((256, 128), np.uint8)  # Positions in the palette.
    canvas[200:] = 1

    def paint(region: Array, color: _Rgb) -> None:
        canvas[region] = len(palette)
        palette.append(color)

    leg = np.abs(side - 11 - stride * (y - 120) // 120) <= 11 - (y - 120) // 30
    paint(leg & (y >= 120) & (y < 236), person.skin)
    paint(leg & (y >= 120) & (y < person.cuff), person.legs)
    paint((np.abs(side - 12 - stride) <= 10) & (y >= 236) & (y < 247), (38, 34, 32))

    arm = np.abs(side - person.build - 2 - (y - 52) // 14) <= 6
    top = (side <= np.minimum(person.build, 3 * (y - 42))) & (y < person.hem) | arm & (y >= 54) & (y < 126)
    paint((side <= 6) & (y >= 36) & (y < 48), person.skin)
    paint(arm & (y >= 126) & (y < 140), person.skin)
    paint(top, person.top)
    if person.stripes:
        paint(top & (y // 9 % 2 == 0), person.stripes)
    if person.bag:
        paint((np.abs(x - 26) <= 13) & (y >= 108) & (y < 146), person.bag)
        paint((np.abs(5 * (x + 16) - 3 * (y - 48)) <= 12) & (y >= 48) & (y < 108), person.bag)

    head = 17 * 17 * x * x + 13 * 13 * (y - 25) ** 2 <= (17 * 13) ** 2
    paint(head, person.skin)
    paint(head & (y < 19 + side // 2), person.hair)

    # Grain keeps the figures nearer to camera pictures than flat colour is.
    noise = hashlib.shake_128(bytes([VERSION, index, view])).digest(256 * 128)
    grain = np.frombuffer(noise, np.uint8).reshape(256, 128, 1).astype(np.int16) // 20 - 6
    lit = np.array(palette, np.int16) * light // 100
    pixels: Pixels = (lit.take(canvas, axis=0) + grain).clip(0, 255).astype(np.uint8)
    return Crop(pixels, "rgb")


def drawn_crops() -> list[Crop]:
    """Return every view of every figure, in differing sizes, so that resizing is part of what is compared."""
    views = [draw(index, view) for view in range(VIEWS) for index in range(len(NAMES))]
    sizes = ((50 + 7 * number, 130 + 13 * number) for number in range(len(views)))
    return [Crop(np.asarray(cv2.resize(crop.pixels, next(sizes))), crop.color) for crop in views]
