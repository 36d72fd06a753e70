"""From videos to people: detecting, tracking and linking. Running it needs the `video` extra."""

from reidrt.video.api import PeopleResult, find_people
from reidrt.video.detectors import open_detector

__all__ = ["PeopleResult", "find_people", "open_detector"]
