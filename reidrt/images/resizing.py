"""The resize filters that a Preprocess can name."""

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels

_OPENCV = {"linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC, "area": cv2.INTER_AREA, "nearest": cv2.INTER_NEAREST}
_PILLOW = {"pillow-linear": "BILINEAR", "pillow-cubic": "BICUBIC"}
FILTERS = (*_OPENCV, *_PILLOW)


def resize(pixels: Pixels, height: int, width: int, method: str, scratch: Pixels | None = None) -> Array:
    """Resize with a named filter. `scratch` has the new size, and may be used for the result."""
    if method in _OPENCV:
        return cv2.resize(pixels, (width, height), scratch, interpolation=_OPENCV[method])
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling[_PILLOW[method]]))
