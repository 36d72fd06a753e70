"""Options that every command shares, and the model that a command takes when it is given none."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.checkpoints.zoo import RECOMMENDED
from reidrt.cli.console import say
from reidrt.errors import InputError, ModelError
from reidrt.loading.options import Options
from reidrt.loading.sources import locate
from reidrt.runtime.backends import READERS
from reidrt.runtime.formats.identify import format_of

Model = Annotated[str, typer.Argument(help="A model file, zoo name or hf:// address.")]
Device = Annotated[str, typer.Option("--device", help="auto or cpu.")]
Backend = Annotated[str | None, typer.Option("--backend", help="onnxruntime, openvino, tflite or opencv.")]
Preset = Annotated[str | None, typer.Option("--preprocess", help="torchreid, fastreid, openvino-zoo or unit.")]
InputSize = Annotated[str | None, typer.Option("--input-size", metavar="HxW", help="Where the file leaves it open.")]
Threads = Annotated[int | None, typer.Option("--threads", help="The most cores to use. Default: all.")]
Architecture = Annotated[str | None, typer.Option("--architecture", help="For a checkpoint, e.g. resnet50_stride1.")]
Output = Annotated[str | None, typer.Option("--output", help="The name of the tensor that holds the features.")]
Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]

_FALLBACK = "resnet18_imagenet"


def model_options(*, input_size: str | None, **others: Any) -> dict[str, Any]:
    """ReIDModel's keyword arguments from the flags' values."""
    if input_size is None:
        return others
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX, ]\s*(\d+)\s*", input_size)):
        raise InputError(f"--input-size takes HEIGHTxWIDTH, such as 256x128, not {input_size!r}.")
    return others | {"input_size": (int(sides[1]), int(sides[2]))}


def check_runnable(target: Path, *, backend: str | None, **others: Any) -> None:
    """An export is checked on one core, in its format's own runtime. Refuse the options that ask for another."""
    Options(backend=backend, **others)
    file_format = format_of(target.name)
    if backend and file_format in READERS and backend != READERS[file_format][0]:
        raise InputError(
            f"The target's suffix picks the runtime, and for {target} that is not {backend}. Leave --backend out."
        )


def default_model() -> str:
    """A model in weights/, else the first zoo model that can be had. Says which, and why."""
    local = [path for path in sorted(Path("weights").glob("[!.]*")) if format_of(path.name) or any(path.glob("*.xml"))]
    if local:
        say(f"No model was given. Using {local[0]}, the first one in weights/.")
        return str(local[0])
    say(f"No model was given and weights/ holds none. Trying {RECOMMENDED}, the recommended zoo model.")
    try:
        locate(RECOMMENDED)
    except ModelError as error:
        say(str(error), "yellow")
    else:
        say(f"Using {RECOMMENDED}.")
        return RECOMMENDED
    try:
        locate(_FALLBACK)
    except ModelError as error:
        raise ModelError(f"No zoo model could be had. Name a model file, or put one in weights/. {error}") from error
    say(f"Using {_FALLBACK} instead, because {RECOMMENDED} could not be downloaded.")
    return _FALLBACK
