"""Choosing and loading the kernels for this processor."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path

from reidrt.backends.native import build
from reidrt.backends.native.build import AVX2, AVX512, NEON, InstructionSet
from reidrt.errors import BackendUnavailableError, ReIDError, check_choice, reason

CAP = "REIDRT_MAX_ISA"
_MAX_LANES = {"none": 0} | {known.name: known.lanes for known in (NEON, AVX2, AVX512)}


def usable_instruction_sets() -> list[InstructionSet]:
    """List those that the processor and its operating system support, best first."""
    candidates = build.instruction_sets()
    present = kernels(candidates[-1]).reidrt_cpu_features() if candidates else 0
    return [known for known in candidates if known.cpu_features & present == known.cpu_features]


def best_instruction_set() -> InstructionSet:
    """Choose the widest that the processor has and the environment allows."""
    cap = os.environ.get(CAP, "").lower() or AVX512.name
    check_choice(CAP, cap, _MAX_LANES)
    if not _MAX_LANES[cap]:
        raise _switched_off(cap)
    usable = usable_instruction_sets()
    if not usable:
        raise BackendUnavailableError(
            "The native engine needs a 64-bit processor with AVX2 and FMA, or with NEON. Use another backend."
        )
    allowed = [known for known in usable if known.lanes <= _MAX_LANES[cap]]
    if not allowed:
        raise _switched_off(cap)
    return allowed[0]


def _switched_off(cap: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"The native engine is switched off by {CAP}={cap}. Unset that variable.")


def instruction_set_obstacles() -> dict[str, str | None]:
    """Say of each instruction set, best first, why its kernels cannot run here, if they cannot."""
    obstacles: dict[str, str | None] = {}
    for known in (AVX512, AVX2, NEON):
        obstacles[known.name] = None
        try:
            if known not in build.instruction_sets() or known not in usable_instruction_sets():
                obstacles[known.name] = "This processor does not have it."
            elif known.lanes > best_instruction_set().lanes:
                obstacles[known.name] = f"It is ruled out by {CAP}. Unset that variable."
            elif not build.library_path(known).exists():
                kernels(known)  # It says why. Loading a library that is there is left to the back end.
        except ReIDError as error:
            obstacles[known.name] = str(error)
    return obstacles


@functools.cache
def kernels(instruction_set: InstructionSet) -> ctypes.CDLL:
    path = build.library_path(instruction_set)
    if not path.exists():
        cause = build.FAILURE.read_text("utf-8") if build.FAILURE.exists() else "these sources have not been compiled"
        raise BackendUnavailableError(
            f"The native engine's kernels were not built: {' '.join(cause.split())}. "
            "Install GCC or Clang, and then reidrt again."
        )
    try:
        return open_library(path)
    except OSError as error:
        raise BackendUnavailableError(
            f"The native engine's kernels cannot be loaded: {reason(error)}. Install reidrt again, on this machine."
        ) from error


def open_library(path: Path) -> ctypes.CDLL:
    """Load a library of kernels. ctypes releases the GIL for each call."""
    library = ctypes.CDLL(str(path))
    library.reidrt_run.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int
    library.reidrt_run.restype = None
    library.reidrt_multiply_adds.argtypes = ctypes.c_int64, ctypes.c_float
    library.reidrt_multiply_adds.restype = ctypes.c_float
    return library
