"""Checking an image file before OpenCV sees it.

OpenCV allocates whatever size a file declares, and fills the rest of a JPEG that was cut off with grey.
"""

from __future__ import annotations

import io
import struct

from reidrt.errors import InputError
from reidrt.images.frames import MAX_PIXELS, check_pixel_count

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_SCAN_MARKER = 0xDA
_END = b"\xff\xd9"


def looks_whole(content: bytes, what: str) -> bool:
    """Tell whether an image file has a header and an end. One that declares too many pixels is refused."""
    if found := _plain_jpeg(content):
        height, width, scan = found
    else:
        from PIL import Image

        file = io.BytesIO(content)
        try:
            header = Image.open(file)
        except Image.DecompressionBombError:
            raise InputError(f"{what} declares more pixels than the limit of {MAX_PIXELS:,}. Scale it down.") from None
        except Exception:  # Its parsers share no narrower base class.
            return False
        height = header.height
        width = header.width
        scan = file.tell() if header.format == "JPEG" else 0
    check_pixel_count(height, width, what)
    return not scan or content.find(_END, scan) >= 0


def _plain_jpeg(content: bytes) -> tuple[int, int, int] | None:
    """Read a JPEG's height, width, and where its pixels start. Pillow would take as long as decoding does."""
    size = None
    position = 2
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
