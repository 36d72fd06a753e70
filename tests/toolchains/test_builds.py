"""The kernels under the sanitisers, on an emulated Arm, and compiled for other systems.

These need GCC, Clang's tools, qemu-user and ziglang. .ci/run installs them.
"""

import functools
import itertools
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from hypothesis import given, settings

from reidrt.backends.native import build
from reidrt.backends.native.bounds import BoundsError, check_bounds
from reidrt.backends.native.library import usable_instruction_sets
from reidrt.backends.native.planner import make_plan
from tests.support import torch_files
from tests.support.native.networks import in_numpy, random_network, with_int16_throughout
from tests.support.native.one_layer import assert_layer_is_right, layers
from tests.support.processes import ROOT

SUPPORT = ROOT / "tests/support/native"
ZIG = [sys.executable, "-m", "ziglang", "cc"]
SANITISED = ["gcc", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
REAL_VNNI = [*SANITISED, *build.AVX512_VNNI.flags]
STAND_IN = [*SANITISED, "-D__AVX512F__", "-D__AVX512VNNI__", "-Wno-psabi", f"-I{SUPPORT}/avx512"]
# The other x86 sets are these with less, or with one other instruction.
BUILDS = {
    "avx2": (build.AVX2, [*SANITISED, *build.AVX2.flags], []),
    "avx512vnni": (build.AVX512_VNNI, REAL_VNNI if build.AVX512_VNNI in usable_instruction_sets() else STAND_IN, []),
    "neon": (build.NEON, [*ZIG, "-O3", "-target", "aarch64-linux-musl"], ["qemu-aarch64"]),
}


class Driver(NamedTuple):
    instruction_set: build.InstructionSet
    command: list[str | Path]

    @property
    def lanes(self):
        return self.instruction_set.lanes

    def network(self, seed):
        """Return a random network, a crop and NumPy's result. Every third has integer products, where they exist."""
        network, crop = random_network(seed, self.lanes)
        expected = in_numpy(network, crop)
        if uses_int16 := self.instruction_set.has_int16 and seed % 3 == 0:
            with_int16_throughout(network, self.lanes)
        return network, crop, expected, uses_int16

    def run(self, plan, parts, crop):
        return self.arena_after(plan, parts, crop)[plan.schedules[parts - 1].features]

    def arena_after(self, plan, parts, crop, arena=None):
        return self.arena_and_crop(plan, parts, crop.shape[:2], crop, (0, 0, *crop.shape[1::-1]), arena)[0]

    def arena_and_crop(self, plan, parts, size, frame, box, arena=None):
        schedule = plan.schedules[parts - 1]
        check_bounds(schedule, parts, plan.weights, self.instruction_set, size)
        arena = np.full(schedule.arena_vectors * self.lanes, np.nan, np.float32) if arena is None else arena
        scaling = plan.scaling.astype(np.float32)
        buffers = arena, plan.weights, frame, scaling, *schedule[:3], schedule.features, np.int64(box)
        content = b"".join(np.int64(one.nbytes).tobytes() + one.tobytes() for one in buffers)
        header = np.int64([parts, *size, frame.shape[1]]).tobytes()
        done = subprocess.run(self.command, input=header + content, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        crop = np.frombuffer(done.stdout[arena.nbytes :], np.uint8).reshape(*size, 3)
        return np.frombuffer(done.stdout[: arena.nbytes], np.float32), crop


def grouped(names):
    """Keep each build's tests on one worker, so that it is compiled once."""
    return [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]


@pytest.fixture(scope="module", params=grouped(BUILDS))
def driver(request, tmp_path_factory):
    return compiled_driver(request.param, tmp_path_factory.getbasetemp())


@functools.cache
def compiled_driver(name, folder):
    instruction_set, compiler, emulator = BUILDS[name]
    program = folder / f"driver-{name}"
    sources = [path for path in build.SOURCES.glob("*.c") if path.name != "run.c"]
    subprocess.run([*compiler, f"-I{build.SOURCES}", SUPPORT / "driver.c", *sources, "-o", program, "-lm"], check=True)
    return Driver(instruction_set, [*emulator, program])


def test_random_networks_match_numpy(driver):
    for seed in range(150):
        network, crop, expected, uses_int16 = driver.network(seed)
        rows = driver.run(make_plan(network, driver.lanes), 1 + seed % 4, crop)
        if uses_int16:
            assert np.linalg.norm(rows - expected) <= 1e-3 * np.linalg.norm(expected), f"seed {seed}"
        else:
            np.testing.assert_allclose(rows, expected, rtol=1e-4, atol=1e-4, err_msg=f"seed {seed}")


@pytest.mark.parametrize("driver", grouped(["avx2", "avx512vnni"]), indirect=True)
@settings(deadline=None, derandomize=True, database=None, max_examples=150)
@given(layer=layers())
def test_one_integer_layer_at_extreme_values(driver, layer):
    assert_layer_is_right(layer, driver.lanes, lambda plan, crop, arena: driver.arena_after(plan, 1, crop, arena))


def test_a_box_is_resized_as_opencv_does_it_and_nothing_beyond_the_frame_is_read(driver):
    random = np.random.default_rng(0)
    for seed in range(40):
        network, crop, *_ = driver.network(seed)
        height, width = np.exp(random.uniform(0, 6, 2)).astype(int)
        frame = random.integers(0, 256, (height, width, 3), np.uint8)
        left, top = random.integers(0, (width, height)) * (seed % 2)
        plan = make_plan(network, driver.lanes)
        _, resized = driver.arena_and_crop(plan, 1 + seed % 2, crop.shape[:2], frame, (left, top, width, height))
        np.testing.assert_array_equal(resized, cv2.resize(frame[top:, left:], crop.shape[1::-1]), f"seed {seed}")


def test_nan_reaches_the_result(driver):
    for seed in range(20):
        network, crop, *_ = driver.network(seed)
        plan = make_plan(network._replace(scaling=network.scaling * (1, np.nan, 1)), driver.lanes)
        assert np.isnan(driver.run(plan, 1, crop)).all()


def test_no_damaged_plan_that_passes_the_check_reaches_outside(driver):
    random = np.random.default_rng(0)
    passed = 0
    for seed in range(20):
        network, crop, *_ = driver.network(seed)
        plan = make_plan(network, driver.lanes)
        for _ in range(25):
            copies = {name: getattr(plan.schedules[1], name).copy() for name in ("steps", "calls", "task_starts")}
            numbers = copies[random.choice(list(copies), p=[0.9, 0.07, 0.03])].view(np.int32).ravel()
            where = random.choice(np.flatnonzero(numbers > 0) if random.random() < 0.8 else len(numbers))
            value = int(numbers[where])
            numbers[where] = random.choice([value + 1, value - 1, 2 * value, 0, -1, -(2**31), 2**31 - 1, 9999])
            with suppress(BoundsError):
                driver.run(plan._replace(schedules=[None, plan.schedules[1]._replace(**copies)]), 2, crop)
                passed += 1
    assert 25 < passed < 450


@pytest.mark.parametrize(
    ("target", "magic"),
    [
        ("x86_64-windows-gnu", b"MZ"),
        ("x86_64-macos", b"\xcf\xfa"),
        ("aarch64-macos", b"\xcf\xfa"),
    ],
)
def test_cross_compiles(tmp_path, target, magic):
    """For Linux, the emulated driver is built with Zig too, and so is an install in .ci/installs."""
    library = tmp_path / "kernels.so"
    instruction_sets = build.X86 if target.startswith("x86") else (build.NEON,)
    if "windows" in target:
        library = tmp_path / "kernels.dll"
        instruction_sets = (build.AVX2,)  # Zig compiles Windows' C library anew for each set, in over a minute.
    for instruction_set in instruction_sets:
        build.compile_library([*ZIG, "-target", target, "-Wall", "-Wextra", "-Werror"], instruction_set, library)
        assert library.read_bytes().startswith(magic) and b"reidrt_run" in library.read_bytes()


@pytest.mark.parametrize("instruction_set", build.X86, ids=lambda known: known.name)
def test_gcc_keeps_a_gemms_sums_in_registers(tmp_path, instruction_set):
    """One sum on the stack makes the whole network a fifth slower on Zen 3."""
    build.compile_library(["gcc"], instruction_set, tmp_path / "kernels.so")

    def code_of(function):
        command = ["objdump", "--no-show-raw-insn", f"--disassemble={function}", tmp_path / "kernels.so"]
        return subprocess.check_output(command, text=True).splitlines()

    multiply_adds = [line for line in code_of("pointwise") if "vfmadd" in line]
    assert multiply_adds
    assert not [line for line in multiply_adds if "%rsp" in line]
    if instruction_set.has_int16:
        code = code_of("run_integer_gemm")
        products = [number for number, line in enumerate(code) if "vpdpwssd" in line or "vpaddd" in line]
        between = [line for a, b in itertools.pairwise(products) if b - a < 8 for line in code[a:b]]
        assert between
        assert not [line for line in between if re.search(r"mm\d+,.*\(%r[sb]p\)", line)]


def test_an_old_processor_is_told_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # It would have NumPy use the real processor's kernels.
    code = """if True:
        import reidrt, sys
        reidrt.ReIDModel(sys.argv[1], backend="native")"""
    path = torch_files.checkpoint_file(tmp_path / "a.pt")
    command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", code, path]
    assert "needs a 64-bit processor with AVX2" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_kernels_are_formatted_and_pass_the_linter():
    subprocess.run(["clang-format", "--dry-run", "--Werror", *build.SOURCES.glob("*.[ch]")], check=True)
    subprocess.run(["clang-tidy", "--quiet", *build.SOURCES.glob("*.c"), "--", *build.AVX2.flags], check=True)
