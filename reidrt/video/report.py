"""report.html: one page with its pictures inside it, and with no script. report.html.jinja is its template."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.video.api import PeopleResult
from reidrt.video.drawing import color_of
from reidrt.video.extra import JINJA
from reidrt.video.portraits import as_jpeg
from reidrt.video.summaries import most_in_view, moves_of, span_of

_CHART_STEPS = 300
_AXIS_MARKS = 5


def write_report(result: PeopleResult, portraits: Mapping[int, Sequence[bytes]], target: Path) -> None:
    jinja = JINJA.load()
    end = max(float(times[-1]) for times in result.times.values())
    edges = np.linspace(0, end, _CHART_STEPS + 1)
    total = most_in_view(result.people, edges)
    charts = {camera.name: most_in_view(result.people, edges, camera.name) for camera in result.cameras}
    environment = jinja.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja.StrictUndefined
    )
    environment.filters |= {
        "when": result.clock.text,
        "time_of_day": lambda seconds: result.clock.text(seconds).rpartition(" ")[2][:8],
        "duration": _duration,
        "percent": lambda seconds: f"{100 * seconds / end:.2f}%",
        "span": span_of,
        "color": lambda person: "#{:02x}{:02x}{:02x}".format(*color_of(person.id)),
        "data_address": lambda jpeg: f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "jpeg": as_jpeg,
        "outline": _outline,
    }
    template = environment.from_string(Path(__file__).with_name("report.html.jinja").read_text("utf-8"))
    page = template.stream(
        result=result,
        portraits=portraits,
        total=total,
        peak=int(total.max()),
        charts=charts if len(charts) > 1 else {},
        marks=np.linspace(0, end, _AXIS_MARKS).tolist(),
        moves=moves_of(result.people),
        recorded={name: (float(times[0]), float(times[-1])) for name, times in result.times.items()},
        on_several=sum(len(person.sightings) > 1 for person in result.people),
        median_seconds=float(np.median([person.seconds or 0 for person in result.people] or [0])),
    )
    with target.open("wb") as file:
        page.dump(file, "utf-8", "backslashreplace")


def _duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{whole} s"
    return f"{whole // 60} min {whole % 60} s" if whole < 3600 else f"{whole // 3600} h {whole // 60 % 60} min"


def _outline(counts: Array) -> str:
    """Return the SVG path of a step chart that stands on y = 0."""
    changes = np.flatnonzero(np.diff(counts, prepend=0))
    return "M0 0" + "".join(f"H{step}V{-counts[step]}" for step in changes) + f"H{len(counts)}V0Z"
