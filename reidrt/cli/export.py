"""`reidrt export`."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.backends import readers_of
from reidrt.cli import options
from reidrt.cli.console import show, show_fields, show_json
from reidrt.cli.verify import parity_fields
from reidrt.errors import InputError, ReIDWarning, warn
from reidrt.exporting import ExportReport, Speed
from reidrt.exporting import export as export_model
from reidrt.loading import Options, kind_of


@options.with_model_options
def export(
    settings: dict[str, Any],
    source: Annotated[str, typer.Argument(help="A checkpoint, zoo name, or an ONNX, OpenVINO or TorchScript file.")],
    target: Annotated[Path, typer.Argument(help="The file to write: .onnx, .xml, .tflite or .engine.")],
    precision: Annotated[str, typer.Option(help="fp32, fp16 or int8.")] = "fp32",
    batch: Annotated[str, typer.Option(metavar="N|dynamic", help="A fixed batch size, or dynamic.")] = "dynamic",
    max_batch: Annotated[int | None, typer.Option(help="The top of a dynamic engine's batch. Default: 32.")] = None,
    calibration: Annotated[Path | None, typer.Option(metavar="DIR", help="Person crops: 32 or more for INT8.")] = None,
    accepts: Annotated[
        str | None, typer.Option(metavar="PRESET", help="What the host will feed it. The graph does the rest.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the target if it exists.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Skip the comparison with the source.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a model as ONNX, OpenVINO, TFLite or TensorRT, and check it against its source first.

    --output may name any tensor: the graph is cut there.
    """
    running = {name: settings.pop(name) for name in ("backend", "threads", "cuda_graphs", "allow_host_code")}
    _check_runtime(target, Options(**running))
    if running["cuda_graphs"]:
        warn("--cuda-graphs is no part of a file. Pass it to the command that runs the engine.")
    with _hushed():
        report = export_model(
            source,
            target,
            precision=precision,
            batch=int(batch) if batch.isascii() and batch.isdigit() else batch,
            max_batch=max_batch,
            calibration=calibration,
            accepts=accepts,
            overwrite=overwrite,
            check=not no_check,
            **settings,
        )
    if as_json:
        show_json(asdict(report) | {"path": str(report.path)})
    else:
        _show(report)


def _check_runtime(target: Path, wanted: Options) -> None:
    """Refuse a --backend other than the target format's own, in which an export is checked."""
    kind = kind_of(target.name)
    if wanted.backend and kind and kind != "checkpoint":
        own = next(readers_of(kind)).name
        if wanted.backend != own:
            raise InputError(f"The suffix of {target} picks {own}, not {wanted.backend}. Leave --backend out.")


@contextmanager
def _hushed() -> Iterator[None]:
    """Hide what PyTorch's exporter prints, and its doubts about tracing, which the export's own check settles."""
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ReIDWarning)
        yield


def _show(report: ExportReport) -> None:
    show(f"Wrote {report.path}")
    limit = f" up to {report.max_batch}" if report.max_batch not in (None, report.batch) else ""
    fields = {
        "format": f"{report.format}, {report.precision}, batch {report.batch}{limit}",
        "input": f"{report.input_size[0]} x {report.input_size[1]}, preprocessing {report.preprocess}"
        + " (assumed)" * report.preprocess_assumed,
        "size": f"{report.size_bytes / 1e6:.2f} MB, from {report.source_bytes / 1e6:.2f} MB. {report.size_note}",
    }
    if report.repairs:
        fields["repaired"] = ", ".join(report.repairs)
    if report.int8_share is not None:
        fields["int8"] = f"{report.int8_share:.0%} of the weights, calibrated on {report.calibration_crops} crops"
    if report.parity and report.speed:
        fields["checked"] = f"{report.parity.crops} crops, in batches of {', '.join(map(str, report.batch_sizes))}"
        fields |= parity_fields(report.parity) | {"speed": _speed(report.speed)}
    else:
        fields["checked"] = "no"
    show_fields(fields)
    show("It matches its source, and is ready to use." if report.parity else "It is unchecked: run `reidrt verify`.")


def _speed(speed: Speed) -> str:
    remark = ", which is a tie within the noise" if speed.tie else ", so slower here" if speed.speedup < 1 else ""
    verdict = f"{speed.speedup:.2f} times as fast{remark}"
    place, other = ("one core" if device == "cpu" else device for device in (speed.device, speed.fp32_device))
    return (
        f"{speed.ms:.3g} ms a crop on {place} ({speed.backend}), against {speed.fp32_ms:.3g} ms in FP32 "
        f"{'' if other == place else f'on {other} '}({speed.fp32_backend}): {verdict}"
    )
