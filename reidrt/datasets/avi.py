"""Finding a damaged stretch in an AVI file. Its frames carry no times, so a decoder skips lost ones without a trace."""

from __future__ import annotations

import re
from pathlib import Path

_HEADER_BYTES = 8


def frames_before_damage(path: Path) -> int | None:
    """Follow the chain of chunks, and count the frames up to where it breaks. None if it holds, or is no AVI."""
    frames = 0
    with path.open("rb") as file:
        if not re.fullmatch(rb"RIFF....AVI ", file.read(12), re.DOTALL):
            return None
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
            kind = header[:4]
            size = int.from_bytes(header[4:], "little")
            if not re.fullmatch(rb"[0-9A-Za-z ]{4}", kind):
                return frames
            frames += kind[2:] in (b"dc", b"db")
            file.seek(4 if kind in (b"RIFF", b"LIST") else size + size % 2, 1)  # Into a list, or past a chunk.
    return None
