"""Choosing and loading the kernels for this processor."""

import ctypes
import functools
import os

from reidrt.backends.native import build
from reidrt.backends.native.build import NEON, X86, InstructionSet
from reidrt.backends.native.catalog import kernels_of
from reidrt.backends.native.plan import STEP
from reidrt.errors import BackendUnavailableError, ReIDError, check_choice, reason

CAP = "REIDRT_MAX_ISA"
_AMX_BF16 = 16  # As kernels/cpu.c has it.
_BEST_FIRST = (*(known.name for known in (*X86, NEON)), "none")


def usable_instruction_sets() -> list[InstructionSet]:
    """List those that the processor and its operating system support, and that the compiler knew, best first."""
    return [known for known in _supported() if not known.is_optional or build.library_path(known).exists()]


def best_instruction_set() -> InstructionSet:
    """Choose the best that the processor has and the environment allows."""
    cap = os.environ.get(CAP, "").lower() or _BEST_FIRST[0]
    check_choice(CAP, cap, _BEST_FIRST)
    if cap == "none":
        raise _switched_off(cap)
    usable = usable_instruction_sets()
    if not usable:
        raise BackendUnavailableError(
            "The native engine needs a 64-bit processor with AVX2 and FMA, or with NEON. Use another backend."
        )
    allowed = [known for known in usable if known.name in _BEST_FIRST[_BEST_FIRST.index(cap) :]]
    if not allowed:
        raise _switched_off(cap)
    return allowed[0]


def has_amx() -> bool:
    """Tell whether the processor multiplies bf16 matrices in AMX tiles. False if there is no library to ask."""
    try:
        return bool(_cpu_features() & _AMX_BF16)
    except BackendUnavailableError:
        return False


def _cpu_features() -> int:
    candidates = build.instruction_sets()
    return load_library(candidates[-1]).reidrt_cpu_features() if candidates else 0


def _supported() -> list[InstructionSet]:
    present = _cpu_features()
    return [known for known in build.instruction_sets() if known.cpu_features & present == known.cpu_features]


def _switched_off(cap: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"The native engine is switched off by {CAP}={cap}. Unset that variable.")


def instruction_set_obstacles() -> dict[str, str | None]:
    """Say of each instruction set, best first, why its kernels cannot run here, if they cannot."""
    obstacles: dict[str, str | None] = {}
    for known in (*X86, NEON):
        obstacles[known.name] = None
        try:
            if known not in build.instruction_sets() or known not in _supported():
                obstacles[known.name] = "This processor does not have it."
            elif known not in usable_instruction_sets():
                obstacles[known.name] = "The compiler did not know it. Install GCC 11 or later, and then reidrt again."
            elif _BEST_FIRST.index(known.name) < _BEST_FIRST.index(best_instruction_set().name):
                obstacles[known.name] = f"It is ruled out by {CAP}. Unset that variable."
        except ReIDError as error:
            obstacles[known.name] = str(error)
    return obstacles


@functools.cache
def load_library(instruction_set: InstructionSet) -> ctypes.CDLL:
    """Load the kernels of one instruction set. ctypes releases the GIL for each call."""
    path = build.library_path(instruction_set)
    if not path.exists():
        cause = build.FAILURE.read_text("utf-8") if build.FAILURE.exists() else "these sources have not been compiled"
        raise BackendUnavailableError(
            f"The native engine's kernels were not built: {' '.join(cause.split())}. "
            "Install GCC or Clang, and then reidrt again."
        )
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BackendUnavailableError(
            f"The native engine's kernels cannot be loaded: {reason(error)}. Install reidrt again, on this machine."
        ) from error
    library.reidrt_run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_ssize_t] + [ctypes.c_int] * 4
    library.reidrt_run.restype = ctypes.c_double
    library.reidrt_kernel_names.restype = ctypes.c_char_p
    declared = [kernel.name for kernel in kernels_of(instruction_set)], STEP.itemsize
    if (library.reidrt_kernel_names().decode().split(), library.reidrt_step_bytes()) != declared:
        raise BackendUnavailableError(
            "The native engine's kernels or step record differ from what its Python declares. Install reidrt again."
        )
    return library
