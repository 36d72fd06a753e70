"""`reidrt doctor`."""

import itertools
import platform
import tempfile
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from reidrt import cache
from reidrt._version import __version__
from reidrt.backends import BACKENDS, Device, backend_named
from reidrt.backends.native.library import instruction_set_obstacles
from reidrt.child import call_in_child
from reidrt.cli import options
from reidrt.cli.console import progress, show, show_fields, show_json
from reidrt.errors import ReIDError, reason
from reidrt.footage import Video
from reidrt.scheduling import usable_cores

# Distributions that own the same folder, so that one overwrites the other's files.
_RIVALS = (
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
    ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    ("tensorrt-cu12-libs", "tensorrt-cu13-libs"),
)
_RUNTIMES = "openvino", "ai-edge-litert", "tflite-runtime", "tensorrt", "tensorrt-rtx", "tensorrt-lean"
_OTHER_PACKAGES = "numpy", "av", "onnx", *_RUNTIMES, "cuda-bindings"

_Finding = tuple[str | None, list[Device]]


def doctor(
    clear_cache: Annotated[bool, typer.Option("--clear-cache", help="Delete the converted models first.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the runtimes, devices and instruction sets that are usable here, conflicting packages, and the cache."""
    if clear_cache:
        cache.clear()
    system = {"reidrt": __version__, "python": platform.python_version(), "platform": platform.platform()}
    system["cores"] = str(usable_cores())
    packages = _installed([*_OTHER_PACKAGES, *itertools.chain(*_RIVALS)])
    conflicts = _conflicts(packages)
    packages["cv2 in use"] = f"{cv2.__version__}, from {Path(cv2.__file__).parent}"  # JetPack's is no pip package.
    findings = {name: _examine_in_child(name) for name in progress(list(BACKENDS), "Trying each runtime")}
    video = _video_obstacle_in_child()
    instruction_sets = instruction_set_obstacles()
    used = cache.usage()
    if as_json:
        backends = {
            name: _state(obstacle) | {"devices": {d.name: _state(d.obstacle) | {"product": d.product} for d in devices}}
            for name, (obstacle, devices) in findings.items()
        }
        sets = {name: _state(obstacle) for name, obstacle in instruction_sets.items()}
        software = {"system": system, "packages": packages, "conflicts": conflicts}
        abilities = {"backends": backends, "video": _state(video), "instruction_sets": sets}
        show_json(software | abilities | {"cache": used._asdict() | {"folder": str(used.folder)}})
        return
    show("System")
    show_fields(system | packages)
    show("Back ends, and their devices")
    show_fields({name: obstacle or "\n".join(map(_line, devices)) for name, (obstacle, devices) in findings.items()})
    show("Video")
    show_fields({"writing and reading": video or "usable"})
    show("Instruction sets of the native engine, which takes the first usable one")
    show_fields({name: obstacle or "usable" for name, obstacle in instruction_sets.items()})
    show("Cache")
    size = f"{used.size_bytes / 1e6:.1f} MB of at most {used.max_bytes / 1e6:.0f} MB, in {used.entries} entries"
    show_fields({"folder": str(used.folder), "holds": f"{size}. `reidrt doctor --clear-cache` empties it."})
    for conflict in conflicts:
        show(conflict)
    usable = [name for name, (obstacle, _) in findings.items() if not obstacle]
    places = dict.fromkeys(device.name for _, devices in findings.values() for device in devices if not device.obstacle)
    packages_verdict = "Mend the conflict above first." if conflicts else "No packages conflict."
    video_verdict = " Videos cannot be read: see above." if video else ""
    count = f"{len(usable)} of the {len(findings)} back ends"
    show(f"{count} can run here, on: {', '.join(places)}. {packages_verdict}{video_verdict}")


def _state(obstacle: str | None) -> dict[str, object]:
    return {"usable": not obstacle, "reason": obstacle}


def _line(device: Device) -> str:
    return f"{device.name}: {device.obstacle or ', '.join(filter(None, ['usable', device.product]))}"


def _installed(names: list[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _conflicts(packages: dict[str, str]) -> list[str]:
    groups = ([name for name in rivals if name in packages] for rivals in _RIVALS)
    return [
        f"{' and '.join(group)} overwrite each other. Run `pip uninstall {' '.join(group)}`, and install one again."
        for group in groups
        if len(group) > 1
    ]


def _examine_in_child(name: str) -> _Finding:
    """Examine a back end in a process of its own, since a runtime can crash as it is imported."""
    try:
        return call_in_child(_examine, name)
    except RuntimeError as error:
        return f"It crashed as it loaded: {str(error).strip()} Install it again, or another version of it.", []


def _examine(name: str) -> _Finding:
    """Say why a back end cannot run, or else list its devices."""
    backend = backend_named(name)
    try:
        backend.require("auto")
        return None, backend.find_devices()
    except ReIDError as error:
        return str(error), []


def _video_obstacle_in_child() -> str | None:
    """Say why videos cannot be read, if they cannot."""
    try:
        call_in_child(_try_a_video)
    except Exception as error:  # A release of PyAV that has changed can raise anything.
        return f"A test video failed: {reason(error)}. Upgrade reidrt, or install another version of av."
    return None


def _try_a_video() -> None:
    """Write a tiny video, and read it as every command does."""
    import av

    picture = np.full((32, 48, 3), (200, 120, 40), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.mp4")
        with av.open(str(path), "w") as container:
            stream = container.add_stream("mpeg4", 10)
            stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")) + stream.encode())
        with closing(Video(path)) as video:
            if not np.allclose(video.frame(0), picture, atol=10):
                raise ValueError("its pixels came back wrong")
