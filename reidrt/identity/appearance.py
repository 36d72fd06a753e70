"""How strongly two appearances speak for one person, on a scale that is measured on the footage.

Embeddings of one scene share its light and backdrop, so the mean person is subtracted before they are compared. That
also keeps a mean of several strangers from lying near everyone, and puts different models on nearly one scale.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.identity.parameters import FITTED, Parameters
from reidrt.identity.tracklets import UNKNOWN_HEIGHT, Tracklet

_MAX_MEASURED_PIECES = 500
_PIECE_SECONDS = 2.5  # Tracks are measured in pieces, since one may hold several people.
_SMALLNESS_RIDGE = 0.05  # As if someone had looked the same for a second each at two sizes.

# Strangers become ever rarer towards a cosine of 1, so beyond this one the evidence grows with the log of the distance.
_CERTAIN_COSINE = 0.95
_NEARNESS_WEIGHT = 6.0
_PLAIN_DIFFERENCE = 0.25  # So far below the neutral cosine one person's views are rare, and it falls thrice as fast.

# What is usual, for footage that shows too few people to measure it, and how many people that counts as.
_USUAL_IMPOSTOR_SPREAD = 0.17
_STRANGERS_TO_FIGURES = 0.7
_USUAL_PEOPLE = 10
_ENOUGH_PAIRS = 200
_TAIL_PEOPLE = 0.3  # The spread is measured where each person has so many lookalikes, as those cause wrong joins.


class Observed(Protocol):
    """Crops of one person: the sum of their embeddings by visible time, and those seconds on each camera."""

    @property
    def embedding_sum(self) -> Array | None: ...

    @property
    def camera_seconds(self) -> Mapping[Hashable, float]: ...

    @property
    def height(self) -> float:
        """The crops' usual height, in pixels."""


class Pooled(NamedTuple):
    """The crops of several tracklets, of which at least one has some."""

    embedding_sum: Array
    camera_seconds: dict[Hashable, float]
    height: float = UNKNOWN_HEIGHT

    @classmethod
    def of(cls, tracklets: Sequence[Tracklet]) -> Pooled:
        camera_seconds: dict[Hashable, float] = {}
        for tracklet in tracklets:
            camera_seconds[tracklet.camera] = camera_seconds.get(tracklet.camera, 0) + tracklet.visible_seconds
        seen = [own for own in tracklets if own.embedding_sum is not None]
        return cls(np.array([own.embedding_sum for own in seen]).sum(axis=0), camera_seconds, usual_height(seen))


def usual_height(tracklets: Sequence[Tracklet]) -> float:
    return statistics.median([tracklet.height for tracklet in tracklets] or [UNKNOWN_HEIGHT])


class Features(NamedTuple):
    """Appearances that are ready to be compared."""

    directions: Array  # Centred embeddings of unit length.
    reliabilities: Array  # The expected cosine of each to its person's true mean. It is 0 without a crop.
    sharpness: Array  # From 0 to 1. Very small crops say little, however many there are.
    log_height: Array  # NaN where a crop's size is not known.

    def at(self, index: Array | slice | int) -> Features:
        return Features(*(values[index] for values in self))


