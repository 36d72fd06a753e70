"""Finding the images in a folder, and who is in them."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.errors import InputError
from reidrt.images.crops import Crop, as_crop, windows

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def find_images(folder: Path) -> list[Path]:
    """Every image in a folder and below it, in a fixed order. Hidden files and folders are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Pass a folder of person crops.")
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )
    if not found:
        raise InputError(f"{folder} holds no images ({', '.join(_SUFFIXES)}). Pass a folder of person crops.")
    return found


def person_in(path: Path, folder: Path) -> str | None:
    """The id in a Market-1501 style name (0002_c1s1_...), else the subfolder's name. None if neither tells."""
    if market := re.match(r"(-?\d+)_c\d", path.name):
        return market[1] if int(market[1]) > 0 else None  # 0 and -1 mark distractors and junk, not two people.
    return path.parent.relative_to(folder).as_posix() if path.parent != folder else None


def sample_crops(images: Any, most: int) -> list[Crop]:
    """Up to `most` different crops, spread evenly over a folder or over anything that `embed` takes."""
    if isinstance(images, (str, os.PathLike)):
        images = find_images(Path(images))
    found = [image for window in windows(images) for image in window]
    picks = np.linspace(0, len(found) - 1, min(most, len(found))).round().astype(int).tolist()
    crops = (as_crop(found[index], "bgr", f"Crop {index}") for index in picks)
    return list({hashlib.sha256(crop.pixels.tobytes()).digest(): crop for crop in crops}.values())
