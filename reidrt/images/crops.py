"""Crops and frames in every accepted form: arrays, image files and PIL images."""

import copy
import io
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from reidrt.arrays import Pixels, as_numbers
from reidrt.errors import InputError, reason
from reidrt.files import user_path
from reidrt.images.frames import CHANNEL_COUNTS, MAX_PIXELS, as_pixels, check_pixel_count

BLANK = {"rgb": (124, 116, 104), "bgr": (104, 116, 124)}
"""ImageNet's mean colour, for letterboxes, as in boxmot, and for masked backgrounds."""

# How many crops are taken from an iterator at once: enough to keep the lanes busy, and a bound on memory.
_WINDOW = 256
# PIL decodes on first use, which is not thread-safe when one image is listed twice.
_pil_lock = threading.Lock()
_EXIF_ORIENTATION = 0x0112  # 1 is upright, and 2 to 8 are mirrored or turned.

_END = b"\xff\xd9"
_ZEROED = bytes(128)
_HUFFMAN_TABLES = b"\xff\xc4"
_PROGRESSIVE = b"\xff\xc2"


class Crop(NamedTuple):
    """(H, W, 3) uint8 pixels of any size, and their channel order."""

    pixels: Pixels
    color: str


def windows(crops: Any) -> Iterator[list[Any]]:
    """Split whatever `embed` was given into short lists of single images, still undecoded."""
    if isinstance(crops, (str, os.PathLike, bytes, bytearray)) or _is_pil(crops):
        crops = [crops]
    elif hasattr(crops, "__array__") and getattr(crops, "ndim", None) != 1:  # One axis: a column of paths.
        crops = _unstack(crops)
    elif not isinstance(crops, Iterable) or isinstance(crops, (Mapping, set, frozenset)):
        raise InputError(
            f"Expected crops as a list of arrays, paths or PIL images, or an (N, H, W, 3) array; "
            f"got {type(crops).__name__}."
        )
    rest = kept_apart(crops)
    while window := list(islice(rest, _WINDOW)):
        yield window


def kept_apart(items: Iterable[Any]) -> Iterator[Any]:
    """Iterate so that no item changes when the next is taken. A reader may fill one buffer again and again."""
    if type(items) in (list, tuple, np.ndarray):
        return iter(items)
    return map(_own_copy, items)


def _own_copy(item: Any) -> Any:
    if hasattr(item, "clone"):  # A PyTorch tensor.
        return item.clone()
    if _is_pil(item):
        with suppress(OSError, ValueError, SyntaxError):  # A damaged one is named when its turn comes.
            check_pixel_count(item.height, item.width, "An image")
            return item.copy()
        return item
    return copy.deepcopy(item) if isinstance(item, (np.ndarray, list, bytearray)) else item


def is_turned(path: Path) -> bool:
    """Tell whether an image file has an EXIF rotation."""
    from PIL import Image

    with suppress(Exception), Image.open(path) as image:  # A damaged one is named when it is read.
        return "exif" in image.info and image.getexif().get(_EXIF_ORIENTATION) in range(2, 9)
    return False


def as_crop(image: Any, color: str, what: str) -> Crop:
    """Decode one image. `color` describes arrays only: files and PIL images know their own order."""
    if isinstance(image, (str, os.PathLike)):
        return Crop(read_image(user_path(image)), "bgr")
    if isinstance(image, (bytes, bytearray)):
        return Crop(_decoded(bytes(image), what), "bgr")
    if _is_pil(image):
        return Crop(as_pixels(_from_pil(image, what), what), "rgb")
    return Crop(as_pixels(image, what), color)


def as_frame(image: Any, color: str, what: str) -> Pixels:
    """Return a frame in the channel order `color`, which an array has already."""
    if isinstance(image, (str, os.PathLike)):
        raise InputError(f"{what} is a path. Pass the image that the boxes were found on, as read by cv2.imread.")
    pixels, order = as_crop(image, color, what)
    if _is_pil(image) and image.getexif().get(_EXIF_ORIENTATION) in range(2, 9):
        raise InputError(
            f"{what} has an EXIF rotation, and its boxes may be from before or after it. Pass the image that the "
            "detector saw: ImageOps.exif_transpose(image), or np.asarray(image) with color='rgb'."
        )
    return pixels if order == color else pixels[:, :, ::-1]


