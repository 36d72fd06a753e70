"""From videos to people. Running it needs the `video` extra.

`observing` turns one segment into its observations, which `reading` does for all and caches. `timeline` joins a
camera's, and all that follows works from those: `counting`, `trust`, `crossings`, and the tables and the report.
"""

from reidrt.detection import open_detector
from reidrt.video.api import find_people
from reidrt.video.result import PeopleResult
from reidrt.video.tracking import Tracker
