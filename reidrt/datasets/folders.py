"""Finding the images in a folder, and who is in them."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from reidrt.errors import InputError, listing, warn
from reidrt.files import user_path
from reidrt.images import Crop, as_crop, windows

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".jpe", ".jfif", ".jp2", ".ppm", ".pgm")
# Pictures that OpenCV reads in some builds or in none.
_UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".gif")


def find_images(folder: Path) -> list[Path]:
    """Return every image in a folder and below it, in a fixed order. Hidden files and folders are passed over."""
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        raise InputError(f"{folder} is not a folder. Pass a folder of images.")
    pictures = list(files_below(folder, _SUFFIXES + _UNREAD_SUFFIXES))
    found = [path for path in pictures if is_image(path.name)]
    if unread := [path.name for path in pictures if not is_image(path.name)]:
        warn(f"Leaving out {listing(unread, 3)} in {folder}: reidrt does not read that format. Convert to PNG or JPEG.")
    if not found:
        raise InputError(f"{folder} holds no images ({', '.join(_SUFFIXES)}). Check the path.")
    return found


def files_below(folder: Path, suffixes: tuple[str, ...], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files with these suffixes. Links are followed unless they lead back up, and a broken one counts."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as listed:
            entries = sorted((entry for entry in listed if entry.name[0] != "."), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112  The entry's own method raises for a link that loops.
            yield from files_below(folder / entry.name, suffixes, (*above, real))
        elif entry.name.lower().endswith(suffixes) and (entry.is_symlink() or entry.is_file()):
            yield folder / entry.name


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def images_at(path: Path) -> tuple[Path, list[Path]]:
    """Return one image or a folder's images, and the folder that their names are relative to."""
    if is_image(path.name) and os.path.isfile(path):  # noqa: PTH113
        return path.parent, [path]
    return path, find_images(path)


def market_name(path: Path) -> tuple[int, int] | None:
    """Read person and camera from a Market-1501 name (0002_c1s1_...). Person 0 is a distractor and -1 junk."""
    found = re.match(r"(-1|[0-9]{1,9})_c([0-9]{1,9})", path.name)
    return found and (int(found[1]), int(found[2]))


def person_in(path: Path, folder: Path) -> str | None:
    """Return the id in a Market-1501 style name, else the subfolder's name. None if neither tells."""
    if market := market_name(path):
        return path.name.partition("_")[0] if market[0] > 0 else None
    return path.parent.relative_to(folder).as_posix() if path.parent != folder else None


def sample_crops(images: Any, most: int) -> list[Crop]:
    """Return up to `most` different crops, spread evenly over a folder or over anything that `embed` takes."""
    if isinstance(images, (str, os.PathLike)):
        images = find_images(user_path(images))
    found = [image for window in windows(images) for image in window]
    picks = np.linspace(0, len(found) - 1, min(most, len(found))).round().astype(int).tolist()
    crops = (as_crop(found[index], "bgr", f"Crop {index}") for index in picks)
    return list({hashlib.sha256(crop.pixels.tobytes()).digest(): crop for crop in crops}.values())


def images_by_name(folder: Path) -> dict[str, list[Path]]:
    by_name = defaultdict(list)
    for path in find_images(folder):
        by_name[name_in(path.relative_to(folder).as_posix())].append(path)
    return by_name


def name_in(label: str) -> str:
    """Return "ada" for "ada/1.jpg" and "ada.jpg", which is also how `reidrt match` labels a gallery's crops."""
    if not is_image(label):
        return label
    path = PurePosixPath(label)
    return path.parts[0] if len(path.parts) > 1 else path.stem
