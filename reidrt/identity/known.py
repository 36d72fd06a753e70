"""Known people: reading their crops, and giving their names to those who match."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.datasets import find_images, images_by_name, name_in
from reidrt.errors import InputError
from reidrt.files import user_path
from reidrt.identity.appearance import Appearance, Observed, Pooled
from reidrt.identity.clustering import strictness_cost
from reidrt.identity.parameters import FITTED
from reidrt.identity.tracklets import Tracklet, lone_tracklet
from reidrt.images import windows
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery

KnownSource: TypeAlias = Mapping[str, Any] | Gallery | str | os.PathLike[str]
Known: TypeAlias = dict[str, Pooled]

_ELSEWHERE = object()  # The camera that took the known people's crops.
_PHOTO_SECONDS = 0.15
_MAX_MEASURED_NAMES = 8
_FEW_PEOPLE = 60  # Among more, a match needs more evidence, as chance has more tries.


def read_known(
    model: ReIDModel, source: KnownSource | None, cut: Callable[[str, Any], Any] = lambda name, image: image
) -> Known:
    """Embed known people, from images by name, a folder with a subfolder per name, or a gallery or its file.

    `cut` makes a crop of each image.
    """
    if source is None:
        return {}
    if isinstance(source, (str, os.PathLike)):
        path = user_path(source)
        source = images_by_name(path) if os.path.isdir(path) else Gallery.load(path)  # noqa: PTH112
    by_name: dict[str, list[Array]] = defaultdict(list)
    if isinstance(source, Gallery):
        source.check_model(model, "The gallery of known people")
        for embedding, label, _, _ in source.entries():
            by_name[name_in(str(label))].append(embedding)
    elif isinstance(source, Mapping):
        for name, crops in source.items():
            is_folder = isinstance(crops, (str, os.PathLike)) and user_path(crops).is_dir()
            for images in windows(find_images(user_path(crops)) if is_folder else crops):
                by_name[str(name)].extend(model.embed([cut(str(name), image) for image in images]))
            if not by_name[str(name)]:
                raise InputError(f"The known person {name!r} has no crops. Give each name at least one.")
    else:
        raise InputError(f"known must be crops by name, a folder or a gallery, not {type(source).__name__}.")
    weighted = {name: _PHOTO_SECONDS * np.array(embeddings) for name, embeddings in by_name.items()}
    return {name: known_person(own.sum(axis=0), len(own) * _PHOTO_SECONDS) for name, own in weighted.items()}


def known_person(embedding_sum: Array, visible_seconds: float) -> Pooled:
    return Pooled(embedding_sum, {_ELSEWHERE: visible_seconds})


def names_by(evidence: Array, known: Known, strictness: float) -> list[str | None]:
    """Give each name to at most one person: the one who matches it better than all rivals and its absence together.

    A photo that is somewhat like several people needs more evidence.
    """
    names: list[str | None] = [None] * evidence.shape[1]
    needed = needed_evidence(FITTED.name_evidence, max(evidence.shape), strictness)
    for row, name in enumerate(known if names else ()):
        best = int(evidence[row].argmax())
        others = np.concatenate([np.delete(evidence[row], best), np.delete(evidence[:, best], row)])
        rivals = np.logaddexp.reduce(others, initial=-math.inf)
        if evidence[row, best] > max(needed + max(rivals, 0) / 2, rivals + 1):
            names[best] = name
    return names


def evidence_for(
    known: Known, people: Sequence[Observed], samples: Sequence[Tracklet], figure_distance: float
) -> Array:
    """Return the log-likelihood ratio that each known person is each of the people, as (known, people).

    `samples` are tracklets of the footage, from which appearances are measured.
    """
    if not (people and known):
        return np.empty((len(known), len(people)))
    # Some known people are measured too, since footage of one person alone would not show what strangers look like.
    camera = samples[0].camera if samples else None
    some = list(known.values())[:_MAX_MEASURED_NAMES]
    enrolled = [lone_tracklet(camera, -math.inf, one.embedding_sum, one.camera_seconds[_ELSEWHERE]) for one in some]
    sizeless = FITTED._replace(large_height=1)  # A photo's size is not kept, so nobody's look is corrected for theirs.
    appearance = Appearance([*samples, *enrolled], len(some[0].embedding_sum), figure_distance, sizeless)
    seen = appearance.features(appearance.sums(people))
    photos = appearance.features(appearance.sums(list(known.values())))
    return np.array([appearance.evidence(seen, photos.at(index)) for index in range(len(known))])


def needed_evidence(among_few: float, candidates: int, strictness: float) -> float:
    """Return the evidence that a match must beat, lest the person is absent and someone else looks like them."""
    return among_few + 2 * math.log(max(candidates / _FEW_PEOPLE, 1)) + strictness_cost(strictness)
