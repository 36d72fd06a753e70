"""The commands' plots. They are drawn without pyplot, so they need no screen.

Matplotlib is slow to import, so a command imports this only when it draws.
"""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidrt.arrays import Embeddings, Pixels
from reidrt.cli.console import print_message, printable
from reidrt.cli.outputs import PICTURE_MAKER
from reidrt.files import atomic_file, writing
from reidrt.images import read_image
from reidrt.retrieval import CalibrationReport, EvaluationReport, Histogram

SAME = "#e8590c"
DIFFERENT = "#1c7ed6"

_MAX_QUERIES = 12
_MAX_MATCHES = 10

_RANKS = 20


def shortened(text: str, longest: int = 72) -> str:
    """Draw it with parse_math=False. A letter that the font lacks is spelled out, where it would be an empty box."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = "".join(letter if font.get_char_index(ord(letter)) else ascii(letter)[1:-1] for letter in printable(text))
    head = (longest - 3) * 3 // 5
    return text if len(text) <= longest else f"{text[:head]}...{text[head + 3 - longest :]}"


def save(figure: Figure, path: Path) -> None:
    with writing(path), atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=110, metadata={"Software": PICTURE_MAKER})
    print_message(f"Saved the picture as {path}")


def save_distances(
    path: Path,
    matrix: Embeddings,
    crops: Sequence[Pixels],
    people: Sequence[str | None],
    title: str,
    notes: Sequence[str],
    caveat: str = "",
) -> None:
    """Draw a heat map with the RGB crops along two edges. One person's crops must be next to each other."""
    count = len(crops)
    side = max(7.0, 0.75 * count + 2)
    figure = Figure(figsize=(side + 0.6, side + 1.2), layout="constrained")
    axes = figure.subplots()
    farthest = max(float(matrix.max()), 0.1)
    heat = axes.imshow(matrix, cmap="Blues_r", vmin=0, vmax=farthest)
    for (row, column), value in np.ndenumerate(matrix):
        shade = "white" if value < 0.45 * farthest else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=shade)
    for index, crop in enumerate(crops):
        half_width, half_height = 0.47 * np.array(crop.shape[1::-1]) / max(crop.shape[:2])
        for x, y in ((index, -1.05), (-0.95, index)):
            axes.imshow(crop, extent=(x - half_width, x + half_width, y + half_height, y - half_height))
        for x, y in ((index, -1.7), (-1.6, index)):
            axes.text(x, y, str(index + 1), ha="center", va="center")
    start = -0.5
    framed = False
    for person, group in groupby(people):
        size = len(list(group))
        if person and size > 1:
            axes.add_patch(Rectangle((start, start), size, size, fill=False, color=SAME, lw=3, clip_on=False))
            framed = True
        start += size
    axes.set(xlim=(-1.8, count - 0.5), ylim=(count - 0.5, -1.9))
    axes.set_axis_off()
    figure.colorbar(heat, ax=axes, shrink=0.6, label="cosine distance (lower is more alike)")
    lines = [*notes, "Orange frames hold pairs of the same person."] if framed else notes
    axes.set_title(caveat, fontsize=11, color="firebrick")
    figure.suptitle(shortened(title), fontsize=13, parse_math=False)
    figure.supxlabel("\n".join(map(shortened, lines)), fontsize=10, parse_math=False)
    save(figure, path)


def save_matches(path: Path, results: list[dict[str, Any]], query_root: Path, gallery_root: Path | None) -> None:
    """Draw each query beside its matches. A saved gallery has no root, and no pictures."""
    shown = results[:_MAX_QUERIES]
    columns = 1 + min(_MAX_MATCHES, len(results[0]["matches"]))
    if len(shown) < len(results) or columns <= len(results[0]["matches"]):
        print_message(f"The picture shows the first {len(shown)} queries with {columns - 1} matches each.")
    figure = Figure(figsize=(max(5.0, 1.55 * columns), 2.45 * len(shown) + 0.5), layout="constrained")
    for row, result in zip(figure.subplots(len(shown), columns, squeeze=False), shown, strict=True):
        _tile(row[0], query_root, result["query"], "query")
        for edge in row[0].spines.values():
            edge.set(color=SAME, linewidth=3)
        for axes, found in zip(row[1:], result["matches"], strict=False):
            _tile(axes, gallery_root, str(found["label"]), f"{found['rank']}: {found['distance']:.3f}")
    figure.suptitle("Matches by cosine distance (lower is more alike)")
    save(figure, path)


def _tile(axes: Axes, root: Path | None, name: str, title: str) -> None:
    if root:
        axes.imshow(read_image(root / name)[:, :, ::-1])
    else:
        axes.text(0.5, 0.5, "no\npicture", ha="center", va="center", color="grey", transform=axes.transAxes)
        axes.set_box_aspect(2)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=11)
    axes.set_xlabel("\n".join(textwrap.wrap(shortened(name, 48), 24)), fontsize=7, parse_math=False)


def save_evaluation(path: Path, report: EvaluationReport, dataset: str) -> None:
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    curve, spread = figure.subplots(1, 2)
    curve.plot(range(1, _RANKS + 1), report.cmc[:_RANKS], marker="o", markersize=4, color=SAME, clip_on=False)
    curve.set(xlabel="rank", ylabel="queries with a true match by that rank (%)", xticks=[1, 5, 10, 15, 20])
    curve.set(ylim=(max(0, report.rank1 - 5), 100), title=f"rank-1 {report.rank1:.1f}, mAP {report.map:.1f}")
    curve.grid(alpha=0.3)
    _draw_histogram(spread, report.histogram, report.metric)
    spread.set_title(f"{report.queries:,} queries against {report.gallery:,} images")
    spread.legend()
    figure.suptitle(shortened(f"{Path(report.model).name} on {dataset}", 100), parse_math=False)
    save(figure, path)


def save_calibration(path: Path, report: CalibrationReport, source: str) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    _draw_histogram(axes, report.histogram, "cosine")
    errors = f"{report.false_match_rate:.1%} false matches, {report.false_non_match_rate:.1%} missed"
    axes.axvline(report.threshold, color="black", label=f"threshold {report.threshold:g}: {errors}")
    if report.strict_threshold is not None:
        missed = f"{report.strict_false_non_match_rate:.1%} missed"
        errors = f"{100 * report.strict_false_match_rate:g}% false matches, {missed}"
        axes.axvline(report.strict_threshold, color="black", ls=":", label=f"{report.strict_threshold:g}: {errors}")
    axes.legend(loc="upper right", framealpha=1)
    axes.set_title(shortened(f"{Path(report.model).name} on {source}"), parse_math=False)
    save(figure, path)


def _draw_histogram(axes: Axes, histogram: Histogram, metric: str) -> None:
    """Draw each kind of pair as a share of its own, since there are far more of different people."""
    used = np.flatnonzero(np.add(histogram.same, histogram.different))
    step = max(1, (used[-1] - used[0]) // 50)
    starts = np.arange(used[0], used[-1] + 1, step)
    edges = np.append(starts, starts[-1] + step) * histogram.edges[1]
    kinds = ("same person", histogram.same, SAME), ("different people", histogram.different, DIFFERENT)
    for name, counts, colour in kinds:
        shares = 100 * np.add.reduceat(counts, starts) / max(1, sum(counts))
        axes.stairs(shares, edges, fill=True, alpha=0.55, color=colour, label=f"{name} ({sum(counts):,} pairs)")
    axes.set(xlabel=f"{metric} distance", ylabel="share of such pairs (%)")
    axes.margins(y=0.4)
