"""Compiling the kernels: one library for each instruction set of a platform.

The package's build runs this file before any dependency is installed, so it imports the standard library alone.
After a change to the kernels, run: python reidrt/backends/native/build.py
"""

import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).with_name("kernels")
LIBRARIES = Path(__file__).with_name("lib")
FAILURE = LIBRARIES / "failure.txt"  # Says why the last build gave no libraries.

# No -ffast-math: it would let NaN become a number, and change the floating-point mode of a process that loads us.
_FLAGS = ("-std=gnu11", "-O3", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-math-errno")


class InstructionSet(NamedTuple):
    """What one library is compiled for."""

    name: str
    lanes: int  # The floats in one vector.
    flags: tuple[str, ...]
    cpu_features: int  # What the processor needs, as the bits of cpu.c.
    has_int16: bool = False  # Whether it has the kernels with 16-bit integer products.
    is_optional: bool = False  # Whether a compiler may be too old for it. The next best set then serves.


AVX512_VNNI = InstructionSet("avx512vnni", 16, ("-mavx512f", "-mavx512bw", "-mavx512vnni", "-mfma"), 0b1011, True, True)
AVX512 = InstructionSet("avx512", 16, ("-mavx512f", "-mfma"), 0b0011)
AVX_VNNI = InstructionSet("avxvnni", 8, ("-mavx2", "-mavxvnni", "-mfma"), 0b0101, True, True)
AVX2 = InstructionSet("avx2", 8, ("-mavx2", "-mfma"), 0b0001, True)
NEON = InstructionSet("neon", 4, (), 0)
X86 = AVX512_VNNI, AVX512, AVX_VNNI, AVX2  # Best first.


class BuildError(Exception):
    """Says why the kernels cannot be compiled."""


def instruction_sets() -> tuple[InstructionSet, ...]:
    """List the instruction sets that a processor under this Python may have, best first."""
    machine = (os.uname().machine if hasattr(os, "uname") else sysconfig.get_platform()).lower()
    if sys.maxsize < 2**32:
        return ()
    if machine.endswith(("x86_64", "amd64")):
        return X86
    return (NEON,) if machine.endswith(("aarch64", "arm64")) else ()


def library_path(instruction_set: InstructionSet) -> Path:
    """Name a library after its sources, so that one which was built from others is never loaded."""
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    suffix = ".dll" if sys.platform == "win32" else ".so"
    return LIBRARIES / f"{instruction_set.name}-{hashlib.sha256(sources).hexdigest()[:12]}{suffix}"


def compile_library(compiler: Sequence[str], instruction_set: InstructionSet, target: Path) -> None:
    """Compile the kernels into `target`, which appears only when it is whole."""
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, target.name)
        _run([*compiler, *_FLAGS, *instruction_set.flags, *sorted(SOURCES.glob("*.c")), "-o", built, "-lm"])
        # A new file, since on Windows one that was made in a temporary folder stays its owner's alone.
        unfinished = target.with_suffix(".partial")
        unfinished.write_bytes(built.read_bytes())
        unfinished.replace(target)


def system_compiler() -> list[str] | None:
    """Find a compiler that works: the one that CC names, or else GCC or Clang."""
    for command in filter(None, [os.environ.get("CC"), "cc", "gcc", "clang"]):
        compiler = shlex.split(command, posix=os.name == "posix")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                flags = next(known.flags for known in instruction_sets() if not known.is_optional)
                _run([*compiler, *_FLAGS, *flags, SOURCES / "factors.c", "-o", Path(scratch, "trial"), "-lm"])
            except BuildError:
                continue
        return compiler
    return None


def build() -> None:
    """Build this platform's libraries in place of any older ones. A failure is recorded, and raised.

    With REIDRT_REUSE_KERNELS set, those that were built from the same sources are kept.
    """
    LIBRARIES.mkdir(exist_ok=True)
    FAILURE.unlink(missing_ok=True)
    wanted = {library_path(instruction_set): instruction_set for instruction_set in instruction_sets()}
    try:
        if os.environ.get("REIDRT_REUSE_KERNELS") and wanted and all(path.exists() for path in wanted):
            return
        compiler = _compiler()
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(_compile_if_able, compiler), wanted.values(), wanted))
    except BuildError as error:
        FAILURE.write_text(str(error), encoding="utf-8")
        wanted = {}  # Those of an earlier build would end up in a wheel for any platform.
        raise
    finally:
        for stale in {*LIBRARIES.glob("*.so"), *LIBRARIES.glob("*.dll")} - set(wanted):
            stale.unlink()


def _compile_if_able(compiler: Sequence[str], instruction_set: InstructionSet, target: Path) -> None:
    try:
        compile_library(compiler, instruction_set, target)
    except BuildError:
        if not instruction_set.is_optional:
            raise


def _compiler() -> list[str]:
    if not instruction_sets():
        raise BuildError("they are written for 64-bit x86 and Arm alone")
    if os.environ.get("REIDRT_NO_KERNELS"):
        raise BuildError("REIDRT_NO_KERNELS was set")
    if compiler := system_compiler():
        return compiler
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline", "-s"]  # By default it uses all that it finds.
    raise BuildError("no working GCC, Clang or ziglang was found")


def _run(command: Sequence[str | Path]) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise BuildError(f"{command[0]} cannot be run: {error}") from error
    except subprocess.CalledProcessError as error:
        raise BuildError(f"{command[0]} failed: {error.stderr.strip()[-2000:]}") from error


if __name__ == "__main__":
    build()
