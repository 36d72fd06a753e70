"""The CMC curve, and the distances between the same and between different people."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidrt.cli.pictures.canvas import DIFFERENT, SAME, save, shortened
from reidrt.retrieval import CalibrationReport, EvaluationReport, Histogram

_RANKS = 20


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
        errors = (
            f"{100 * report.strict_false_match_rate:g}% false matches, {report.strict_false_non_match_rate:.1%} missed"
        )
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
    for name, counts, colour in (
        ("same person", histogram.same, SAME),
        ("different people", histogram.different, DIFFERENT),
    ):
        shares = 100 * np.add.reduceat(counts, starts) / max(1, sum(counts))
        axes.stairs(shares, edges, fill=True, alpha=0.55, color=colour, label=f"{name} ({sum(counts):,} pairs)")
    axes.set(xlabel=f"{metric} distance", ylabel="share of such pairs (%)")
    axes.margins(y=0.4)
