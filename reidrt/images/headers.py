"""Checking an image file before OpenCV sees it.

OpenCV allocates whatever size a file declares, and fills the rest of a JPEG that was cut off with grey.
"""

import io

from reidrt.errors import InputError
from reidrt.images.frames import MAX_PIXELS, check_pixel_count

_END = b"\xff\xd9"
_ZEROED = bytes(128)
_HUFFMAN_TABLES = b"\xff\xc4"
_PROGRESSIVE = b"\xff\xc2"


def looks_whole(content: bytes, what: str) -> bool:
    """Tell whether an image file has a header, an end, and no damage that shows.

    One that declares too many pixels is refused.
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
