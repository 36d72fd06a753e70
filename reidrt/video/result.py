"""What `find_people` returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from reidrt.arrays import Array, Pixels
from reidrt.footage import Clock
from reidrt.identity import Person
from reidrt.retrieval import Gallery
from reidrt.video.crossings import Crossing, Stay
from reidrt.video.photos import Search
from reidrt.video.scene import View
from reidrt.video.timeline import Timeline


class CameraResult(NamedTuple):
    """One camera's rows, by frame: of those who were counted, who were not, and who must not be shown.

    `fixtures` has the corners of what never changed.
    """

    timeline: Timeline
    counted: Array
    left_out: Array
    excluded: Array
    fixtures: Array

    @property
    def name(self) -> str:
        return self.timeline.name


@dataclass(frozen=True, kw_only=True)
class PeopleResult:
    """Who was seen, when and where. Times are in seconds from the earliest footage's start.

    Attributes:
        people: As in `link`'s result.
        gallery: One embedding per person, with their id as its label.
        searches: What each photo of `find` found.
        crossings, stays: Of the scene's lines and zones, in order of time.
        excluded: How many people `exclude` left out.
        unmatched: The names in `known`, and the photos in `exclude`, that matched nobody.
        doubts: Why the number of people is not a count, if it is not.
        losses: What of the footage could not be read.
        notes: What was understood or assumed of the footage.
        clock: Turns times into clock times.
    """

    people: tuple[Person, ...]
    gallery: Gallery = field(repr=False)
    searches: tuple[Search, ...]
    crossings: tuple[Crossing, ...] = field(repr=False)
    stays: tuple[Stay, ...] = field(repr=False)
    excluded: int
    unmatched: tuple[str, ...]
    doubts: tuple[str, ...]
    losses: tuple[str, ...]
    notes: tuple[str, ...]
    clock: Clock = field(repr=False)
    cameras: tuple[CameraResult, ...] = field(repr=False)
    scene: dict[str, View] = field(repr=False)
    known_pictures: dict[str, Pixels] = field(repr=False)

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each reason not to trust the result. It is empty if all is well."""
        return self.doubts + self.losses

    @property
    def tracks(self) -> dict[str, Array]:
        """For each camera, MOTChallenge rows: frame (from 1), person, left, top, width, height and score."""
        return {camera.name: camera.counted for camera in self.cameras}

    @property
    def times(self) -> dict[str, Array]:
        """For each camera, each frame's time, and then that of its footage's end."""
        return {camera.name: camera.timeline.times for camera in self.cameras}
