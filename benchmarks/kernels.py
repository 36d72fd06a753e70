"""The native engine on one core: against the processor's limit, against the other back ends, and kernel by kernel.

python benchmarks/kernels.py CHECKPOINT
"""

import argparse
import time
from statistics import median

import numpy as np

import reidrt
from reidrt.backends.native.library import best_instruction_set, kernels
from reidrt.backends.native.plan import Kernel, Plan
from reidrt.backends.native.runner import Engine, PlanRunner
from reidrt.cli.timing import drawn_scene
from reidrt.verification import inspect_model

CROPS = 8


def runner_of(network, only=None):
    """Return a function that runs a plan's calls of one kernel, or all of them, on CROPS crops."""
    plan = Plan.read(network.path)
    schedule = plan.schedules[0]
    if only is not None:
        calls = schedule.calls[schedule.steps["kernel"][schedule.calls[:, 0]] == only]
        if not len(calls):
            return None
        plan = plan._replace(schedules=[schedule._replace(calls=calls, task_starts=np.int32([0, len(calls)]))])
    isa = best_instruction_set()
    runner = PlanRunner(Engine(kernels(isa), isa.lanes, plan, 1, network.size, np.ones((2, 3))), CROPS)
    return lambda: runner(runner.buffer)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--rounds", type=int, default=51)
    options = parser.parse_args()
    frame, boxes = drawn_scene()
    backends = ("native", "onnxruntime", "openvino")
    models = {name: reidrt.ReIDModel(options.checkpoint, backend=name, threads=1) for name in backends}
    network = models["native"].loaded.serving.network
    count = inspect_model(options.checkpoint).multiply_adds
    bare = kernels(best_instruction_set()).reidrt_multiply_adds
    calls = {"bare multiply-adds": lambda: bare(count * CROPS, 0.5), "the plan alone": runner_of(network)}
    calls |= {name: lambda model=model: model.embed_boxes(frame, boxes[:CROPS]) for name, model in models.items()}
    calls |= {f"  {kernel.name.lower()}": call for kernel in Kernel if (call := runner_of(network, kernel))}
    times = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append((time.perf_counter() - start) * 1000 / CROPS)
    for name, values in times.items():
        ratio = median(own / limit for own, limit in zip(values, times["bare multiply-adds"], strict=True))
        print(f"{name:20} {median(values):7.3f} ms a crop, {ratio:.2f} times the bare multiply-adds")


if __name__ == "__main__":
    main()
