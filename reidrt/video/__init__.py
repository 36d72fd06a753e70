"""From videos to people: detecting, tracking and linking. Running it needs the `video` extra."""

from reidrt.detection import open_detector
from reidrt.video.api import PeopleResult, find_people

__all__ = ["PeopleResult", "find_people", "open_detector"]
