"""From a path to a model file and its format, with an error for each way that can go wrong."""

import re
from itertools import chain
from pathlib import Path
from typing import Literal, TypeAlias

from reidrt.backends import all_formats
from reidrt.errors import ModelError, listing, reason
from reidrt.specs import FormatName

FileKind: TypeAlias = FormatName | Literal["checkpoint"]

_CHECKPOINT_SUFFIX = re.compile(r"\.(pt|pth|pyth|ckpt|t7|safetensors|pth\.tar[^.]*)$")
_CHECKPOINT_SUFFIXES = ".pt, .pth, .pth.tar, .pyth, .ckpt, .t7 or .safetensors"

# First bytes that give a file away: the format that it has, and what to tell someone who called it another.
_SIGNATURES = (
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a", "checkpoint", "a PyTorch checkpoint. Rename it to end in .pt"),
    (rb"PK\x03\x04", "checkpoint", "a zip archive, as PyTorch's checkpoints are. Rename it to end in .pt"),
    (rb'....\0\0\0\0\{"', "checkpoint", "a safetensors file. Rename it to end in .safetensors"),
    (rb"version https://git-lfs", None, "a Git LFS pointer. Fetch the real file with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html)", None, "a web page. Download the file itself, not the page that shows it"),
)


def kind_of(name: str) -> FileKind | None:
    """Tell what a file name's suffix stands for."""
    if _CHECKPOINT_SUFFIX.search(name.lower()):
        return "checkpoint"
    return next((known.name for known in all_formats() if name.lower().endswith(known.suffixes)), None)


def identify(path: Path) -> tuple[Path, FileKind]:
    """Return the file to load and its format. An OpenVINO model may be given by its .bin or its folder.

    Under a suffix that names no runtime, a checkpoint is known by its first bytes.
    """
    try:
        if path.is_dir() or (path.suffix.lower() == ".bin" and not _is_checkpoint(_start_of(path))):
            path = _find_xml(path)
        start = _start_of(path)
    except FileNotFoundError as error:
        raise ModelError(f"{path} does not exist. Check the path.") from error
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {reason(error)}. Check the path and its permissions.") from error
    if not start:
        raise ModelError(f"{path} is empty. Copy, download or export it again.")
    kind = kind_of(path.name) or ("checkpoint" if _is_checkpoint(start) else None)
    format_signatures = ((known.signature, known.name, known.advice) for known in all_formats())
    for pattern, actual, advice in chain(_SIGNATURES, format_signatures):
        if re.match(pattern, start, re.DOTALL):
            if actual is None or actual != kind:
                raise ModelError(f"{path} is not what its suffix says: it holds {advice}.")
            break
    if kind is None:
        suffixes = ", ".join([*(known.suffixes[0] for known in all_formats()), _CHECKPOINT_SUFFIXES])
        raise ModelError(f"{path} has no suffix that reidrt knows. Use a file that ends in {suffixes}.")
    return path, kind


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _is_checkpoint(start: bytes) -> bool:
    return any(kind == "checkpoint" and re.match(pattern, start, re.DOTALL) for pattern, kind, _ in _SIGNATURES)


def _find_xml(path: Path) -> Path:
    """Find the one .xml file that a folder or a .bin file stands for."""
    folder = path if path.is_dir() else path.parent
    found = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".xml" and not f.name.startswith("."))
    if folder != path:
        path.stat()
        found = [file for file in found if file.stem == path.stem]
        if not found:
            raise ModelError(f"{path} has no {path.stem}.xml beside it. An OpenVINO model needs both files.")
    if len(found) != 1:
        held = listing(file.name for file in found) or "no .xml file"
        raise ModelError(f"The folder {path} holds {held}. Give the path of one model file.")
    return found[0]