class Appearance:
    """What one person and what strangers look like in some footage.

    Args:
        tracklets: Each track's in order of time.
        figure_distance: The model's mean cosine distance between the drawn figures. It stands in for the distance
            between strangers where the footage shows too few.
    """

    def __init__(
        self, tracklets: Iterable[Tracklet], width: int, figure_distance: float, parameters: Parameters = FITTED
    ) -> None:
        self.parameters = parameters
        self._columns: dict[Hashable, int] = {}
        self._centres = np.zeros((1, width + 1), np.float32)  # One per camera, and a last for all other cameras.
        self._small_look = np.zeros(width, np.float32)  # What an embedding gains as its crop becomes very small.
        self._usual_sharpness = 1.0
        self._impostor_spread = _USUAL_IMPOSTOR_SPREAD
        self._steadiness = 0.0
        if tracks := _sampled_pieces(tracklets):
            self._measure(tracks, figure_distance)

    def sums(self, observed: Sequence[Observed]) -> Array:
        """Return a vector for each, such that a group's vector is the sum of its members'.

        It holds the centred embedding, the log of the height, the sharpness and 1, each times the visible time.
        """
        seconds = np.zeros((len(observed), len(self._centres)), np.float32)
        embeddings = np.zeros((len(observed), self._centres.shape[1]), np.float32)
        for index, one in enumerate(observed):
            if one.embedding_sum is not None:
                embeddings[index, :-1] = one.embedding_sum
                for camera, visible_seconds in one.camera_seconds.items():
                    seconds[index, self._columns.get(camera, -1)] += visible_seconds
        heights = np.array([one.height for one in observed])
        embeddings[:, :-1] -= np.outer(seconds.sum(axis=1) * self._smallness(heights), self._small_look)
        log_heights = np.log(np.where(heights == UNKNOWN_HEIGHT, np.nan, heights))
        sharpness = 1 / (1 + (self.parameters.blurred_height / heights) ** 3)
        others = np.column_stack([log_heights, sharpness, np.ones(len(observed))]) * seconds.sum(axis=1, keepdims=True)
        return np.hstack([embeddings - seconds @ self._centres, others], dtype=np.float32)

    def features(self, sums: Array) -> Features:
        seconds = np.maximum(sums[..., -1], 0)
        log_height, sharpness = (sums[..., column] / (seconds + 1e-6) for column in (-3, -2))
        return Features(unit_length(sums[..., :-3]), self._reliability(seconds), sharpness, log_height)

    def evidence(self, first: Features, second: Features) -> Array:
        """Return the log-likelihood ratio of "one person" to "two people", pair by pair."""
        cosines = np.einsum("...i,...i->...", first.directions, second.directions)
        fitted = self.parameters
        expected = first.reliabilities * second.reliabilities
        spread = self._impostor_spread / _USUAL_IMPOSTOR_SPREAD
        size_difference = fitted.size_share * np.nan_to_num(np.abs(first.log_height - second.log_height)).clip(max=1)
        neutral = fitted.neutral_cosine - fitted.neutral_fall * (1 - expected + size_difference * expected**2)
        blurs = [np.sqrt(np.maximum(self._usual_sharpness - one.sharpness, 0)) for one in (first, second)]
        neutral = neutral * spread**fitted.spread_shift + self._steadiness + fitted.blur_likeness * blurs[0] * blurs[1]
        slope = fitted.evidence_per_cosine / spread**fitted.spread_power
        nearness = np.log((1 - _CERTAIN_COSINE) / (1 - cosines).clip(1e-3, 1 - _CERTAIN_COSINE))
        lead = cosines - neutral
        lead += 2 * (lead + _PLAIN_DIFFERENCE).clip(max=0)
        evidence = slope * expected * lead + _NEARNESS_WEIGHT * nearness
        sharpness = np.minimum(first.sharpness, second.sharpness)
        # Against one person they say still less, so that they cannot overrule a link.
        return np.asarray(evidence * np.where(evidence < 0, sharpness**3, sharpness))

    def _smallness(self, heights: Array | list[float]) -> Array:
        return np.asarray(np.maximum(1 - np.divide(heights, self.parameters.large_height), 0))

    def _look_of_smallness(self, tracklets: list[Tracklet]) -> Array:
        """Regress embeddings on smallness within tracks. Across them, it would erase how near and far people differ."""
        seconds = np.array([own.visible_seconds for own in tracklets])
        _, tracks = np.unique([own.track for own in tracklets], return_inverse=True)
        smallness = self._smallness([own.height for own in tracklets])
        smallness -= (np.bincount(tracks, seconds * smallness) / np.bincount(tracks, seconds))[tracks]
        sums = np.array([own.embedding_sum for own in tracklets])
        return np.asarray(smallness @ sums / (seconds @ smallness**2 + _SMALLNESS_RIDGE))

    def _reliability(self, seconds: Array) -> Array:
        views = np.cbrt(seconds / self.parameters.half_seconds) ** 2  # A track's crops are not independent.
        return np.asarray(np.sqrt(views / (views + 1)))

    def _measure(self, tracks: list[list[Tracklet]], figure_distance: float) -> None:
        wholes = [Pooled.of(track) for track in tracks]
        cameras = np.array([self._columns.setdefault(track[0].camera, len(self._columns)) for track in tracks])
        seconds = np.array([whole.camera_seconds[track[0].camera] for whole, track in zip(wholes, tracks, strict=True)])
        means = (np.array([whole.embedding_sum for whole in wholes]) / seconds[:, None]).astype(np.float32)
        distances = (1 - unit_length(means) @ unit_length(means).T).clip(0)
        on_one_camera = cameras[:, None] == cameras
        numbers = np.array([track[0].track for track in tracks])
        is_pair = on_one_camera & (numbers[:, None] != numbers)
        starts, ends = np.array([(track[0].start, track[-1].end) for track in tracks]).T
        are_together = is_pair & (starts[:, None] < ends) & (ends[:, None] > starts)
        impostor_distance = _impostor_distance(distances, is_pair, are_together, figure_distance)

        # Tracks that look alike share one vote, so that a person counts once however often the tracker lost them.
        likeness = 1 / (1 + (distances / (self.parameters.same_look_share * impostor_distance)) ** 6)
        quality = self._reliability(seconds) ** 4
        votes = quality / (likeness @ quality).clip(0.2)
        camera_votes = quality / ((likeness * on_one_camera) @ quality).clip(0.2)
        looks = max(float(votes.sum()), 1)

        self._small_look[:] = self._look_of_smallness([own for track in tracks for own in track])
        when_large = means - np.outer(self._smallness([whole.height for whole in wholes]), self._small_look)
        centre = np.average(when_large, axis=0, weights=votes)
        centres = np.tile(centre, (len(self._columns) + 1, 1))
        for column in range(len(self._columns)) if len(self._columns) > 1 else ():
            own = camera_votes * (cameras == column)
            centres[column] += own @ (when_large - centre) / (own.sum() + _USUAL_PEOPLE)
        # The mean of a few people is partly each of them, and a lone person's is all of them. One further dimension,
        # the same for everyone, gives back what centring takes from them.
        offset = math.sqrt(impostor_distance * float((means**2).sum(axis=1).mean()) / looks)
        self._centres = np.column_stack([centres, np.full(len(centres), -offset)]).astype(np.float32)

        directions, _, sharpness, _ = self.features(self.sums(wholes))
        self._usual_sharpness = float(np.median(sharpness))
        # People who return widen the spread of all pairs, and shared light that of pairs in view together.
        samples = [is_pair, are_together] if are_together.sum() > 2 * _ENOUGH_PAIRS else [is_pair]
        cosines = directions @ directions.T
        self._impostor_spread = min(_impostor_spread(cosines, pairs & (likeness < 0.9), votes) for pairs in samples)
        # Where nearly every track looks the same all along, one person's visits do too, and a join needs more.
        is_long = seconds > _PIECE_SECONDS / 2
        within = cosines[np.triu(numbers[:, None] == numbers, 1) & is_long & is_long[:, None]]
        if len(within) >= _USUAL_PEOPLE:
            self._steadiness = max(float(np.quantile(within, 0.25)) - self.parameters.steady_cosine, 0)


