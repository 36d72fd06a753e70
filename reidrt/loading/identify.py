"""From a path to a model file and its format, with an error for each way that can go wrong."""

from __future__ import annotations

import re
from itertools import chain
from pathlib import Path
from typing import Literal, TypeAlias

from reidrt.backends import all_formats
from reidrt.errors import ModelError, listing, reason
from reidrt.network import FormatName

FileKind: TypeAlias = FormatName | Literal["checkpoint"]

_CHECKPOINT_SUFFIX = re.compile(r"\.(pt|pth|pyth|safetensors|pth\.tar[^.]*)$")
_CHECKPOINT_SUFFIXES = ".pt, .pth, .pth.tar, .pyth or .safetensors"

# First bytes that give a file away: the format that it has, and what to tell someone who called it another.
_SIGNATURES = (
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a", "checkpoint", "a PyTorch checkpoint. Rename it to end in .pt"),
    (rb"PK\x03\x04", "checkpoint", "a zip archive. Unpack it or, if it is a PyTorch checkpoint, name it .pt"),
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
    """Return the file to load and its format. An OpenVINO model may be given by its .bin or its folder."""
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
    kind = kind_of(path.name)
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


def _find_xml(path: Path) -> Path:
    """Find the one .xml file that a folder or a .bin file stands for."""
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
