"""Clock times: reading those that users give, writing those of the results, and telling an outage."""

import datetime
import statistics
from collections import deque
from dataclasses import dataclass
from typing import TypeAlias

from reidrt.errors import InputError

Start: TypeAlias = str | datetime.datetime | datetime.time

NO_DAY = datetime.date(1900, 1, 1)  # The date of a time that has none.
_OUTAGE_SECONDS = 2.0


@dataclass(frozen=True)
class Clock:
    """The clock time at which the earliest footage starts, if that is known."""

    start: datetime.datetime | None = None

    @property
    def has_date(self) -> bool:
        return self.start is not None and self.start.date() != NO_DAY

    def moment(self, seconds: float) -> datetime.datetime:
        """Return the clock time of a time in the footage. Without a start, that begins at midnight."""
        start = self.start or datetime.datetime.combine(NO_DAY, datetime.time())
        elapsed = datetime.timedelta(seconds=seconds)
        # Within one zone, Python adds to the time on the wall, and ignores a change of the clocks.
        if start.tzinfo:
            return (start.astimezone(datetime.timezone.utc) + elapsed).astimezone(start.tzinfo)
        return start + elapsed

    def text(self, seconds: float, *, precise: bool = False) -> str:
        """Write a time in the footage as a clock time, or else as hours, minutes and seconds into it."""
        if self.start is None:
            whole = int(seconds + 1e-6)
            return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
        moment = self.moment(seconds)
        timespec = "milliseconds" if precise else "seconds"
        return moment.isoformat(" ", timespec) if self.has_date else moment.timetz().isoformat(timespec)


def seconds_between(earlier: datetime.datetime, later: datetime.datetime) -> float:
    """Return the true seconds from one time to another, also over a change of the clocks."""
    shift = (later.utcoffset() or datetime.timedelta()) - (earlier.utcoffset() or datetime.timedelta())
    return (later.replace(tzinfo=None) - earlier.replace(tzinfo=None) - shift).total_seconds()


def read_start(start: Start) -> datetime.datetime:
    if isinstance(start, str):
        written = start.strip().replace("Z", "+00:00")
        try:
            if "-" in written[:5]:
                return datetime.datetime.fromisoformat(written)
            hours, minutes = written.split(":", 1)
            start = datetime.time.fromisoformat(f"{hours:0>2}:{minutes}")
        except ValueError:
            raise InputError(f"Cannot read the start time {start!r}. Write 09:30:15 or '2026-03-01 09:30'.") from None
    if not isinstance(start, (datetime.datetime, datetime.time)):
        raise InputError(f"A start time must be text, a datetime or a time, not {start!r}.")
    return start if isinstance(start, datetime.datetime) else datetime.datetime.combine(NO_DAY, start)


class OutageWatch:
    """Tells a break in a camera's frames from a low frame rate."""

    def __init__(self) -> None:
        self._steps: deque[float] = deque(maxlen=5)

    def is_outage(self, step: float) -> bool:
        """Take the seconds from one frame to the next. A clock that is put back by much counts as an outage too."""
        usual = statistics.median_low(self._steps) if self._steps else 0
        self._steps.append(abs(step))
        return abs(step) > max(_OUTAGE_SECONDS, 3 * usual)
