"""From a path to a model file and its format, with an error for each way that can go wrong."""

from __future__ import annotations

import re
from pathlib import Path

from reidrt.errors import ModelError, listing, reason

_SUFFIXES = {
    "onnx": r"\.onnx",
    "openvino": r"\.xml",
    "tflite": r"\.tflite",
    "tensorrt": r"\.(engine|plan|trt)",
    "checkpoint": r"\.(pt|pth|pyth|safetensors|pth\.tar[^.]*)",
}
_KNOWN = ".onnx, .xml, .tflite, .engine, .pt, .pth, .pth.tar, .pyth or .safetensors"

# First bytes that give a file away: the format that it has, and what to tell someone who called it another.
_SIGNATURES = (
    (rb"....TFL3", "tflite", "a TFLite model. Rename it to end in .tflite"),
    (rb"ptrt|ftrt", "tensorrt", "a TensorRT engine. Rename it to end in .engine"),
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a", "checkpoint", "a PyTorch checkpoint. Rename it to end in .pt"),
    (rb"PK\x03\x04", "checkpoint", "a zip archive. Unpack it or, if it is a PyTorch checkpoint, name it .pt"),
    (rb'....\0\0\0\0\{"', "checkpoint", "a safetensors file. Rename it to end in .safetensors"),
    (rb"version https://git-lfs", None, "a Git LFS pointer. Fetch the real file with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html)", None, "a web page. Download the file itself, not the page that shows it"),
    (rb"(\xef\xbb\xbf)?\s*<(\?xml|net )", "openvino", "XML. If it is an OpenVINO model, name it .xml"),
    (rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x3a]", "onnx", "an ONNX model. Rename it to end in .onnx"),
)


def format_of(name: str) -> str | None:
    """The format that a file name's suffix stands for."""
    return next((kind for kind, suffix in _SUFFIXES.items() if re.search(suffix + "$", name.lower())), None)


def identify(path: Path) -> tuple[Path, str]:
    """The file to load and its format. An OpenVINO model may be given by its .bin or its folder."""
    try:
        if path.is_dir() or path.suffix.lower() == ".bin":
            path = _find_xml(path)
        with path.open("rb") as file:
            start = file.read(64)
    except FileNotFoundError as error:
        raise ModelError(f"{path} does not exist. Check the path.") from error
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {reason(error)}. Check the path and its permissions.") from error
    if not start:
        raise ModelError(f"{path} is empty. Copy, download or export it again.")
    kind = format_of(path.name)
    for pattern, actual, advice in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            if actual is None or actual != kind:
                raise ModelError(f"{path} is not what its suffix says: it holds {advice}.")
            break
    if kind is None:
        raise ModelError(f"{path} has no suffix that reidrt knows. Use a file that ends in {_KNOWN}.")
    return path, kind


def _find_xml(path: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    found = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".xml" and not f.name.startswith("."))
    if folder != path:
        path.stat()
        found = [file for file in found if file.stem == path.stem]
        if not found:
            raise ModelError(
                f"{path} has no {path.stem}.xml beside it. An OpenVINO model needs both files; "
                "if this is a PyTorch checkpoint, rename it to end in .pt."
            )
    if len(found) != 1:
        held = listing(file.name for file in found) or "no .xml file"
        raise ModelError(f"The folder {path} holds {held}. Give the path of one model file.")
    return found[0]
