"""The scene file: each camera's lines, zones and ignored parts, in shares of its frame."""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.errors import InputError, listing, reason
from reidrt.files import user_path

SceneSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Points: TypeAlias = list[list[float]]

_EDGE_TOLERANCE = 1e-6
_EXAMPLE = '{"door": {"lines": {"entrance": [[0.1, 0.6], [0.9, 0.6]]}}}'


class View(NamedTuple):
    """One camera's entry."""

    lines: Mapping[str, Points] = {}
    zones: Mapping[str, Points] = {}
    ignore: Sequence[Points] = ()

    def ignores(self, points: Array) -> Mask:
        return np.asarray(sum((are_inside(points, part) for part in self.ignore), np.zeros(len(points))) > 0)


def are_inside(points: Array, polygon: Points) -> Mask:
    """Tell which points lie in a polygon or on its edge."""
    outline = np.array(polygon, np.float32)
    low, high = outline.min(axis=0) - _EDGE_TOLERANCE, outline.max(axis=0) + _EDGE_TOLERANCE
    is_inside = ((points >= low) & (points <= high)).all(axis=1)
    distances = [cv2.pointPolygonTest(outline, point, True) for point in points[is_inside].tolist()]
    is_inside[is_inside] = np.array(distances) >= -_EDGE_TOLERANCE
    return np.asarray(is_inside)


def read_scene(source: SceneSource | None, cameras: Collection[str]) -> dict[str, View]:
    """Read and check a scene, which must name one of the cameras."""
    if source is None:
        return {}
    title = "The scene" if isinstance(source, Mapping) else f"The scene {source}"
    try:
        text = json.dumps(source) if isinstance(source, Mapping) else user_path(source).read_bytes()
        entries = _as_object(json.loads(text, object_pairs_hook=_without_repeats), "it")
        scene = {camera: _view(entry, f"{camera!r}") for camera, entry in entries.items()}
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{title} is not JSON: {reason(error)}. Write it like {_EXAMPLE}.") from None
    except OSError as error:
        raise InputError(f"{title} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{title} cannot be used: {error}. Draw it in the report, or follow {_EXAMPLE}.") from None
    if scene.keys().isdisjoint(cameras):
        raise InputError(
            f"{title} names no camera of this run: it has {listing(map(repr, scene)) or 'none'}. "
            f"The cameras are {listing(map(repr, cameras), 20)}."
        )
    return scene


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"it has {repeated[0]!r} twice")
    return dict(pairs)


def _as_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be names with their values, in braces")
    return value


def _view(entry: Any, camera: str) -> View:
    if unknown := _as_object(entry, camera).keys() - set(View._fields):
        raise ValueError(f"the camera {camera} has {min(unknown)!r}, where only lines, zones and ignore are known")
    lines, zones = (_as_object(entry.get(kind, {}), f"the {kind} of {camera}") for kind in ("lines", "zones"))
    if not isinstance(ignored := entry.get("ignore", []), list):
        raise ValueError(f"what {camera} ignores must be a list of polygons")
    return View(
        {name: _points(value, f"the line {name!r}", is_line=True) for name, value in lines.items()},
        {name: _points(value, f"the zone {name!r}", is_line=False) for name, value in zones.items()},
        [_points(value, f"each ignored part of {camera}", is_line=False) for value in ignored],
    )


def _points(value: Any, what: str, *, is_line: bool) -> Points:
    is_pairs = isinstance(value, list) and all(isinstance(point, list) and len(point) == 2 for point in value)
    is_pairs = is_pairs and all({*map(type, point)} <= {int, float} for point in value)
    if not is_pairs or (len(value) != 2 if is_line else len(value) < 3):
        raise ValueError(f"{what} must be a list of {'two' if is_line else 'three or more'} points, each [x, y]")
    if outside := [point for point in value if not all(0 <= share <= 1 for share in point)]:
        raise ValueError(f"{what} has {outside[0]}, which is outside the frame or in pixels. Points run from 0 to 1")
    if np.linalg.matrix_rank(np.subtract(value, value[0])) < (1 if is_line else 2):
        raise ValueError(f"{what} has no {'length' if is_line else 'area'}")
    return list(value)
