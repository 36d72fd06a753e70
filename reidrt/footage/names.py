"""What a recorder's name for a file says: when it starts, and which camera it is from."""

import datetime
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reidrt.footage.clock import NO_DAY

_DATE = r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)"
_TIME = r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
_DATE_AND_TIME = re.compile(rf"{_DATE}(?:[-_ T.]*| at )(?:{_TIME}|(\d\d)[-.:h](\d\d)(?!\d))")
_TIME_ALONE = re.compile(rf"(?<![\d.-]){_TIME}(?!\d)")
_FRIGATE = re.compile(rf"{_DATE}/(\d\d)/(?:[^/]+/)?(\d\d)\.(\d\d)$")
_DATED_FOLDERS = re.compile(rf"[-_ ]?{_DATE}(?!\d)(/\d\d(?=/|$))?")
_YEAR_LAST = re.compile(r"(?<!\d)\d\d?[-_.]\d\d?[-_.](19|20)\d\d(?!\d)")
# What differs from one of a camera's files to the next, after its start: an end, a counter, a size or a kind of event.
_DETAILS = re.compile(r"\[[^]]*\]|(?<![^\W_])(?=[A-F]*\d)[\dA-F]+s?(?![^\W_])")
_MAX_DATED_DEPTH = 5


class Name(NamedTuple):
    """A file's name, taken apart."""

    start: datetime.datetime | None
    folder: Path  # Its folder, without those that are dates and hours.
    label: str = ""  # Its name without the time and what else differs between one camera's files.
    rest: str = ""  # All that follows the time.
    is_utc: bool = False
    is_ambiguous: bool = False  # Whether it has a date whose day and month could be either way round.


def read_name(path: Path) -> Name:
    """Find the time in a file's name and its folders. `path` is absolute."""
    stem = path.stem
    folders = "/".join(path.parent.parts[-_MAX_DATED_DEPTH:])
    undated = Path(_DATED_FOLDERS.sub("", path.parent.as_posix()))
    with suppress(ValueError):  # The digits are no time.
        if found := _FRIGATE.search(f"{folders}/{stem}"):
            return Name(_moment(*found.groups()), undated, is_utc=True)
        if found := _DATE_AND_TIME.search(stem):
            return _around(found, _moment(*found.groups()), undated)
        if _YEAR_LAST.search(f"{path.parent.name}/{stem}"):
            return Name(None, path.parent, is_ambiguous=True)
        dates = re.findall(_DATE + r"(?!\d)", folders)
        if (found := _TIME_ALONE.search(stem)) and (dates or not found[0].isdigit()):
            start = _moment(*(dates[-1] if dates else NO_DAY.isoformat().split("-")), *found.groups())
            return _around(found, start, undated.parent if undated.name == found[1] else undated)
    return Name(None, path.parent)


def _moment(*numbers: str | None) -> datetime.datetime:
    year, month, day, hour, minute, second = [*(int(number) for number in numbers if number), 0][:6]
    return datetime.datetime(year, month, day, hour, minute, second)


def _around(time: re.Match[str], start: datetime.datetime, folder: Path) -> Name:
    rest = time.string[time.end() :]
    parts = (part.strip("-_ .()") for part in (time.string[: time.start()], _DETAILS.sub("", rest)))
    return Name(start, folder, "_".join(filter(None, parts)), rest.strip("-_ ."))
