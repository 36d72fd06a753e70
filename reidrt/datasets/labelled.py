"""Folders of labelled crops: who is in each, and which are the queries."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.datasets.folders import find_images, market_name
from reidrt.errors import InputError, listing

_GALLERIES = ("bounding_box_test", "gallery")
_SPLITS = {"query", *_GALLERIES, "bounding_box_train", "gt_bbox", "train", "test", "val"}
_LAYOUTS = (
    "Use Market-1501's layout (query/ and bounding_box_test/, with names like 0002_c1s1_000451_03.jpg), "
    "or one folder a person."
)
NOBODY = -1
"""The person in a distractor: a wrong match for every query."""


@dataclass(frozen=True)
class Dataset:
    """`queries` and `gallery` are positions in the other three. Where cameras are unknown, each image has its own."""

    layout: str
    paths: list[Path]
    people: Array
    cameras: Array
    queries: Array
    gallery: Array


def read_dataset(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {_LAYOUTS}")
    try:
        below = {path.name.lower(): path for path in folder.iterdir() if path.is_dir() and path.name[0] != "."}
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    if "query" in below and (name := next((name for name in _GALLERIES if name in below), None)):
        return _labelled([below["query"], below[name]])
    if splits := _SPLITS & set(below):
        raise InputError(f"{folder} holds {listing(sorted(splits))}, but not both queries and a gallery. {_LAYOUTS}")
    if len(below) == 1 and ((only := below.popitem()[1]) / "query").is_dir():  # As an archive unpacks.
        return read_dataset(only)
    return _labelled([folder])


def _labelled(roots: list[Path]) -> Dataset:
    """Label the images below the query and gallery folders.

    With one root, each image is a query against all the others.
    """
    found = [(root, path) for root in roots for path in find_images(root)]
    found = [(root, path) for root, path in found if (market_name(path) or (0, 0))[0] != -1]  # Junk counts for nothing.
    names = [name for _, path in found if (name := market_name(path))]
    folders = [path.relative_to(root).parts[0] for root, path in found if path.parent != root]
    if len(names) == len(found):
        people, cameras = np.array(names, np.int64).reshape(-1, 2).T
        if len(folders) == len(found) and len(set(folders)) > len(roots):
            pairs = set(zip(folders, people.tolist(), strict=True))
            if not len(pairs) == len(set(folders)) == len(set(people.tolist())):
                raise InputError(
                    f"In {roots[0]}, the folders and the numbers that start the file names disagree about who is who. "
                    "Put all images in one folder to go by the names, or rename them to go by the folders."
                )
        layout = "market"
        people = np.where(people == 0, NOBODY, people)
    elif len(folders) == len(found):
        layout = "folders"
        people = np.unique(folders, return_inverse=True)[1]
        cameras = np.arange(len(found))
    else:
        loose = [path for root, path in found if path.parent == root]
        stray = next((path for path in loose if not market_name(path)), loose[0])
        raise InputError(f"Unknown layout: cannot tell who is in {stray}. {_LAYOUTS}")
    if len(set(people.tolist())) < 2:
        raise InputError(f"{roots[0]} holds fewer than two people, so there is nobody to tell apart. {_LAYOUTS}")
    queries, gallery = (np.flatnonzero([root == side for root, _ in found]) for side in (roots[0], roots[-1]))
    return Dataset(layout, [path for _, path in found], people, cameras, queries[people[queries] != NOBODY], gallery)
