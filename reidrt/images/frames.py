"""Arrays as people bring them, turned into 8-bit pixels with three channels."""

import numpy as np

from reidrt.arrays import Array, Pixels, as_numbers
from reidrt.errors import InputError

COLORS = ("bgr", "rgb")
CHANNEL_COUNTS = (1, 3, 4)
MAX_PIXELS = 1 << 27  # Four 8K frames.

# A float image that peaks between 1 and this is a 0..1 image with overshoot or a nearly black 0..255 one.
_DARKEST_FLOAT_PEAK = 8.0
# Sensors store 10, 12 and 14 bits in uint16 too. Only a value from here up shows that all 16 are in use.
_SIXTEEN_BIT_PEAK = 1 << 14


def as_pixels(image: object, what: str) -> Pixels:
    """Return an (H, W, 3) uint8 form of an image. For uint8 input it is a view, so never write to it."""
    if image is None:
        raise InputError(f"{what} is None. Check that the image or video was read: OpenCV gives None on failure.")
    array = as_numbers(image, what)
    shape = array.shape
    if array.size == 0:
        raise InputError(f"{what} has no pixels (shape {shape}). Pass an image of at least 1 x 1.")
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and shape[2] not in CHANNEL_COUNTS and shape[0] in CHANNEL_COUNTS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in CHANNEL_COUNTS:
        raise InputError(f"{what} has shape {shape}. Pass one image: (H, W), (H, W, 3), (H, W, 4) or (3, H, W).")
    check_pixel_count(array.shape[0], array.shape[1], what)
    pixels = _eight_bit(array[:, :, :3], what)
    return pixels if pixels.shape[2] == 3 else np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def check_pixel_count(height: int, width: int, what: str) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{what} has {width} x {height} pixels, above the limit of {MAX_PIXELS:,}. Scale it down.")


def _eight_bit(array: Array, what: str) -> Pixels:
    """Scale pixels to 0..255, where their type and range show their scale."""
    if array.dtype == np.uint8:
        return array
    low = float(array.min())
    high = float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{what} holds NaN or infinite pixels. Pass finite values, best as uint8.")
    is_float = array.dtype.kind == "f"
    if is_float and low >= 0 and high <= 1:
        gain = 255.0
    elif low >= 0 and high <= 255 and (not is_float or high >= _DARKEST_FLOAT_PEAK):
        gain = 1.0
    elif array.dtype.type is np.uint16 and high >= _SIXTEEN_BIT_PEAK:
        gain = 255 / 65535
    else:
        raise InputError(
            f"{what} is {array.dtype} with values from {low:g} to {high:g}, which does not show its scale. "
            "Pass raw pixels as uint8, 0..255: reidrt does the normalising itself."
        )
    scaled = np.multiply(array, gain, dtype=np.float32)
    pixels: Pixels = np.rint(scaled, out=scaled).astype(np.uint8)
    return pixels