def read_image(path: Path) -> Pixels:
    """Read an image file as upright BGR pixels."""
    try:
        content = path.read_bytes()  # cv2.imread cannot open every file name.
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the image {path}: {reason(error)}. Check the path and the file.") from error
    return _decoded(content, str(path))


def _decoded(content: bytes, what: str) -> Pixels:
    image = None
    if looks_whole(content, what):
        with suppress(cv2.error):
            image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image is None and re.match(rb"(?s)....ftyp(hei[cxms]|hev[cx]|m[is]f1)", content):
        raise InputError(f"{what} is a HEIC photo, which reidrt does not read. Convert it to JPEG or PNG.")
    if image is None:
        raise InputError(f"Cannot decode {what}: it is empty, damaged or not an image. Replace or remove it.")
    return as_pixels(image, what)


def _unstack(crops: object) -> Iterable[Any]:
    array = as_numbers(crops, "the crops")
    if array.ndim == 4 or array.shape[:1] == (0,):
        return array
    if array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS:
        return [array]
    raise InputError(
        f"An array of shape {array.shape} is neither one (H, W, 3) crop nor an (N, H, W, 3) batch. "
        "Pass grey or channels-first crops in a list."
    )


def _is_pil(image: object) -> bool:
    module = sys.modules.get("PIL.Image")  # Whoever holds a PIL image has imported it already.
    return module is not None and isinstance(image, getattr(module, "Image", ()))


def _from_pil(image: Any, what: str) -> object:
    from PIL import ImageOps

    check_pixel_count(image.height, image.width, what)
    try:
        with _pil_lock:
            image = ImageOps.exif_transpose(image)
        # PIL clips deep images at 255 when it converts them, so those keep their own type.
        return np.asarray(image if image.mode[0] in "IF" else image.convert("RGBA" if image.mode == "P" else "RGB"))
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot decode {what}: {reason(error)}. Pass an open, undamaged image.") from error


def looks_whole(content: bytes, what: str) -> bool:
    """Tell whether an image file has a header, an end, and no damage that shows.

    OpenCV allocates whatever size a file declares, and fills the rest of a JPEG that was cut off with grey.
    One that declares too many pixels is refused here.
    """
    from PIL import Image

    file = io.BytesIO(content)
    try:
        header = Image.open(file)
    except Image.DecompressionBombError:
        raise InputError(f"{what} declares more pixels than the limit of {MAX_PIXELS:,}. Scale it down.") from None
    except Exception:  # Its parsers share no narrower base class.
        return False
    check_pixel_count(header.height, header.width, what)
    if header.format != "JPEG":
        return True
    scan = file.tell()
    return content.find(_END, scan) >= 0 and not _has_zeroed_block(content, scan)


def _has_zeroed_block(content: bytes, scan: int) -> bool:
    """Tell whether a JPEG's pixels hold a long run of zeros that no encoder wrote, as a failing disk leaves it.

    Zeros are each Huffman table's first code. An encoder repeats that only in a flat area, and only if in each table
    of AC coefficients it stands for "end of block". Progressive scans hold raw bits too, so they are not judged.
    """
    if content.find(_ZEROED, scan, content.find(_END, scan)) < 0 or content.find(_PROGRESSIVE, 0, scan) >= 0:
        return False
    first_ac_symbols = []
    position = 2
    while position < scan:
        end = position + 2 + int.from_bytes(content[position + 2 : position + 4], "big")
        table = position + 4
        while content.startswith(_HUFFMAN_TABLES, position) and table + 17 < end:
            if content[table] >> 4:
                first_ac_symbols.append(content[table + 17])
            table += 17 + sum(content[table + 1 : table + 17])
        position = end
    return not first_ac_symbols or any(first_ac_symbols)  # With no tables, the standard ones hold.
