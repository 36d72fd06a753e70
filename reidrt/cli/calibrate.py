"""`reidrt calibrate`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options
from reidrt.cli.console import counting, show, show_fields, show_json
from reidrt.model import ReIDModel
from reidrt.retrieval import calibration


@options.with_model_options
def calibrate(
    settings: dict[str, Any],
    model: options.Model,
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="With --boxes, a video or frames; else labelled crops.")
    ],
    boxes: options.Boxes = None,
    false_match_rate: Annotated[float, typer.Option(help="For the strict threshold, from 0 to 1.")] = 0.01,
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Plot the two kinds of distances.")] = None,
    as_json: options.Json = False,
) -> None:
    """Find the distance that means "the same person". Footage needs no labels."""
    options.check_picture(picture)
    with ReIDModel(model, **settings) as embedder, counting("Embedding") as progress:
        report = calibration.calibrate(
            embedder, source, boxes=boxes, false_match_rate=false_match_rate, progress=progress
        )
    if as_json:
        show_json({name: value for name, value in asdict(report).items() if name != "histogram"})
    else:
        _show(report)
    if picture:
        from reidrt.cli.pictures import scores as pictures

        pictures.save_calibration(picture, report, source.resolve().name)


def _show(report: calibration.CalibrationReport) -> None:
    wanted = f"{100 * report.strict_false_match_rate:g}% false matches"
    strict = f"too few pairs of different people to promise {wanted}"
    if report.strict_threshold is not None:
        strict = f"{report.strict_threshold:g} for {wanted}, with {report.strict_false_non_match_rate:.1%} missed"
    origin = "the labels" if report.labelled else "the boxes' positions"
    show(f"Threshold {report.threshold:g} (cosine distance) for {report.model}")
    show_fields(
        {
            "false matches": f"{report.false_match_rate:.1%} of {report.different_pairs} pairs of different people",
            "missed": f"{report.false_non_match_rate:.1%} of {report.same_pairs} pairs of the same person",
            "pairs from": origin,
            "strict": strict,
        }
    )
    show("Settings")
    show_fields(report.settings)
