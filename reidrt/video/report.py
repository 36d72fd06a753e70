"""report.html: one page with its pictures inside it. report.html.jinja is its template, and scene.js its script."""

import base64
import hashlib
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.libraries import JINJA
from reidrt.video.drawing import color_of
from reidrt.video.pictures import Pictures, as_jpeg
from reidrt.video.result import PeopleResult
from reidrt.video.summaries import Calendar, most_in_view, moves_of, span_of

_CHART_STEPS = 336
_AXIS_MARKS = 5


def write_report(result: PeopleResult, pictures: Pictures, target: Path) -> None:
    jinja = JINJA.load()
    spans = {camera.name: camera.timeline.spans[:, 1:] for camera in result.cameras}
    all_spans = np.vstack(list(spans.values()))
    end = float(all_spans.max())
    edges = np.linspace(0, end, _CHART_STEPS + 1)
    total = most_in_view(result.people, edges)
    calendar = Calendar(result.clock, all_spans)

    def mark(seconds: float) -> str:
        moment = result.clock.moment(seconds)
        has_days = result.clock.has_date and len(calendar.days) > 1
        return f"{moment:%b %d %H:%M}" if has_days else result.clock.text(seconds).rpartition(" ")[2][:8]

    strict = jinja.StrictUndefined
    environment = jinja.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=strict)
    environment.filters |= {
        "when": result.clock.text,
        "duration": _duration,
        "percent": lambda seconds: f"{100 * seconds / end:.2f}%",
        "span": span_of,
        "median": lambda values: float(np.median(list(values) or [0])),
        "color": lambda person: "#{:02x}{:02x}{:02x}".format(*color_of(person.id)),
        "data_address": lambda jpeg: f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "jpeg": as_jpeg,
        "outline": _outline,
        "recorded": lambda own: _gradient(own, edges),
        "by_hour": calendar.count,
    }
    script = Path(__file__).with_name("scene.js").read_text("utf-8")
    template = environment.from_string(Path(__file__).with_name("report.html.jinja").read_text("utf-8"))
    page = template.stream(
        result=result,
        pictures=pictures,
        total=total,
        peak=max(int(total.max()), 1),
        charts={name: most_in_view(result.people, edges, name) for name in spans} if len(spans) > 1 else {},
        marks=list(map(mark, np.linspace(0, end, _AXIS_MARKS).tolist())),
        moves=moves_of(result.people),
        spans=spans,
        all_spans=all_spans,
        calendar=calendar,
        presences=[(person.id, *span_of(visit)) for person in result.people for visit in person.visits],
        on_several=sum(len(person.sightings) > 1 for person in result.people),
        scene={camera: view._asdict() for camera, view in result.scene.items()},
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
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


def _gradient(spans: Array, edges: Array) -> str:
    """Return a CSS background that is filled where something was recorded between two edges, and clear elsewhere."""
    starts, ends = np.sort(spans, axis=0).T
    is_recorded = np.searchsorted(starts, edges[1:]) > np.searchsorted(ends, edges[:-1], "right")
    stops = np.flatnonzero(np.diff(is_recorded, append=not is_recorded[-1]))
    shades = "transparent", "var(--rule)"
    colors = (f"{shades[bool(is_recorded[n])]} 0 {100 * (n + 1) / len(is_recorded):.2f}%" for n in stops)
    return f"linear-gradient(90deg, {', '.join(colors)})"
