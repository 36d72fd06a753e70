"""Applying the preprocessing: one crop into one slot of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import cv2
import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.images.crops import BLANK, Crop
from reidrt.images.preprocess import Preprocess, resize

Layout: TypeAlias = Literal["nchw", "nhwc"]


class Preprocessor:
    """Writes crops in a network's size, layout and type. It has scratch space, so one serves one thread.

    A pixel has only 256 values, so normalising, quantising and casting are one table look-up per channel.
    """

    def __init__(
        self,
        preprocessing: Preprocess,
        size: tuple[int, int],
        layout: Layout = "nchw",
        dtype: str = "float32",
        quantisation: tuple[float, int] | None = None,
    ) -> None:
        self._preprocessing = preprocessing
        self._size = size
        self._planar = layout != "nhwc"
        table = _table(preprocessing, np.dtype(dtype), quantisation)
        # OpenCV has no tables of some types, such as float16 before version 5. A look-up only moves bits.
        self._bits = np.dtype({1: np.uint8, 2: np.int16, 4: np.float32, 8: np.float64}[table.itemsize])
        self._is_float32 = table.dtype == np.float32
        changes_nothing = table.dtype == np.uint8 and bool(np.equal(table.T, np.arange(256)).all())
        self._takes_plain_bytes = changes_nothing and layout == "nhwc"
        self._table = table.view(self._bits)[None]
        self._plane_tables = [np.ascontiguousarray(self._table[0, :, channel]) for channel in range(3)]
        # Allocating these for each crop costs as much as filling them.
        self._stretched = np.empty((*size, 3), np.uint8)
        self._planes: list[Array] = list(np.empty((3, *size), np.uint8))
        self._gains = [(1 / std, -mean / std) for mean, std in zip(preprocessing.mean, preprocessing.std, strict=True)]

    def write(self, crop: Crop, slot: Array) -> None:
        """Fill `slot`, a C-contiguous array of this preprocessor's size, layout and type."""
        swap = crop.color != self._preprocessing.color
        pixels = self._resized(crop, slot if self._takes_plain_bytes and not swap else self._stretched)
        slot = slot.view(self._bits)
        if self._takes_plain_bytes:
            if swap:
                cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, slot)
            elif pixels.ctypes.data != slot.ctypes.data:
                slot[:] = pixels
        elif self._planar:
            planes = cv2.split(pixels, self._planes)
            for channel, plane in enumerate(planes[::-1] if swap else planes):
                if self._is_float32:  # Vector arithmetic takes a third of a look-up's time.
                    gain, offset = self._gains[channel]
                    cv2.addWeighted(plane, gain, plane, 0, offset, slot[channel], cv2.CV_32F)
                else:
                    cv2.LUT(plane, self._plane_tables[channel], dst=slot[channel])
        else:
            cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if swap else pixels, self._table, dst=slot)

    def _resized(self, crop: Crop, scratch: Array) -> Array:
        """Stretch a crop to the network's size, or letterbox it. `scratch` may be used for the result."""
        height, width = self._size
        method = self._preprocessing.resize
        if not self._preprocessing.letterbox:
            return resize(crop.pixels, height, width, method, scratch)
        scale = min(height / crop.pixels.shape[0], width / crop.pixels.shape[1])
        rows, columns = (max(1, int(side * scale)) for side in crop.pixels.shape[:2])
        top = (height - rows) // 2
        left = (width - columns) // 2
        margins = top, height - rows - top, left, width - columns - left
        pixels = resize(crop.pixels, rows, columns, method)
        return cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=BLANK[crop.color])


def preprocess_batch(crops: Sequence[Crop], preprocessing: Preprocess, size: tuple[int, int]) -> Array:
    """Preprocess a few crops into one float32 NCHW batch."""
    preprocessor = Preprocessor(preprocessing, size)
    images = np.empty((len(crops), 3, *size), np.float32)
    for crop, slot in zip(crops, images, strict=True):
        preprocessor.write(crop, slot)
    return images


def _table(preprocessing: Preprocess, dtype: np.dtype[np.generic], quantisation: tuple[float, int] | None) -> Array:
    """Tabulate, as (256, 3), what the network is given for each value of each channel."""
    values: Array = (np.arange(256.0)[:, None] - np.array(preprocessing.mean)) / np.array(preprocessing.std)
    if dtype.kind == "f":
        return values.astype(dtype)
    scale, zero_point = quantisation or (1, 0)
    limits = np.iinfo(dtype.name)
    steps: Array = (np.rint(values / scale) + zero_point).clip(limits.min, limits.max)
    if quantisation is None and not np.array_equal(steps, values):
        raise InputError(
            f"The model takes plain {dtype} pixels, which cannot hold what the preprocessing '{preprocessing}' gives. "
            "Leave `preprocess` out, or use one with no mean and std, such as 'openvino-zoo'."
        )
    return steps.astype(dtype)
