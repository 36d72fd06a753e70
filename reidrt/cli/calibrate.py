"""`reidrt calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options, outputs
from reidrt.cli.console import counting, show, show_fields, show_json, table
from reidrt.images import Preprocess
from reidrt.model import ReIDModel
from reidrt.retrieval import calibration


@options.with_model_options
def calibrate(
    settings: dict[str, Any],
    model: options.Model,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="Labelled crops, or footage with --boxes.")],
    boxes: options.Boxes = None,
    false_match_rate: Annotated[float, typer.Option(help="For the strict threshold, from 0 to 1.")] = 0.01,
    find_preprocess: Annotated[bool, typer.Option("--find-preprocess", help="Also rank the usual presets.")] = False,
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Plot the two kinds of distances.")] = None,
    box_format: options.BoxFormat = None,
    first_frame: options.FirstFrame = None,
    count_frames: options.CountFrames = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the distance that means "the same person". Footage needs no labels."""
    guard = outputs.Guard([(picture, outputs.PICTURE)], [model, source, boxes], overwrite=overwrite)
    with ReIDModel(model, **settings) as embedder, counting("Embedding") as progress:
        report = calibration.calibrate(
            embedder,
            source,
            boxes=boxes,
            false_match_rate=false_match_rate,
            progress=progress,
            find_preprocess=find_preprocess,
            box_format=box_format,
            first_frame=first_frame,
            count_frames=count_frames,
        )
    if as_json:
        fields = {name: value for name, value in asdict(report).items() if name != "histogram"}
        if best := fields["best_preprocess"]:
            fields["best_preprocess"] = {key: best[key] for key in ("color", "mean", "std")}
        show_json(fields)
    else:
        _show(report)
        if find_preprocess:
            _show_preprocessing(report, embedder.info.preprocess)
    if picture:
        from reidrt.cli import plots

        plots.save_calibration(guard.checked(picture), report, source.resolve().name)


def _show(report: calibration.CalibrationReport) -> None:
    wanted = f"{100 * report.strict_false_match_rate:g}% false matches"
    strict = f"too few pairs of different people to promise {wanted}"
    if report.strict_threshold is not None:
        strict = f"{report.strict_threshold:g} for {wanted}, with {report.strict_false_non_match_rate:.1%} missed"
    origin = "the labels" if report.labelled else "the boxes' positions"
    show(f"Threshold {report.threshold:g} (cosine distance) for {report.model}")
    false_matches = f"{report.false_match_rate:.1%} of {report.different_pairs} pairs of different people"
    missed = f"{report.false_non_match_rate:.1%} of {report.same_pairs} pairs of the same person"
    show_fields({"false matches": false_matches, "missed": missed, "pairs from": origin, "strict": strict})
    show(
        f"Up to a distance of {report.threshold:g}, take two crops for the same person. Here that misses "
        f"{report.false_non_match_rate:.1%} of true pairs, and accepts {report.false_match_rate:.1%} of false ones."
    )


def _show_preprocessing(report: calibration.CalibrationReport, used: Preprocess) -> None:
    show("Preprocessing, by how far it sets one person's pairs apart from different people's, in standard deviations")
    rows = [[options.flags_for(score.preprocess), f"{score.separation:.2f}"] for score in report.preprocess_scores]
    show(table(["flags", "separation"], rows))
    best = report.best_preprocess
    lead = f"leads by {report.preprocess_margin or 0:.0%}"
    if best is None and report.best_scaling:
        show(f"The scaling of {options.flags_for(report.best_scaling)} leads by {report.scaling_margin or 0:.0%}.")
        show(f"It cannot tell the colour order: that one {lead} only. Take it from how the model was trained.")
    elif best is None:
        show(f"It cannot tell: the first {lead}, which is not enough on these pictures. Try more people.")
    elif best == used:
        show(f"The preprocessing in use is the best, and {lead}: {options.flags_for(best)}")
    else:
        show(f"Use {options.flags_for(best)}, which {lead}. Then calibrate again: the threshold above is for '{used}'.")
