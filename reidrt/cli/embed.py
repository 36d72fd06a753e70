"""`reidrt embed`."""

import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.bulk import job, make_plan, writer_for
from reidrt.bulk.plan import FootagePlan
from reidrt.cli import options, outputs
from reidrt.cli.console import counting, show, show_json
from reidrt.cli.ray_session import cluster_at
from reidrt.errors import warn
from reidrt.model import ReIDModel
from reidrt.tables import TableOptions


@options.with_model_options
def embed(
    settings: dict[str, Any],
    model: options.Model,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A folder of crops, or footage with --boxes.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT", help="A .npz or .parquet file.")],
    boxes: options.Boxes = None,
    ray: options.Ray = None,
    box_format: options.BoxFormat = None,
    first_frame: options.FirstFrame = None,
    count_frames: options.CountFrames = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Embed a folder of crops, or the detections on a video. A run that was stopped resumes."""
    guard = outputs.Guard([(out, outputs.EMBEDDINGS)], [model, source, boxes], overwrite=overwrite)
    writer_for(out)
    plan = make_plan(source, boxes, TableOptions(box_format, first_frame, count_frames))
    with ExitStack() as stack:
        workers: job.Workers
        if ray is None:
            workers = job.ThisMachine(stack.enter_context(ReIDModel(model, **settings)))
        else:
            workers = stack.enter_context(cluster_at(ray, model, settings))
        outputs.keep_as_private_as([source])
        start = time.perf_counter()
        outcome = job.run(plan, workers, out, stack.enter_context(counting("Embedding")), guard.checked)
        seconds = time.perf_counter() - start
    if outcome.invalid:
        causes = "an unreadable image" + (", or a box with no pixels in the frame" if boxes else "")
        warn(f"{outcome.invalid} of the {outcome.rows} embeddings are False in `valid`, because of {causes}.")
    if as_json:
        show_json({"path": str(out), **asdict(outcome), "seconds": seconds})
    else:
        show(f"Wrote {outcome.rows} embeddings of {outcome.embedding_dim} values to {out} in {seconds:.1f} s.")
        options.show_first_frame([plan.detections] if isinstance(plan, FootagePlan) else [])
