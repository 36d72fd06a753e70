"""Options that every command shares, and the model that a command takes when it is given none."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.backends import BACKENDS
from reidrt.cli.console import say
from reidrt.errors import InputError, ModelError
from reidrt.loading import kind_of, locate
from reidrt.zoo import RECOMMENDED

Model = Annotated[str, typer.Argument(help="A model file, zoo name or hf:// address.")]
Boxes = Annotated[Path | None, typer.Option(metavar="DET.TXT", help="MOTChallenge detections on INPUT.")]
Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]

_FALLBACK = "resnet18_imagenet"


def _settings(
    *,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N, intel-gpu or npu.")] = "auto",
    backend: Annotated[str | None, typer.Option(help=f"One of: {', '.join(BACKENDS)}.")] = None,
    preprocess: Annotated[str | None, typer.Option(help="torchreid, fastreid, openvino-zoo or unit.")] = None,
    input_size: Annotated[str | None, typer.Option(metavar="HxW", help="Where the file leaves it open.")] = None,
    threads: Annotated[int | None, typer.Option(help="The most cores to use. Default: all.")] = None,
    architecture: Annotated[str | None, typer.Option(help="For a checkpoint, such as resnet50_stride1.")] = None,
    output: Annotated[str | None, typer.Option(metavar="NAME", help="The tensor that holds the features.")] = None,
    cuda_graphs: Annotated[bool, typer.Option("--cuda-graphs", help="Replay TensorRT runs as CUDA graphs.")] = False,
    allow_host_code: Annotated[
        bool, typer.Option("--allow-host-code", help="Let an engine that you trust run its native code.")
    ] = False,
) -> dict[str, Any]:
    """ReIDModel's keyword arguments from the flags' values."""
    sides = re.fullmatch(r"\s*(\d+)\s*[xX, ]\s*(\d+)\s*", input_size or "")
    if input_size is not None and not sides:
        raise InputError(f"--input-size takes HEIGHTxWIDTH, such as 256x128, not {input_size!r}.")
    return {
        "device": device,
        "backend": backend,
        "preprocess": preprocess,
        "input_size": sides and (int(sides[1]), int(sides[2])),
        "threads": threads,
        "architecture": architecture,
        "output": output,
        "cuda_graphs": cuda_graphs,
        "allow_host_code": allow_host_code,
    }


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that all share. It receives them as its first argument, ready for ReIDModel."""
    own, shared = (inspect.signature(function, eval_str=True).parameters for function in (command, _settings))

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(_settings(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [*list(own.values())[1:], *shared.values()]
    # Typer builds the flags from these two attributes.
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def check_picture(path: Path | None) -> None:
    """Refuse a picture's path before any work is done for it."""
    if path and (path.suffix.lower() != ".png" or path.is_dir()):
        raise InputError(f"Cannot save the picture as {path}. Give a file name that ends in .png.")
    if path and not path.parent.is_dir():
        raise InputError(f"Cannot save the picture: the folder {path.parent} does not exist. Create it first.")


def default_model() -> str:
    """Choose a model in weights/, else the first zoo model that can be had. Says which, and why."""
    local = [path for path in sorted(Path("weights").glob("[!.]*")) if kind_of(path.name) or any(path.glob("*.xml"))]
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