def unit_length(vectors: Array) -> Array:
    """Scale each vector to length 1. A vector of zeros stays one."""
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors)[..., None] + 1e-20))


def _sampled_pieces(tracklets: Iterable[Tracklet]) -> list[list[Tracklet]]:
    by_piece = defaultdict(list)
    for tracklet in tracklets:
        if tracklet.embedding_sum is not None:
            by_piece[tracklet.track, tracklet.earlier_visible_seconds // _PIECE_SECONDS].append(tracklet)
    pieces = list(by_piece.values())
    picks = np.linspace(0, len(pieces) - 1, min(len(pieces), _MAX_MEASURED_PIECES))
    return [pieces[index] for index in picks.round().astype(int)]


def _impostor_distance(distances: Array, is_pair: Mask, are_together: Mask, figure_distance: float) -> float:
    """Estimate the median distance between strangers. Tracks that are in view together are the surest examples."""
    median = float(np.median(distances[is_pair])) if is_pair.any() else 0
    overall = max(_STRANGERS_TO_FIGURES * figure_distance, median, 1e-4)
    if not are_together.any():
        return overall
    return _shrunk(float(np.median(distances[are_together])), int(are_together.any(axis=1).sum()), overall, 4)


def _impostor_spread(cosines: Array, is_impostor: Mask, votes: Array) -> float:
    """Estimate the standard deviation of strangers' cosines, from quantiles that few true pairs reach."""
    if is_impostor.sum() <= 4:
        return _USUAL_IMPOSTOR_SPREAD
    quantile = 1 - _TAIL_PEOPLE / max(votes.sum(), _USUAL_PEOPLE)
    order = np.argsort(cosines[is_impostor])
    shares = np.cumsum(np.outer(votes, votes)[is_impostor][order])
    median, high = cosines[is_impostor][order[np.searchsorted(shares / shares[-1], [0.5, quantile])]]
    spread = (high - median) / statistics.NormalDist().inv_cdf(quantile)
    return _shrunk(spread, float(votes.sum()), _USUAL_IMPOSTOR_SPREAD, _USUAL_PEOPLE)


def _shrunk(measured: float, count: float, usual: float, usual_count: float) -> float:
    """Return a measurement from `count` examples, drawn towards a usual value that counts as `usual_count`."""
    return float((count * measured + usual_count * usual) / (count + usual_count))
