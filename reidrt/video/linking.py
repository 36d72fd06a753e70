"""From the cameras' timelines to people. It opens no video."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reidrt.arrays import Array
from reidrt.footage import Cameras
from reidrt.identity import Clusters, LinkOptions, Tracklet, describe, is_scrap, time_in_view
from reidrt.model import ReIDModel
from reidrt.video.counting import are_people, evidence_of, find_fixtures
from reidrt.video.crossings import follow_scene
from reidrt.video.photos import Photos, search_of
from reidrt.video.result import CameraResult, PeopleResult
from reidrt.video.scene import View
from reidrt.video.timeline import Timeline, corners_of, interpolate_gaps, stretches_by_id, tracklets_of
from reidrt.video.trust import doubts_of, measures_of

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Questions:
    """All that is asked of the observations, and can change without the footage being read again."""

    options: LinkOptions
    min_score: float
    scene: dict[str, View]
    known: Photos
    exclude: Photos
    find: Sequence[Photos]


def link_timelines(
    model: ReIDModel, timelines: Sequence[Timeline], footage: Cameras, asked: Questions, losses: Sequence[str]
) -> PeopleResult:
    views = {timeline.name: asked.scene.get(timeline.name, View()) for timeline in timelines}
    timelines, fixtures = zip(*(_without_things(timeline, views[timeline.name]) for timeline in timelines), strict=True)
    tracklets = [tracklets_of(timeline, number << 32) for number, timeline in enumerate(timelines, 1)]
    everyone = [one for own in tracklets for one in own.values()]
    strictness = asked.options.strictness
    clusters = Clusters(model, everyone, strictness)
    groups = clusters.groups
    group_of = {tracklet: number for number, group in enumerate(groups) for tracklet in group}
    rows = {}
    owners = {}
    evidence = []
    stretches: list[dict[str, Array]] = [{} for _ in groups]
    for timeline, own in zip(timelines, tracklets, strict=True):
        ids = owners[timeline.name] = _group_numbers(timeline, own, group_of)
        evidence.append(evidence_of(timeline, ids, len(groups)))
        filled = interpolate_gaps(timeline, ids)
        if views[timeline.name].ignore:
            filled = filled[~views[timeline.name].ignores(timeline.feet(corners_of(filled)))]
        rows[timeline.name] = filled
        for number, found in stretches_by_id(filled, timeline).items():
            stretches[number][timeline.name] = found

    is_whole = np.array([not is_scrap(group, asked.options.min_seconds) for group in groups], bool)
    stayed = np.array([asked.options.is_long_enough(time_in_view(own)[1]) for own in stretches], bool)
    is_person = is_whole & stayed & are_people(evidence, asked.min_score)
    excluded_as = clusters.all_matches(asked.exclude.known)
    is_excluded = np.array([name is not None for name in excluded_as], bool)
    numbers = np.flatnonzero(is_person & ~is_excluded).tolist()
    counted = [groups[number] for number in numbers]
    names = clusters.names(counted, asked.known.known)
    people = tuple(describe(n + 1, name, stretches[numbers[n]]) for n, name in enumerate(names))

    # People get their ids, those who are left out 0, and the excluded -1.
    id_of = -is_excluded.astype(float)
    id_of[numbers] = range(1, len(numbers) + 1)
    cameras = []
    crossings = []
    stays = []
    for timeline, places in zip(timelines, fixtures, strict=True):
        own_rows = rows.pop(timeline.name)
        own_rows[:, 1] = id_of[own_rows[:, 1].astype(int)]
        found_crossings, found_stays = follow_scene(timeline, own_rows[own_rows[:, 1] > 0], views[timeline.name])
        crossings += found_crossings
        stays += found_stays
        own_rows = own_rows[np.argsort(own_rows[:, 0], kind="stable")]
        kinds = (own_rows[np.sign(own_rows[:, 1]) == sign] for sign in (1, 0, -1))
        cameras.append(CameraResult(timeline, next(kinds), next(kinds), next(kinds), places))
    measures = {
        camera.name: measures_of(camera, id_of[owners[camera.name]] == 0, views[camera.name], clusters, counted)
        for camera in cameras
    }
    _log.debug("Measures of trust: %s", measures)
    searches = (search_of(one, people, clusters.evidence(counted, one.known), strictness) for one in asked.find)
    return PeopleResult(
        people=people,
        gallery=clusters.gallery(counted),
        searches=tuple(searches),
        crossings=tuple(sorted(crossings, key=lambda crossing: crossing.time)),
        stays=tuple(sorted(stays, key=lambda stay: stay.start)),
        excluded=int((is_person & is_excluded).sum()),
        unmatched=(
            *(name for name in asked.known.known if name not in names),
            *(name for name in asked.exclude.known if name not in excluded_as),
        ),
        doubts=tuple(doubts_of(measures, counted)),
        losses=tuple(losses),
        notes=tuple(footage.notes),
        clock=footage.clock,
        cameras=tuple(cameras),
        scene=asked.scene,
        known_pictures=asked.known.pictures,
    )


def _without_things(timeline: Timeline, view: View) -> tuple[Timeline, Array]:
    """Drop the boxes in ignored parts and on fixtures. Also return where the fixtures are."""
    timeline = replace(timeline, boxes=timeline.boxes[~view.ignores(timeline.feet(timeline.boxes["corners"]))])
    is_fixture, places = find_fixtures(timeline)
    return replace(timeline, boxes=timeline.boxes[~is_fixture]), places


def _group_numbers(timeline: Timeline, tracklets: Mapping[int, Tracklet], group_of: Mapping[Tracklet, int]) -> Array:
    """Return each box's group."""
    by_tracklet = np.zeros(len(timeline.tracklets), np.int64)
    by_tracklet[list(tracklets)] = [group_of[tracklet] for tracklet in tracklets.values()]
    return np.asarray(by_tracklet[timeline.boxes["tracklet"]])
