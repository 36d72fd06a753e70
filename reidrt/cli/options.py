"""Options that every command shares, and the model that a command takes when it is given none."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.backends import BACKENDS
from reidrt.cli.console import print_message, show
from reidrt.errors import InputError, ModelError
from reidrt.images import PRESETS, Adjustment, Preprocess, as_preprocess
from reidrt.loading import kind_of, locate
from reidrt.tables import Detections
from reidrt.zoo import FALLBACKS, RECOMMENDED

MODEL_OPTIONS = "Model options"

Model = Annotated[str, typer.Argument(help="A model file, zoo name or hf:// address.")]
Boxes = Annotated[Path | None, typer.Option(metavar="DET.TXT", help="MOTChallenge detections on INPUT.")]
BoxFormat = Annotated[str | None, typer.Option(help="Where a header does not say: ltwh (default), xyxy or cxcywh.")]
FirstFrame = Annotated[int | None, typer.Option(min=0, metavar="N", help="What the file calls the first frame.")]
CountFrames = Annotated[bool, typer.Option("--count-frames", help="Count frames in order, whatever their names.")]
MinSeconds = Annotated[float, typer.Option(metavar="S", help="Whoever is in view for less is not counted.")]
Strictness = Annotated[float, typer.Option(metavar="X", help="Raise it if strangers merge. Lower it if people double.")]
Known = Annotated[Path | None, typer.Option(metavar="DIR", help="People to name: photos by name, or a gallery.")]
FrameRate = Annotated[float | None, typer.Option(metavar="FPS", help="Frames per second, for footage without times.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster, or 'local'.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output whatever it holds.")]
Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]


def _settings(
    *,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N, intel-gpu or npu.")] = "auto",
    backend: Annotated[str | None, typer.Option(help=f"One of: {', '.join(BACKENDS)}.")] = None,
    precision: Annotated[
        str | None, typer.Option(help="fp16 or bf16 lets a runtime compute in that type. fp32 rules out int16.")
    ] = None,
    preprocess: Annotated[str | None, typer.Option(help=f"One of: {', '.join(PRESETS)}.")] = None,
    mean: Annotated[str | None, typer.Option(metavar="A,B,C", help="Taken from the channels, in 0..255.")] = None,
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
    changes = Adjustment(color, _three("--mean", mean), _three("--std", std), letterbox)
    size = sides and (int(sides[1]), int(sides[2]))
    pixels = {"preprocess": _preprocessing(preprocess, changes), "input_size": size}
    network = {"architecture": architecture, "output": output, "flatten": flatten}
    runtime = {"device": device, "backend": backend, "precision": precision, "threads": threads}
    return pixels | network | runtime | {"cuda_graphs": cuda_graphs, "allow_host_code": allow_host_code}


def _three(flag: str, text: str | None) -> tuple[float, ...] | None:
    """Read one number for all channels, or one for each."""
    if text is None:
        return None
    with suppress(ValueError):
        numbers = tuple(map(float, re.split(r"[,\s]+", text.strip())))
        if len(numbers) in (1, 3):
            return numbers * (3 // len(numbers))
    raise InputError(f"{flag} takes one number or three, such as 123.675,116.28,103.53, not {text!r}.")


def _preprocessing(preset: str | None, changes: Adjustment) -> str | Preprocess | Adjustment | None:
    """Combine the flags. Without a preset, --mean and --std state the whole scaling, and the rest stays the file's."""
    if changes == Adjustment():
        return preset
    if preset is not None:
        return changes.applied_to(as_preprocess(preset))
    if changes.sets_scaling:
        return replace(changes, mean=changes.mean or (0, 0, 0), std=changes.std or (1, 1, 1))
    return changes


def flags_for(preprocessing: Preprocess) -> str:
    mean, std = (",".join(f"{value:g}" for value in values) for values in (preprocessing.mean, preprocessing.std))
    return f"--color {preprocessing.color} --mean {mean} --std {std}"


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that all share. It receives them as its first argument, ready for ReIDModel.

    They follow its own in the help, under a heading. One of its own replaces a shared one of the same name.
    """
    own, offered = (inspect.signature(function, eval_str=True).parameters for function in (command, _settings))
    shared = {name: parameter for name, parameter in offered.items() if name not in own}
    for parameter in shared.values():
        parameter.annotation.__metadata__[0].rich_help_panel = MODEL_OPTIONS

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        settings = _settings(**{name: arguments.pop(name) for name in shared})
        command({name: value for name, value in settings.items() if name not in own}, **arguments)

    parameters = [*list(own.values())[1:], *shared.values()]
    # Typer builds the flags from these two attributes.
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def show_first_frame(files: Iterable[Detections]) -> None:
    """State the assumption that frames count from 1, where a file does not show it."""
    if any(one.options.first_frame is None and one.first_frame == 1 and len(one.frames) for one in files):
        show("The first frame was taken to be frame 1. If the file counts from 0, pass --first-frame 0.")


def default_model() -> str:
    """Choose a model in weights/, else the first zoo model that can be had. Says which, and why."""
    local = [path for path in sorted(Path("weights").glob("[!.]*")) if kind_of(path.name) or any(path.glob("*.xml"))]
    if local:
        print_message(f"No model was given. Using {local[0]}, the first one in weights/.")
        return str(local[0])
    print_message(f"No model was given and weights/ holds none. Trying {RECOMMENDED}, the recommended zoo model.")
    for name in (RECOMMENDED, *FALLBACKS):
        try:
            locate(name)
        except ModelError as error:
            print_message(str(error), "yellow")
        else:
            instead = "" if name == RECOMMENDED else f" instead, because {RECOMMENDED} could not be downloaded"
            print_message(f"Using {name}{instead}.")
            return name
    raise ModelError("No zoo model could be had. Name a model file, or put one in weights/.")
