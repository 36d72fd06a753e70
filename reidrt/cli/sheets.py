"""A sheet of pictures for each person, to see at a glance whether they are one."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from reidrt.arrays import Array, Pixels
from reidrt.cli.console import counting, print_message
from reidrt.cli.outputs import PICTURE_MAKER, is_own_picture
from reidrt.files import atomic_file, writing
from reidrt.footage import Unreadable
from reidrt.identity import LinkResult
from reidrt.identity.recording import Source
from reidrt.images import BoxOptions, Scene

_TILES_PER_ROW = 12
_TILE_WIDTH = 80
_TILE_HEIGHT = 160
_CAPTION_HEIGHT = 20


def save_sheets(folder: Path, sources: Mapping[Any, Source], result: LinkResult) -> None:
    """Draw each person's boxes, spread evenly over their time, with a row for each camera.

    Earlier sheets are replaced or deleted. Any other file stays, and a sheet that wants its name takes another.
    """
    tiles: dict[int, dict[int, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    for camera, (name, source) in enumerate(sources.items(), 1):
        for number, tile in _tiles(source, result.ids[name], len(result.people)):
            tiles[number][camera].append(cv2.imencode(".jpg", tile)[1].tobytes())  # Thousands of people fit this way.
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        stale = set(filter(is_own_picture, folder.glob("person_*.png")))
        for person in result.people:
            seconds = "" if person.seconds is None else f", {person.seconds:.1f} s"
            parts = [_caption(f"Person {person.id}: {person.frames} frames{seconds}", _TILES_PER_ROW * _TILE_WIDTH)]
            for camera, found in tiles[person.id].items():
                if len(sources) > 1:
                    parts.append(_caption(f"Camera {camera}", _TILES_PER_ROW * _TILE_WIDTH))
                decoded = (cv2.imdecode(np.frombuffer(tile, np.uint8), cv2.IMREAD_COLOR) for tile in found)
                row = np.hstack(list(map(np.asarray, decoded)))
                parts.append(np.pad(row, [(0, 0), (0, parts[0].shape[1] - row.shape[1]), (0, 0)], constant_values=255))
            names = (f"person_{person.id:04}{f'_{number}' * (number > 1)}.png" for number in itertools.count(1))
            path = next(free for free in map(folder.joinpath, names) if free in stale or not os.path.lexists(free))
            stale.discard(path)
            _save(np.vstack(parts), path)
        for path in stale:
            path.unlink()
    print_message(f"Saved {len(result.people)} sheets in {folder}. Under each picture is its frame's number.")


def _save(pixels: Pixels, path: Path) -> None:
    notes = PngInfo()
    notes.add_text("Software", PICTURE_MAKER)
    with atomic_file(path) as file:
        Image.fromarray(pixels[:, :, ::-1]).save(file, "PNG", pnginfo=notes, compress_level=1)


def _tiles(source: Source, ids: Array, people: int) -> Iterator[tuple[int, Pixels]]:
    footage, tracks = source
    order = np.lexsort((tracks.frames, ids))
    wanted = np.zeros(len(ids), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        wanted[rows[np.linspace(0, len(rows) - 1, min(len(rows), _TILES_PER_ROW)).round().astype(int)]] = True
    wanted &= (ids > 0) & (ids <= people)
    frames = [(position, rows[wanted[rows]]) for position, rows in tracks.by_frame() if wanted[rows].any()]
    with counting("Reading pictures for the sheets", "frames") as progress:
        for number, (position, rows) in enumerate(frames, 1):
            with suppress(Unreadable):
                scene = Scene(footage.frame(position), tracks.boxes[rows], BoxOptions(on_invalid="ignore"))
                for index in np.flatnonzero(scene.valid).tolist():
                    picture = cv2.resize(scene.crop(index).pixels, (_TILE_WIDTH, _TILE_HEIGHT))
                    caption = _caption(str(tracks.frames[rows[0]]), _TILE_WIDTH)
                    yield int(ids[rows[index]]), np.vstack([picture, caption])
            progress(number, len(frames))


def _caption(text: str, width: int) -> Pixels:
    strip = np.full((_CAPTION_HEIGHT, width, 3), 255, np.uint8)
    cv2.putText(strip, text, (3, _CAPTION_HEIGHT - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
    return strip
