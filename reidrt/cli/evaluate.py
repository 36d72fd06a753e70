"""`reidrt eval`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options, outputs
from reidrt.cli.console import counting, print_message, show, show_json, table
from reidrt.model import ReIDModel
from reidrt.retrieval import evaluation


@options.with_model_options
def evaluate(
    settings: dict[str, Any],
    model: options.Model,
    dataset: Annotated[Path, typer.Argument(help="A known data set, or one folder per person or per camera.")],
    metric: Annotated[str, typer.Option(help="cosine or euclidean.")] = "cosine",
    raw: Annotated[bool, typer.Option("--raw", help="Compare the features without normalising them.")] = False,
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Plot the CMC curve and the distances.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a model by rank-1, 5, 10 and mAP under the Market-1501 protocol."""
    guard = outputs.Guard([(picture, outputs.PICTURE)], [model, dataset], overwrite=overwrite)
    with ReIDModel(model, **settings) as embedder, counting("Embedding") as progress:
        report = evaluation.evaluate(embedder, dataset, metric=metric, normalize=not raw, progress=progress)
    if as_json:
        show_json({name: value for name, value in asdict(report).items() if name != "histogram"})
    else:
        show(f"{report.model} on {dataset}, preprocessing {embedder.info.preprocess}")
        show(f"Layout '{report.layout}': {report.people} people, {report.cameras or 'unknown'} cameras")
        show(f"{report.queries} queries, {report.gallery} gallery images, {metric} distance{' on raw features' * raw}")
        scores = report.rank1, report.rank5, report.rank10, report.map
        show(table(["rank-1", "rank-5", "rank-10", "mAP"], [[f"{score:.2f}" for score in scores]], labels=0))
        print_message(f"Embedding took {report.embedding_seconds:.1f} s and scoring {report.scoring_seconds:.1f} s.")
        show(f"The first match is the right person for {report.rank1:.1f}% of the queries.")
    if picture:
        from reidrt.cli import plots

        plots.save_evaluation(guard.checked(picture), report, dataset.resolve().name)
