"""Checking an image file before OpenCV sees it.

OpenCV allocates whatever size a file declares, and fills the rest of a JPEG that was cut off with grey.
"""

from __future__ import annotations

import io
import struct

from reidrt.errors import InputError
from reidrt.images.frames import MOST_PIXELS, check_pixel_count

_FRAME_MARKERS, _SCAN_MARKER, _END = (0xC0, 0xC1, 0xC2), 0xDA, b"\xff\xd9"


def looks_whole(content: bytes, what: str) -> bool:
    if found := _plain_jpeg(content):
        height, width, scan = found
    else:
        from PIL import Image

        file = io.BytesIO(content)
        try:
            header = Image.open(file)
        except Image.DecompressionBombError:
            raise InputError(f"{what} declares more pixels than the limit of {MOST_PIXELS:,}. Scale it down.") from None
        except Exception:  # Its parsers share no narrower base class.
            return False
        height, width, scan = header.height, header.width, file.tell() if header.format == "JPEG" else 0
    check_pixel_count(height, width, what)
    return not scan or content.find(_END, scan) >= 0


def _plain_jpeg(content: bytes) -> tuple[int, int, int] | None:
    """Height, width, and where the pixels start. Pillow would take as long as decoding a crop does."""
    size, position = None, 2
    while content[:2] == b"\xff\xd8" and position + 9 <= len(content):
        flag, marker, length, _, height, width = struct.unpack_from(">BBHBHH", content, position)
        if flag != 0xFF or not (marker in (*_FRAME_MARKERS, 0xC4, 0xDA, 0xDB, 0xDD, 0xFE) or 0xE0 <= marker <= 0xEF):
            break
        if marker == _SCAN_MARKER:
            return size and (*size, position)
        if marker in _FRAME_MARKERS:
            size = size or (height, width)
        position += 2 + length
    return None
