"""How strongly two appearances speak for one person, on a scale that is measured on the footage.

Embeddings of one scene share its light and backdrop, so the mean person is subtracted before they are compared. That
also keeps a mean of several strangers from lying near everyone, and puts different models on nearly one scale.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.identity.tracklets import Tracklet

_MAX_MEASURED_TRACKS = 500

# The evidence is linear in the cosine, and 0 about halfway from 0, which strangers have, to one person's cosine.
_EVIDENCE_PER_COSINE = 25.5
_NEUTRAL_SHARE = 0.511
_HIGH_COSINE = 0.88
_MAX_NEUTRAL_RISE = 0.25
_VIEWPOINT_PENALTY = 1.2
# Strangers become ever rarer towards a cosine of 1, so beyond this one the evidence grows with the log of the distance.
_CERTAIN_COSINE = 0.95
_NEARNESS_WEIGHT = 6.0

# Usual values, from which the measurements start. Strangers' cosines that spread more give less evidence.
_USUAL_IMPOSTOR_SPREAD = 0.17
_USUAL_SPREAD_LOOKS = 13
_SPREAD_POWER = 1.4
_TAIL_QUANTILE = 0.9
_STRANGERS_TO_FIGURES = 0.686
_USUAL_HALF_SECONDS = 0.443  # The visible time at which half of a mean embedding is the person, and half is noise.
_SECONDS_POWER = 0.641  # It is below 1 because a track's crops are not independent.

_SAME_LOOK_SHARE = 0.493  # Tracks that are nearer than this share of strangers' distance may be one person.
_PEOPLE_FOR_A_CAMERA_MEAN = 9.2  # With this many people, a camera's own mean counts as much as that of all cameras.


class Observed(Protocol):
    """Crops of one person: the sum of their embeddings by visible time, and those seconds on each camera."""

    @property
    def embedding_sum(self) -> Array | None: ...

    @property
    def camera_seconds(self) -> Mapping[Hashable, float]: ...


class Pooled(NamedTuple):
    """The crops of several tracklets, of which at least one has some."""

    embedding_sum: Array
    camera_seconds: dict[Hashable, float]

    @classmethod
    def of(cls, tracklets: Sequence[Tracklet]) -> Pooled:
        camera_seconds: dict[Hashable, float] = {}
        for tracklet in tracklets:
            camera_seconds[tracklet.camera] = camera_seconds.get(tracklet.camera, 0) + tracklet.visible_seconds
        return cls(
            np.sum([own.embedding_sum for own in tracklets if own.embedding_sum is not None], axis=0),
            camera_seconds,
        )


class Features(NamedTuple):
    """Appearances that are ready to be compared.

    Attributes:
        directions: Centred embeddings of unit length.
        reliabilities: The expected cosine of each to its person's true mean. It is 0 without a crop.
        viewpoints: Where the cameras that saw each lie in embedding space.
    """

    directions: Array
    reliabilities: Array
    viewpoints: Array

    def at(self, index: Array | slice | int) -> Features:
        return Features(self.directions[index], self.reliabilities[index], self.viewpoints[index])


class Appearance:
    """What one person and what strangers look like in some footage.

    Args:
        tracklets: Each track's in order of time.
        figure_distance: The model's mean cosine distance between the drawn figures. It stands in for the distance
            between strangers where the footage shows too few.

    Attributes:
        distinct_looks: About how many people the tracks would be, if all who look alike were one.
    """

    def __init__(self, tracklets: Iterable[Tracklet], width: int, figure_distance: float) -> None:
        self._width = width
        self._columns: dict[Hashable, int] = {}
        self._centres = np.zeros((1, width + 1), np.float32)  # One per camera, and a last for all other cameras.
        self._viewpoints = np.zeros((1, 1), np.float32)
        self.distinct_looks = 1.0
        self._neutral_share = _NEUTRAL_SHARE
        self._impostor_spread = _USUAL_IMPOSTOR_SPREAD
        self._half_seconds = _USUAL_HALF_SECONDS
        if tracks := _sampled_tracks(tracklets):
            self._measure(tracks, figure_distance)

    def sums(self, observed: Sequence[Observed]) -> Array:
        """Return a vector for each, such that a group's vector is the sum of its members'.

        It holds the centred embedding with its one further dimension, then the viewpoint, and last the visible time.
        """
        seconds = np.zeros((len(observed), len(self._centres)), np.float32)
        sums = np.zeros((len(observed), self._width + self._viewpoints.shape[1] + 2), np.float32)
        for index, one in enumerate(observed):
            if one.embedding_sum is not None:
                sums[index, : self._width] = one.embedding_sum
                for camera, visible_seconds in one.camera_seconds.items():
                    seconds[index, self._columns.get(camera, -1)] += visible_seconds
        sums[:, : self._width + 1] -= seconds @ self._centres
        sums[:, self._width + 1 : -1] = seconds @ self._viewpoints
        sums[:, -1] = seconds.sum(axis=1)
        return sums

    def features(self, sums: Array) -> Features:
        seconds = np.maximum(sums[..., -1], 0)
        viewpoints = sums[..., self._width + 1 : -1] / (seconds[..., None] + 1e-6)
        return Features(unit_length(sums[..., : self._width + 1]), self._reliability(seconds), viewpoints)

    def evidence(self, first: Features, second: Features) -> Array:
        """Return the log-likelihood ratio of "one person" to "two people", pair by pair."""
        cosines = np.einsum("...i,...i->...", first.directions, second.directions)
        if len(self._columns) > 1:
            cosines -= _VIEWPOINT_PENALTY * ((first.viewpoints - second.viewpoints) ** 2).sum(axis=-1)
        expected = first.reliabilities * second.reliabilities
        slope = _EVIDENCE_PER_COSINE * (_USUAL_IMPOSTOR_SPREAD / self._impostor_spread) ** _SPREAD_POWER
        nearness = np.log((1 - _CERTAIN_COSINE) / (1 - cosines).clip(1e-3, 1 - _CERTAIN_COSINE))
        return np.asarray(slope * expected * (cosines - self._neutral_share * expected) + _NEARNESS_WEIGHT * nearness)

    def _reliability(self, seconds: Array) -> Array:
        views = (seconds / self._half_seconds) ** _SECONDS_POWER
        return np.asarray(np.sqrt(views / (views + 1)))

    def _measure(self, tracks: list[list[Tracklet]], figure_distance: float) -> None:
        wholes = [Pooled.of(track) for track in tracks]
        cameras = np.array([self._columns.setdefault(track[0].camera, len(self._columns)) for track in tracks])
        seconds = np.array([whole.camera_seconds[track[0].camera] for whole, track in zip(wholes, tracks, strict=True)])
        means = (np.array([whole.embedding_sum for whole in wholes]) / seconds[:, None]).astype(np.float32)
        distances = (1 - unit_length(means) @ unit_length(means).T).clip(0)
        on_one_camera = cameras[:, None] == cameras
        is_pair = on_one_camera & ~np.eye(len(tracks), dtype=bool)
        impostor_distance = _impostor_distance(tracks, distances, is_pair, figure_distance)

        # Tracks that look alike share one vote, so that a person counts once however often the tracker lost them.
        likeness = 1 / (1 + (distances / (_SAME_LOOK_SHARE * impostor_distance)) ** 6)
        quality = self._reliability(seconds) ** 4
        votes = quality / (likeness @ quality).clip(0.2)
        camera_votes = quality / ((likeness * on_one_camera) @ quality).clip(0.2)
        self.distinct_looks = max(float(votes.sum()), 1)

        centre = np.average(means, axis=0, weights=votes)
        centres = np.tile(centre, (len(self._columns) + 1, 1))
        for column in range(len(self._columns)) if len(self._columns) > 1 else ():
            own = camera_votes * (cameras == column)
            centres[column] += own @ (means - centre) / (own.sum() + _PEOPLE_FOR_A_CAMERA_MEAN)
        left, singular, _ = np.linalg.svd(centres - centre, full_matrices=False)
        self._viewpoints = (left * singular / math.sqrt(impostor_distance)).astype(np.float32)
        # The mean of a few people is partly each of them, and a lone person's is all of them. One further dimension,
        # the same for everyone, gives back what centring takes from them.
        offset = math.sqrt(impostor_distance * float((means**2).sum(axis=1).mean()) / self.distinct_looks)
        self._centres = np.column_stack([centres, np.full(len(centres), -offset)]).astype(np.float32)

        directions = self.features(self.sums(wholes)).directions
        self._measure_impostors(directions, is_pair & (likeness < 0.9), votes)
        self._measure_halves([track for track in tracks if len(track) > 1])

    def _measure_impostors(self, directions: Array, is_impostor: Mask, votes: Array) -> None:
        """Estimate the standard deviation of strangers' cosines, from quantiles that few true pairs reach."""
        if is_impostor.sum() > 4:
            cosines = (directions @ directions.T)[is_impostor]
            order = np.argsort(cosines)
            shares = np.cumsum(np.outer(votes, votes)[is_impostor][order])
            median, high = cosines[order[np.searchsorted(shares / shares[-1], [0.5, _TAIL_QUANTILE])]]
            spread = (high - median) / NormalDist().inv_cdf(_TAIL_QUANTILE)
            self._impostor_spread = _shrunk(spread, self.distinct_looks, _USUAL_IMPOSTOR_SPREAD, _USUAL_SPREAD_LOOKS)

    def _measure_halves(self, tracks: list[list[Tracklet]]) -> None:
        """Estimate how much visible time an appearance needs, from how well the two halves of a track agree."""
        if tracks:
            early = self.sums([Pooled.of(track[: len(track) // 2]) for track in tracks])
            late = self.sums([Pooled.of(track[len(track) // 2 :]) for track in tracks])
            cosines = (self.features(early).directions * self.features(late).directions).sum(axis=1)
            # Where one person's crops hardly differ at all, a join needs more than halfway.
            excess = max(float(np.median(cosines)) - _HIGH_COSINE, 0) / (1 - _HIGH_COSINE)
            self._neutral_share += _MAX_NEUTRAL_RISE * excess * len(tracks) / (len(tracks) + 1)
            seconds = 2 / (1 / early[:, -1] + 1 / late[:, -1])
            measured = float(np.median(np.log(seconds * (1 / cosines.clip(0.1, 0.95) - 1) ** (1 / _SECONDS_POWER))))
            # A track's halves are more alike than two visits are, so they get only a part of the weight.
            weight = 0.42 * len(tracks) / (len(tracks) + 5)
            self._half_seconds = math.exp(weight * measured + (1 - weight) * math.log(_USUAL_HALF_SECONDS))


def unit_length(vectors: Array) -> Array:
    """Scale each vector to length 1. A vector of zeros stays one."""
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors)[..., None] + 1e-20))


def _sampled_tracks(tracklets: Iterable[Tracklet]) -> list[list[Tracklet]]:
    by_track = defaultdict(list)
    for tracklet in tracklets:
        if tracklet.embedding_sum is not None:
            by_track[tracklet.track].append(tracklet)
    tracks = list(by_track.values())
    picks = np.linspace(0, len(tracks) - 1, min(len(tracks), _MAX_MEASURED_TRACKS))
    return [tracks[index] for index in picks.round().astype(int)]


def _impostor_distance(tracks: list[list[Tracklet]], distances: Array, is_pair: Mask, figure_distance: float) -> float:
    """Estimate the median distance between strangers. Tracks that are in view together are the surest examples."""
    starts = np.array([track[0].start for track in tracks])
    ends = np.array([track[-1].end for track in tracks])
    are_together = is_pair & (starts[:, None] < ends) & (ends[:, None] > starts)
    overall = max(
        _STRANGERS_TO_FIGURES * figure_distance, float(np.median(distances[is_pair])) if is_pair.any() else 0, 1e-4
    )
    if not are_together.any():
        return overall
    return _shrunk(float(np.median(distances[are_together])), int(are_together.any(axis=1).sum()), overall, 4)


def _shrunk(measured: float, count: float, usual: float, usual_count: float) -> float:
    """Return a measurement from `count` examples, drawn towards a usual value that counts as `usual_count`."""
    return float((count * measured + usual_count * usual) / (count + usual_count))
