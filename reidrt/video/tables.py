"""The visits as CSV, and the boxes as MOTChallenge rows."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.video.api import PeopleResult
from reidrt.video.summaries import span_of

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_visits(result: PeopleResult, target: Path) -> None:
    """Write one line per visit. Its start and end are clock times where those were given, and else seconds."""
    clock = result.clock
    with target.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["person", "name", "camera", "start", "end", "seconds"])
        for person in result.people:
            for visit in person.visits:
                start, end = span_of(visit)
                times = (clock.text(time, precise=True) if clock.start else f"{time:.3f}" for time in (start, end))
                writer.writerow(
                    [person.id, _as_text(person.name or ""), _as_text(visit.camera), *times, f"{end - start:.3f}"]
                )


def write_rows(rows: Array, target: Path) -> None:
    with target.open("wb") as file:
        np.savetxt(file, rows, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
