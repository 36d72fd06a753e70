"""A folder of frames, read by position."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from reidrt.arrays import Pixels
from reidrt.datasets.folders import images_at
from reidrt.errors import InputError, warn
from reidrt.images import is_turned, read_image
from reidrt.tables.detections import Detections

_COUNT = "or pass --count-frames to count the images in the order of their names"


class Unreadable(InputError):
    """One frame's image is damaged. The others may be fine."""


class FrameFolder:
    """Frames by position, from 0. Where the names are frame numbers they decide, so that a gap shifts nothing."""

    def __init__(self, path: Path, detections: Detections) -> None:
        root, images = images_at(path)
        self.path = path
        self._root = root.absolute()
        if len(folders := {image.parent for image in images}) > 1:
            raise InputError(f"{path} holds images in {len(folders)} folders. Pass the one with this video's frames.")
        names = sorted((image.relative_to(root).as_posix() for image in images), key=natural_order)
        by_number = None if detections.options.count_frames else _by_number(path, names, detections)
        self._names = by_number or dict(enumerate(names))

    def files(self) -> list[Path]:
        return [self._root / name for name in self._names.values()]

    def name(self, position: int) -> str:
        return self._names[position]

    def check(self, detections: Detections) -> tuple[int, tuple[int, int] | None]:
        """Refuse detections on frames that are not there, and return the number of frames and the first one's size."""
        positions = [position for position, _ in detections.by_frame()]
        for position in positions:
            if position not in self._names:
                cause = "go past the end of" if position > max(self._names) else "need a frame that is missing from"
                raise InputError(
                    f"The detections {cause} {self.path}: none of its {len(self._names)} images is frame "
                    f"{position + detections.first_frame}. Check that they belong to these frames, "
                    f"and --first-frame, {_COUNT}."
                )
        if turned := next((self._names[n] for n in positions if is_turned(self._root / self._names[n])), None):
            warn(f"{turned} in {self.path} has an EXIF rotation. Such frames are turned upright, as viewers show them.")
        with suppress(Unreadable, IndexError):
            height, width = self.frame(positions[0]).shape[:2]
            return max(self._names) + 1, (height, width)
        return max(self._names) + 1, None

    def frame(self, position: int) -> Pixels:
        try:
            return read_image(self._root / self._names[position])
        except InputError as error:
            raise Unreadable(*error.args) from error

    def close(self) -> None:
        """Do nothing, since it holds nothing open."""


def _by_number(path: Path, names: list[str], detections: Detections) -> dict[int, str] | None:
    """Place each image by the number in its name. None where the names hold no frame numbers."""
    numbers = [[int(digits[:18]) for digits in re.findall(r"[0-9]+", Path(name).stem)] for name in names]
    if not any(numbers):
        return None
    counts = Counter(map(len, numbers))
    usual = max((count for count in counts if count), key=counts.__getitem__)
    if odd := next((name for name, found in zip(names, numbers, strict=True) if len(found) != usual), None):
        raise InputError(f"{odd} in {path} is not numbered like the frames beside it. Move it away, {_COUNT}.")
    columns = list(zip(*numbers, strict=True))
    varying = [column for column in columns if len(set(column)) > 1] or columns[-1:]
    distinct = [column for column in varying if len(set(column)) == len(column)]
    wanted = {position for position, _ in detections.by_frame()}
    if not distinct:
        # Times of day repeat in each of their numbers, and still tell all images apart.
        keys = list(zip(*varying, strict=True))
        key, count = Counter(keys).most_common(1)[0]
        is_nearly_numbered = any(len(set(column)) > 0.75 * len(column) for column in varying) and len(varying) == 1
        if count > 1 or is_nearly_numbered:
            first, second, *_ = (name for name, other in zip(names, keys, strict=True) if other == key)
            raise InputError(f"{first} and {second} in {path} have the same number. Remove one, {_COUNT}.")
    placings = [_placed(column, names, detections.first_frame) for column in reversed(distinct)]
    best = max(placings, key=lambda placing: len(wanted & placing.keys()), default={})
    if not wanted & best.keys():
        if wanted:
            warn(
                f"The numbers in the names in {path}, such as {names[0]}, match no detection's frame, so the images "
                "are counted in order. --count-frames confirms that."
            )
        return None
    starts_at_zero = any(0 in column and _placed(column, names, detections.first_frame) == best for column in distinct)
    if starts_at_zero and detections.first_frame == 1 and detections.options.first_frame is None:
        warn(
            f"The names in {path} count from 0 and the detections seem to count from 1, so {best[0]} is their frame 1. "
            "Confirm that with --first-frame 1, or pass --first-frame 0."
        )
    return best


def _placed(numbers: tuple[int, ...], names: list[str], first_frame: int) -> dict[int, str]:
    """Names that start at 0 or 1 start at the first frame. Others are taken to be the detections' own numbers."""
    first = min(numbers) if min(numbers) <= 1 else first_frame
    return {number - first: name for number, name in zip(numbers, names, strict=True)}


def natural_order(name: str) -> list[object]:
    """Sorts 2.jpg before 10.jpg."""
    return [part.zfill(20) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))]
