"""Which rows of a table of tracks are people, where a detector also found cars, or labels mark rows to ignore."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.errors import InputError, listing

EVERY_CLASS = "all"
_PEOPLE = frozenset({"person", "people", "pedestrian", "human"})
_MOT_COLUMNS = 9
_MOT_PEDESTRIAN = "1"


def as_class(field: object) -> str:
    """Spell a class one way, so that 0, "0" and "0.0" are the same, and "Person" and "person"."""
    text = unicodedata.normalize("NFKC", str(field)).strip().rstrip(".").lower()
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else text


def people_by_class(classes: Sequence[str], wanted: str | None, path: object) -> Mask:
    """Pick the wanted class, or else the one that is called people. Numbers alone do not tell which that is."""
    counts = Counter(classes)
    found = listing(f"{name} ({count} rows)" for name, count in counts.most_common())
    if wanted == EVERY_CLASS or (wanted is None and len(counts) < 2):
        return np.ones(len(classes), bool)
    chosen = counts.keys() & (_PEOPLE if wanted is None else set(map(as_class, wanted.split(","))))
    if not chosen and wanted is not None:
        raise InputError(f"No row of {path} has the class {wanted}. Its classes are {found}. Correct --person-class.")
    if not chosen:
        raise InputError(
            f"{path} has rows of several classes: {found}. Say which are people, such as --person-class 0 for a "
            f"detector that was trained on COCO. --person-class {EVERY_CLASS} links every row."
        )
    return np.array([name in chosen for name in classes])


def names_people(labels: Sequence[str]) -> bool:
    return not _PEOPLE.isdisjoint(labels)


def people_by_position(
    flags: Array, eighth: Sequence[str], width: int, tracks: Array, wanted: str | None, path: object
) -> Mask:
    """Pick the people in a table with no header, from its seventh column and its eighth.

    In MOTChallenge's labels those are a flag that is 0 for "ignore", and since 2016 a class. Trackers write a score
    there, and after it a class, a world coordinate or -1.
    """
    everyone = np.ones(len(tracks), bool)
    is_labels = width >= _MOT_COLUMNS and set(np.unique(flags).tolist()) == {0, 1}
    if wanted is None and is_labels:
        has_classes = _MOT_PEDESTRIAN in eighth and _are_classes(eighth, tracks)
        return np.asarray((flags == 1) & (np.array(eighth) == _MOT_PEDESTRIAN if has_classes else everyone))
    if wanted is not None or names_people(eighth) or _are_classes(eighth, tracks):
        return people_by_class(eighth, wanted, path)
    return everyone


def _are_classes(values: Sequence[str], tracks: Array) -> bool:
    """Tell classes from other whole numbers: there are few, and a track nearly always keeps its own."""
    distinct = set(values)
    if not all(value.isdecimal() for value in distinct) or len(distinct) > max(3, len(np.unique(tracks)) / 2):
        return False
    commonest: dict[int, int] = {}
    for (track, _), count in Counter(zip(tracks.tolist(), values, strict=True)).items():
        commonest[track] = max(count, commonest.get(track, 0))
    return sum(commonest.values()) >= 0.9 * len(values)
