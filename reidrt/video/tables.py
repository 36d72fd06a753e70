"""The visits, crossings and stays as CSV, and the boxes as MOTChallenge rows."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.video.result import PeopleResult
from reidrt.video.summaries import span_of

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_visits(result: PeopleResult, target: Path) -> None:
    visits = ((person.id, [visit.camera], span_of(visit)) for person in result.people for visit in person.visits)
    _write(result, target, "camera,start,end,seconds", visits)


def write_crossings(result: PeopleResult, target: Path) -> None:
    crossings = ((one.person, [one.camera, one.line, one.direction], [one.time]) for one in result.crossings)
    _write(result, target, "camera,line,direction,time", crossings)


def write_stays(result: PeopleResult, target: Path) -> None:
    stays = ((stay.person, [stay.camera, stay.zone], [stay.start, stay.end]) for stay in result.stays)
    _write(result, target, "camera,zone,start,end,seconds", stays)


def _write(
    result: PeopleResult, target: Path, columns: str, lines: Iterable[tuple[int, Sequence[str], Sequence[float]]]
) -> None:
    """Write lines of a person, texts, and a time or a span. Times are clock times where known, and else seconds."""
    clock = result.clock
    with target.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["person", "name", *columns.split(",")])
        for person, texts, times in lines:
            cells = [_as_text(text) for text in (result.people[person - 1].name or "", *texts)]
            cells += [clock.text(time, precise=True) if clock.start else f"{time:.3f}" for time in times]
            writer.writerow([person, *cells, *(f"{seconds:.3f}" for seconds in np.diff(times))])


def write_rows(rows: Array, target: Path) -> None:
    with target.open("wb") as file:
        np.savetxt(file, rows, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
