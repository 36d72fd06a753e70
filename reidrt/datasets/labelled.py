"""Folders of labelled crops: who is in each, and which are the queries. A layout is recognised, or refused."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.datasets.folders import find_images, is_image, market_name
from reidrt.errors import InputError, listing, reason

NOBODY = -1  # The person in a distractor: a wrong match for every query.

_QUERIES = ("query", "image_query", "queries", "probe")
_GALLERIES = ("bounding_box_test", "gallery", "image_test")
_SPLIT = re.compile(
    r"((image|images|mask|bounding_box)_)?(train|test|val|valid|query|queries|gallery|probe)(ing|ation|_?set|_all|_v\d)?"
    r"|gt_bbox|gt_query|detected|labell?ed|(single|multi)_shot"
)
_CAMERA = re.compile(r"(cam|camera|view)[ _-]?([0-9]+|[a-z])|c[0-9]{1,3}", re.IGNORECASE)
_MSMT17_NAME = re.compile(r"[0-9]{4}_[0-9]{3}_([0-9]{2})_[0-9]{4}[a-z]+_.*")
_LAYOUTS = (
    "Use a data set as it unpacks (Market-1501, DukeMTMC, MSMT17, VeRi-776 or CUHK03-NP), one folder per person, "
    "or one folder per camera (cam_a, cam_b) with names that start with the person's number."
)


@dataclass(frozen=True)
class Dataset:
    """`queries` and `gallery` are positions in the other three. Where cameras are unknown, each image has its own.

    `distractor_queries` counts the images of person 0 that would else be queries.
    """

    layout: str
    paths: list[Path]
    people: Array
    cameras: Array
    queries: Array
    gallery: Array
    distractor_queries: int = 0


def read_dataset(folder: Path) -> Dataset:
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        raise InputError(f"{folder} is not a folder. {_LAYOUTS}")
    try:
        entries = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.name[0] != "."}
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    below = {name: path for name, path in entries.items() if os.path.isdir(path)}  # noqa: PTH112
    queries = next((below[name] for name in _QUERIES if name in below), None)
    gallery = next((below[name] for name in _GALLERIES if name in below), None)
    if "list_query.txt" in entries and "list_gallery.txt" in entries:
        return _msmt17(folder, below, [entries["list_query.txt"], entries["list_gallery.txt"]])
    if queries and gallery:
        return _by_names_or_folders([queries, gallery])
    if "detected" in below and "labeled" in below:
        raise InputError(f"{folder} holds CUHK03-NP's two sets. Pass one: {below['detected']} or {below['labeled']}.")
    if len(below) == 1 and not any(map(is_image, entries)):  # As an archive unpacks.
        (only,) = below.values()
        if not only.is_symlink() and any(path.is_dir() for path in only.iterdir()):
            return read_dataset(only)
    if splits := [name for name in below if _SPLIT.fullmatch(name)]:
        raise InputError(f"{folder} holds {listing(splits)}, but not both queries and a gallery. {_LAYOUTS}")
    if sum(bool(_CAMERA.fullmatch(name)) for name in below) > 1:
        return _by_camera(folder, list(below.values()))
    return _by_names_or_folders([folder])


def _msmt17(folder: Path, below: dict[str, Path], lists: list[Path]) -> Dataset:
    """Read the lists of queries and gallery. Each line holds a path and a person, and each name its camera."""
    root = below.get("test") or below.get("mask_test_v2")
    if root is None:
        raise InputError(f"{folder} has MSMT17's lists, but neither test/ nor mask_test_v2/. Unpack the whole set.")
    rows = []
    for side, path in enumerate(lists):
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {reason(error)}. Unpack it again.") from error
        for number, line in enumerate(lines, 1):
            found = re.fullmatch(r"\s*((?:\S*/)?[0-9]+_[0-9]+_([0-9]{1,9})_\S*)\s+([0-9]{1,9})\s*", line)
            if found:
                rows.append((root / found[1], int(found[3]), int(found[2]), side))
            elif line.strip():
                raise InputError(f"{path}, line {number} is not an MSMT17 picture and its person. Unpack it again.")
    people, cameras, sides = np.array([row[1:] for row in rows], np.int64).reshape(-1, 3).T
    return _dataset("msmt17", folder, [row[0] for row in rows], people, cameras, sides == 0, sides == 1)


def _by_camera(folder: Path, camera_folders: list[Path]) -> Dataset:
    """Read one folder per camera. Of two, the first holds the queries. Of more, each image is one."""
    if odd := [path.name for path in camera_folders if not _CAMERA.fullmatch(path.name)]:
        raise InputError(f"{folder} holds folders of cameras, and also {listing(odd)}. Move those away.")
    found = [(camera, root, path) for camera, root in enumerate(camera_folders) for path in find_images(root)]
    if all(market_name(path) for *_, path in found):
        return _by_names_or_folders([folder], folders_are_cameras=True)
    names = []
    for _, root, path in found:
        first = path.relative_to(root).parts[0]
        number = re.match(r"(?:person|id|p)?_?([0-9]{1,9})(?![0-9])", first, re.IGNORECASE)
        if not number and path.parent == root:
            raise InputError(f"Unknown layout: cannot tell who is in {path}. {_LAYOUTS}")
        names.append(str(int(number[1])) if number and path.parent == root else first)
    cameras = np.array([camera for camera, *_ in found])
    is_query = (cameras == 0) | (len(camera_folders) > 2)
    is_gallery = (cameras == 1) | (len(camera_folders) > 2)
    people = np.unique(names, return_inverse=True)[1]
    return _dataset("cameras", folder, [path for *_, path in found], people, cameras, is_query, is_gallery)


def _by_names_or_folders(roots: Sequence[Path], *, folders_are_cameras: bool = False) -> Dataset:
    """Label the images below the query and gallery folders. With one root, each is a query against all the others."""
    found = [(root, path) for root in roots for path in find_images(root)]
    found = [(root, path) for root, path in found if (market_name(path) or (0, 0))[0] != -1]  # Junk counts for nothing.
    names = [name for _, path in found if (name := market_name(path))]
    places = [path.relative_to(root).parts[:-1] for root, path in found]
    folders = [place[0] for place in places if place]
    if len(names) == len(found):
        people, cameras = np.array(names, np.int64).reshape(-1, 2).T
        if len(folders) == len(found) and len(set(folders)) > len(roots) and not folders_are_cameras:
            pairs = set(zip(folders, people.tolist(), strict=True))
            if not len(pairs) == len(set(folders)) == len(set(people.tolist())):
                raise InputError(
                    f"In {roots[0]}, the folders and the numbers that start the file names disagree about who is who. "
                    "Put all images in one folder to go by the names, or rename them to go by the folders."
                )
        layout = "market"
        people = np.where(people == 0, NOBODY, people)
    elif all(_MSMT17_NAME.fullmatch(path.name) for _, path in found):
        raise InputError(f"{roots[0]} is a part of MSMT17. Pass the folder that holds list_query.txt.")
    elif len(folders) == len(found) and not any(map(_CAMERA.fullmatch, folders)):
        layout = "folders"
        people = np.unique(folders, return_inverse=True)[1]
        cameras = np.arange(len(found))
        if all(len(place) > 1 and _CAMERA.fullmatch(place[1]) for place in places):
            layout = "cameras"
            cameras = np.unique([place[1].lower() for place in places], return_inverse=True)[1]
    else:
        loose = [path for root, path in found if path.parent == root] or [path for _, path in found]
        stray = next((path for path in loose if not market_name(path)), loose[0])
        raise InputError(f"Unknown layout: cannot tell who is in {stray}. {_LAYOUTS}")
    is_query, is_gallery = (np.array([root == side for root, _ in found], bool) for side in (roots[0], roots[-1]))
    return _dataset(layout, roots[0], [path for _, path in found], people, cameras, is_query, is_gallery)


def _dataset(
    layout: str, folder: Path, paths: list[Path], people: Array, cameras: Array, is_query: Array, is_gallery: Array
) -> Dataset:
    if len(set(people.tolist())) < 2:
        raise InputError(f"{folder} holds fewer than two people, so there is nobody to tell apart. {_LAYOUTS}")
    queries = np.flatnonzero(is_query & (people != NOBODY))
    distractors = int(is_query.sum()) - len(queries)
    return Dataset(layout, paths, people, cameras, queries, np.flatnonzero(is_gallery), distractors)
