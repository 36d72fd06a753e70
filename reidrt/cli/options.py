"""Options that every command shares, and the model that a command takes when it is given none."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.backends import BACKENDS
from reidrt.cli.console import say
from reidrt.errors import InputError, ModelError
from reidrt.files import HashedFiles, check_spares, writing
from reidrt.images import PRESETS, Adjustment, Preprocess, as_preprocess
from reidrt.loading import kind_of, locate
from reidrt.zoo import RECOMMENDED

Model = Annotated[str, typer.Argument(help="A model file, zoo name or hf:// address.")]
Boxes = Annotated[Path | None, typer.Option(metavar="DET.TXT", help="MOTChallenge detections on INPUT.")]
BoxFormat = Annotated[str | None, typer.Option(help="Of a file with no header: ltwh (default), xyxy or cxcywh.")]
FirstFrame = Annotated[int | None, typer.Option(min=0, metavar="N", help="What the file calls the first frame.")]
CountFrames = Annotated[bool, typer.Option("--count-frames", help="Count frames in order, whatever their names.")]
Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]

_FALLBACK = "resnet18_imagenet"


def _settings(
    *,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N, intel-gpu or npu.")] = "auto",
    backend: Annotated[str | None, typer.Option(help=f"One of: {', '.join(BACKENDS)}.")] = None,
    preprocess: Annotated[str | None, typer.Option(help=f"One of: {', '.join(PRESETS)}.")] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="Taken from pixels in 0..255, a channel each.")
    ] = None,
    std: Annotated[str | None, typer.Option(metavar="A,B,C", help="What they are then divided by.")] = None,
    color: Annotated[str | None, typer.Option(help="The channel order that the model takes: rgb or bgr.")] = None,
    letterbox: Annotated[bool, typer.Option("--letterbox", help="Pad crops to size, and do not stretch them.")] = False,
    input_size: Annotated[str | None, typer.Option(metavar="HxW", help="Where the file leaves it open.")] = None,
    threads: Annotated[int | None, typer.Option(help="The most cores to use. Default: all.")] = None,
    architecture: Annotated[str | None, typer.Option(help="For a checkpoint, such as resnet50_stride1.")] = None,
    output: Annotated[str | None, typer.Option(metavar="NAME", help="The tensor that holds the features.")] = None,
    flatten: Annotated[bool, typer.Option("--flatten", help="Join an output's part features into one vector.")] = False,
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
        "preprocess": _recipe(preprocess, Adjustment(color, _three("--mean", mean), _three("--std", std), letterbox)),
        "flatten": flatten,
        "input_size": sides and (int(sides[1]), int(sides[2])),
        "threads": threads,
        "architecture": architecture,
        "output": output,
        "cuda_graphs": cuda_graphs,
        "allow_host_code": allow_host_code,
    }


def _three(flag: str, text: str | None) -> tuple[float, ...] | None:
    """Read one number for all channels, or one for each."""
    if text is None:
        return None
    with suppress(ValueError):
        numbers = tuple(map(float, re.split(r"[,\s]+", text.strip())))
        if len(numbers) in (1, 3):
            return numbers * (3 // len(numbers))
    raise InputError(f"{flag} takes one number or three, such as 123.675,116.28,103.53, not {text!r}.")


def _recipe(preset: str | None, changes: Adjustment) -> str | Preprocess | Adjustment | None:
    """Combine the flags. Without a preset, --mean and --std state the whole scaling, and the rest stays the file's."""
    if changes == Adjustment():
        return preset
    if preset is not None:
        return changes.applied_to(as_preprocess(preset))
    if changes.sets_scaling:
        return replace(changes, mean=changes.mean or (0, 0, 0), std=changes.std or (1, 1, 1))
    return changes


def flags_for(recipe: Preprocess) -> str:
    mean, std = (",".join(f"{value:g}" for value in values) for values in (recipe.mean, recipe.std))
    return f"--color {recipe.color} --mean {mean} --std {std}"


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
    if path and (path.suffix.lower() != ".png" or os.path.isdir(path)):  # noqa: PTH112
        raise InputError(f"Cannot save the picture as {path}. Give a file name that ends in .png.")
    if path and not os.path.isdir(path.parent):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        raise InputError(f"Cannot save the picture: the folder {path.parent} does not exist. Create it first.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy an input or another output."""
    files = [Path(path) for path in inputs if path]
    files += [file for path in files if kind_of(path.name) or os.path.isdir(path) for file in _model_files(path)]  # noqa: PTH112
    taken = set()
    for output in filter(None, outputs):
        check_spares(output, files)
        with writing(output):
            if output.is_dir():
                raise InputError(f"{output} is a folder. Name a file to write.")
        if (real := os.path.realpath(output)) in taken:
            raise InputError(f"{output} is named for two outputs. Give each a file of its own.")
        taken.add(real)


def _model_files(path: Path) -> list[Path]:
    """List a local model's files. Whatever is wrong with it shows when it is loaded."""
    with suppress(Exception):
        located = locate(path)
        side_files = (
            ()
            if located.kind == "checkpoint"
            else located.format.side_files(HashedFiles.of(located.name, located.path))
        )
        return [located.path, *(located.path.parent / name for name in side_files)]
    return []


def check_sheet_folder(folder: Path, footage: Iterable[Path]) -> None:
    if any(Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(path)) for path in footage):
        raise InputError(f"The sheets in {folder} would lie among the frames. Choose another folder.")
    if os.path.isfile(folder):  # noqa: PTH113
        raise InputError(f"{folder} is a file. Name a folder for the sheets.")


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
