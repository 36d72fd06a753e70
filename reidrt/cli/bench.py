"""`reidrt bench`: latency and throughput by runtime and crowd size, with parity."""

import itertools
import platform
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Annotated, Any

import cv2
import numpy as np
import typer

from reidrt.arrays import Array, Pixels
from reidrt.backends import backend_named, backends_for, readers_of
from reidrt.backends.native.library import has_amx
from reidrt.cli import options
from reidrt.cli.console import print_message, progress, show, show_json, table
from reidrt.errors import BackendUnavailableError, ModelError, ParityError, ReIDError
from reidrt.images import figures
from reidrt.loading import locate
from reidrt.model import ReIDModel
from reidrt.parity import MIN_COSINE, cosines, is_tie
from reidrt.scheduling import usable_cores
from reidrt.specs import FormatName

_CROWD = 32

_FRAMES_PER_TURN = 4
_AMX_ADVICE = (
    "This processor has AMX, on which OpenVINO in bf16 can run a large network several times as fast. "
    "To time that, install the 'openvino' extra, and leave out --backend and --precision."
)
_SETTINGS = "backend_version", "backend", "device", "precision", "threads"


def drawn_scene() -> tuple[Pixels, Array]:
    """Draw a 1080p BGR frame of figures in many sizes, and return it with their boxes."""
    frame = np.full((1080, 1920, 3), 128, np.uint8)
    boxes = []
    for number in range(_CROWD):
        left = 60 + number % 8 * 230
        top = 5 + number // 8 * 268
        height = 110 + number * 53 % 150
        width = height * 2 // 5
        figure = figures.draw(number % len(figures.NAMES), number // len(figures.NAMES) % figures.VIEWS)
        frame[top : top + height, left : left + width] = cv2.resize(figure.pixels, (width, height))[:, :, ::-1]
        boxes.append((left, top, left + width, top + height))
    return frame, np.array(boxes, np.float32)


def crowd_sizes(frames: int) -> dict[str, list[int]]:
    """List how many boxes each frame of each workload has. The varying one visits 1 to 32 out of order."""
    steady = {str(size): [size] * frames for size in (1, 8, _CROWD)}
    return steady | {"varying": [(frame * 13 + 4) % _CROWD + 1 for frame in range(frames)]}


@dataclass
class Timing:
    """One model's calls on one workload."""

    latencies: list[float] = field(default_factory=list)
    crops: int = 0
    preparing: float = 0.0
    running: float = 0.0

    def measure(self, model: ReIDModel, frame: Pixels, boxes: Array) -> None:
        before = model.loaded.scheduler.seconds()
        start = time.perf_counter()
        model.embed_boxes(frame, boxes)
        self.latencies.append(time.perf_counter() - start)
        after = model.loaded.scheduler.seconds()
        self.crops += len(boxes)
        self.preparing += after[0] - before[0]
        self.running += after[1] - before[1]

    def summary(self) -> dict[str, float]:
        return {
            "p50_ms": 1000 * float(np.percentile(self.latencies, 50)),
            "p95_ms": 1000 * float(np.percentile(self.latencies, 95)),
            "crops_per_second": self.crops / sum(self.latencies),
            "preprocess_share": self.preparing / (self.preparing + self.running),
        }


@dataclass
class _Contender:
    model: ReIDModel
    load_seconds: float
    suggestion: bool = False  # A lower precision that nobody asked for. Its failing parity is no error.
    timings: dict[str, Timing] = field(default_factory=lambda: defaultdict(Timing))


@options.with_model_options
def bench(
    settings: dict[str, Any],
    models: Annotated[list[str] | None, typer.Argument(help="Model files, zoo names or hf:// addresses.")] = None,
    frames: Annotated[int, typer.Option(min=1, help="Frames to time for each runtime and crowd size.")] = 32,
    as_json: options.Json = False,
) -> None:
    """Time each model on every installed runtime, from a 1080p frame and its boxes to embeddings."""
    backend = settings.pop("backend")
    frame, boxes = drawn_scene()
    results: list[dict[str, Any]] = []
    skipped: list[dict[str, str]] = []
    with ExitStack() as stack:
        groups = [_load(source, backend, settings, stack, skipped) for source in models or [options.default_model()]]
        _time([contender for group in groups for contender in group], frame, boxes, frames)
        for group in groups:
            results += _results(group, frame, boxes)
    if as_json:
        machine = {"platform": platform.platform(), "cores": usable_cores()}
        show_json({"machine": machine, "frames": frames, "results": results, "skipped": skipped})
    else:
        _show(results)
    asked_for = [result for result in results if not result["suggestion"]]
    if failed := [f"{result['model']} on {result['backend']}" for result in asked_for if not result["parity"]["ok"]]:
        raise ParityError(f"These gave other embeddings than their reference: {', '.join(failed)}. Do not use them.")


def _load(
    source: str, wanted: str | None, settings: dict[str, Any], stack: ExitStack, skipped: list[dict[str, str]]
) -> list[_Contender]:
    """Load the model on each runtime that can run it. One's failure is reported, and that of all is raised."""
    contenders = []
    errors: dict[str, ReIDError] = {}
    for name in [wanted] if wanted else _runtimes(locate(source).format.name, settings["device"]):
        start = time.perf_counter()
        try:
            model = stack.enter_context(ReIDModel(source, backend=name, **settings))
        except (BackendUnavailableError, ModelError) as error:
            errors[name] = error
            continue
        contenders.append(_Contender(model, time.perf_counter() - start))
        model.warmup()
    infos = [found.model.info for found in contenders]
    in_fp32 = [info for info in infos if (info.device, info.precision) == ("cpu", "fp32")]
    for info in [] if settings["precision"] else in_fp32:
        for precision in backend_named(info.backend).lower_precisions():
            with suppress(ModelError):
                lowered: dict[str, Any] = settings | {"precision": precision}
                start = time.perf_counter()
                model = stack.enter_context(ReIDModel(source, backend=info.backend, **lowered))
                contenders.append(_Contender(model, time.perf_counter() - start, suggestion=True))
                model.warmup()
    if not contenders:
        raise next((e for e in errors.values() if isinstance(e, ModelError)), next(iter(errors.values())))
    for name, cause in errors.items():
        print_message(f"Skipping {name} for {source}: {cause}")
        skipped.append({"model": source, "backend": name, "reason": str(cause)})
    return contenders


def _runtimes(file_format: FormatName, device: str) -> list[str]:
    """Name the back ends to race. Building for a GPU takes minutes, so it is done only where one was asked for."""
    able = [backend for backend in backends_for(file_format, device) if "cpu" in backend.devices or device != "auto"]
    return [backend.name for backend in able or [next(readers_of(file_format))]]


def _time(contenders: list[_Contender], frame: Pixels, boxes: Array, frames: int) -> None:
    """Time the contenders in short turns, so that a noisy moment hits them all alike."""
    workloads = crowd_sizes(frames)
    turns = list(itertools.product(range(0, frames, _FRAMES_PER_TURN), workloads, contenders))
    for start, name, contender in progress(turns, "Timing"):
        contender.model.embed_boxes(frame, boxes[:1])  # Untimed: the last turn's model has filled the caches.
        for size in workloads[name][start : start + _FRAMES_PER_TURN]:
            contender.timings[name].measure(contender.model, frame, boxes[:size])


def _results(group: list[_Contender], frame: Pixels, boxes: Array) -> list[dict[str, Any]]:
    """Sum up each contender. Parity holds a frame's rows to the first runtime's rows for one box at a time."""
    reference = group[0].model
    expected = np.concatenate([reference.embed_boxes(frame, box) for box in boxes])
    results: list[dict[str, Any]] = []
    for contender in group:
        info = contender.model.info
        worst = float(cosines(contender.model.embed_boxes(frame, boxes), expected).min())
        needed = min(MIN_COSINE[kind] for kind in (info.precision, info.stored_precision, reference.info.precision))
        result: dict[str, Any] = {"model": info.source} | {key: getattr(info, key) for key in _SETTINGS}
        result |= {"load_seconds": contender.load_seconds, "suggestion": contender.suggestion}
        result["parity"] = {"against": reference.info.backend, "worst_cosine": worst, "ok": worst >= needed}
        result["workloads"] = [{"boxes": name, **timing.summary()} for name, timing in contender.timings.items()]
        results.append(result)
    passing = [result for result in results if result["parity"]["ok"]]
    fastest = min(passing, key=_typical_ms, default=None)
    for result, contender in zip(results, group, strict=True):
        result |= {"recommended": result is fastest, "tied": False}
        if fastest and result is not fastest and result["parity"]["ok"]:
            lead = _typical_ms(result) / _typical_ms(fastest)
            result["tied"] = is_tie(lead, _turn_seconds(contender), _turn_seconds(group[results.index(fastest)]))
    return results


def _turn_seconds(contender: _Contender) -> list[float]:
    latencies = [timing.latencies for timing in contender.timings.values()]
    return [sum(own[at : at + _FRAMES_PER_TURN]) for own in latencies for at in range(0, len(own), _FRAMES_PER_TURN)]


def _typical_ms(result: dict[str, Any]) -> float:
    return geometric_mean(work["p50_ms"] for work in result["workloads"])


def _show(results: list[dict[str, Any]]) -> None:
    for model in dict.fromkeys(result["model"] for result in results):
        runs = [result for result in results if result["model"] == model]
        show(model)
        setups = []
        for run in runs:
            parity = f"{run['parity']['worst_cosine']:.6f} {'ok' if run['parity']['ok'] else 'FAILED'}"
            setups.append([*(str(run[key]) for key in _SETTINGS[1:]), f"{run['load_seconds']:.2f}", parity])
        show(table(["runtime", "device", "precision", "threads", "load s", "parity"], setups, labels=3))
        show(f"Parity is the worst cosine to {runs[0]['backend']}'s embeddings for one box at a time.")
        show("")
        speeds = []
        for works in zip(*(run["workloads"] for run in runs), strict=True):
            for run, work in zip(runs, works, strict=True):
                runtime = run["backend"] + (f" {run['precision']}" if run["suggestion"] else "")
                times = f"{work['p50_ms']:.1f}", f"{work['p95_ms']:.1f}", f"{work['crops_per_second']:.0f}"
                speeds.append([work["boxes"], runtime, *times, f"{work['preprocess_share']:.1%}"])
        show(table(["boxes", "runtime", "p50 ms", "p95 ms", "crops/s", "preprocessing"], speeds, labels=2))
        if has_amx() and not any(run["precision"] == "bf16" for run in runs):
            show(_AMX_ADVICE)
        show(_verdict(runs))
        show("")


def _verdict(runs: list[dict[str, Any]]) -> str:
    passing = sorted((run for run in runs if run["parity"]["ok"]), key=_typical_ms)
    if not passing:
        return "No setting passes parity."
    fastest, *others = passing
    if tied := [run for run in others if run["tied"]]:
        return f"It is a tie within the noise, between {' and '.join(map(_setting, (fastest, *tied)))}."
    verdict = f"The fastest setting that passes parity: {_setting(fastest)}"
    if not others:
        return f"{verdict}. No other was timed that does."
    lead = _typical_ms(others[0]) / _typical_ms(fastest)
    return f"{verdict}. By the p50 times, it is {lead:.2f} times as fast as {_setting(others[0])}."


def _setting(run: dict[str, Any]) -> str:
    setting = f"backend='{run['backend']}'"
    if run["suggestion"]:
        setting += f", precision='{run['precision']}' (worst cosine {run['parity']['worst_cosine']:.5f})"
    return setting
