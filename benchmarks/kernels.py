"""The native engine on one core: against the processor's limit, against the other back ends, and kernel by kernel.

python benchmarks/kernels.py MODEL
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import reidrt
from reidrt.backends.native import build
from reidrt.backends.native.catalog import KERNELS
from reidrt.backends.native.library import best_instruction_set
from reidrt.backends.native.plan import Plan, steps_of
from reidrt.backends.native.runner import Engine, PlanRunner
from reidrt.cli.bench import drawn_scene

CROPS = 8


def multiply_adds_per_value(step):
    """Count a step's cost as the network's authors would."""
    window = step.window.height * step.window.width
    channels = step.inputs[0].channels + step.inputs[1].channels
    costs = {"stem": 3 * window, "small_stem": 3 * window, "depthwise": window, "global_depthwise": window}
    return (costs | {"pointwise": channels, "pointwise_int16": channels}).get(KERNELS[step.kernel].name, 0)


def peak_loop():
    """Compile peak.c, and return its function."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-shared", "-fPIC", f"-I{build.SOURCES}", *best_instruction_set().flags]
        subprocess.run(["cc", *flags, Path(__file__).with_name("peak.c"), "-o", f"{folder}/peak.so"], check=True)
        function = ctypes.CDLL(f"{folder}/peak.so").multiply_adds
    function.argtypes = ctypes.c_int64, ctypes.c_float
    return function


def runner_of(network, only=None):
    """Return a function that runs a plan's calls of one kernel, or all, on CROPS crops, and their multiply-adds."""
    plan = Plan.read(network.path)
    schedule = plan.schedules[0]
    steps = steps_of(schedule.steps)
    calls = [call for call in schedule.calls if only in (None, KERNELS[steps[call[0]].kernel])]
    if not calls:
        return None
    multiply_adds = 0
    for number, first, last in calls:
        step = steps[number]
        values = int(last - first) * step.output.width * step.output.channels
        multiply_adds += values * multiply_adds_per_value(step)
    schedule = schedule._replace(calls=np.array(calls), task_starts=np.int32([0, len(calls)]))
    engine = Engine(best_instruction_set(), plan._replace(schedules=[schedule]), 1, network.size, np.ones((2, 3)))
    runner = PlanRunner(engine, CROPS)
    return lambda: runner(runner.buffer), multiply_adds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=51)
    options = parser.parse_args()
    frame, boxes = drawn_scene()
    settings = {name: {"backend": name} for name in ("native", "onnxruntime", "openvino")}
    settings["native, fp32"] = {"backend": "native", "precision": "fp32"}
    models = {name: reidrt.ReIDModel(options.model, threads=1, **own) for name, own in settings.items()}
    network = models["native"].loaded.serving.network
    whole_plan, count = runner_of(network)
    bare = peak_loop()
    calls = {"FP32's peak": (lambda: bare(count * CROPS, 0.5), count), "the plan alone": (whole_plan, count)}
    for name, model in models.items():
        calls[name] = lambda model=model: model.embed_boxes(frame, boxes[:CROPS]), count
    calls |= {f"  {kernel.name}": found for kernel in KERNELS if (found := runner_of(network, kernel))}
    times = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, (call, _) in calls.items():
            start = time.perf_counter()
            call()
            times[name].append((time.perf_counter() - start) / CROPS)
    for name, (_, multiply_adds) in calls.items():
        seconds = median(times[name])
        rate = multiply_adds / seconds / 1e9
        print(f"{name:22} {seconds * 1000:7.3f} ms per crop, {rate:5.1f} G multiply-adds per second")


if __name__ == "__main__":
    main()
