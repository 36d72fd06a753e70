"""Weeks of uptime in small: many crops from eight threads, and many loads. docs/limits.md has the results.

    python benchmarks/soak.py CHECKPOINT [--crops 200000] [--input-size 256 128]

Linux only. The exit status is 1 for a wrong row, a leaked thread, or memory that grows by over 5% after warm-up.
"""

import argparse
import gc
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import reidrt
from reidrt.cli.bench import drawn_scene

THREADS, LOADS, WARM_SHARE = 8, 200, 0.2


def status(field):
    gc.collect()
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def soak(weights, crops, **options):
    """The number of wrong rows, and the growth of memory."""
    frame, boxes = drawn_scene()
    model = reidrt.ReIDModel(weights, **options)
    expected = np.concatenate([model.embed_boxes(frame, box) for box in boxes])

    def camera(seed, count):
        random, wrong = np.random.default_rng(seed), 0
        while count > 0:
            picks = random.integers(len(boxes), size=random.integers(0, 41))
            rows = model.embed_boxes(frame, boxes[picks])
            wrong, count = (
                wrong + int((~(np.linalg.norm(rows - expected[picks], axis=1) < 1e-3)).sum()),
                count - len(picks),
            )
        return wrong

    with ThreadPoolExecutor(THREADS) as pool:
        wrong = sum(pool.map(camera, range(THREADS), [crops * WARM_SHARE / THREADS] * THREADS))
        warm = status("VmRSS")
        wrong += sum(pool.map(camera, range(THREADS, 2 * THREADS), [crops * (1 - WARM_SHARE) / THREADS] * THREADS))
        return wrong, status("VmRSS") / warm - 1


def reload(weights, loads, **options):
    """The number of leaked threads, and the growth of memory."""
    frame, boxes = drawn_scene()
    for turn in range(loads):
        if turn == int(loads * WARM_SHARE):
            threads, warm = status("Threads"), status("VmRSS")
        with reidrt.ReIDModel(weights, **options) as model:
            model.embed_boxes(frame, boxes[:3])
    return status("Threads") - threads, status("VmRSS") / warm - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights")
    parser.add_argument("--crops", type=int, default=200_000)
    parser.add_argument("--loads", type=int, default=LOADS)
    parser.add_argument("--input-size", type=int, nargs=2)
    parser.add_argument("--backends", nargs="+", default=["native", "onnxruntime", "openvino", "tflite", "opencv"])
    options, sound = parser.parse_args(), True
    for backend in options.backends:
        for test, count, faults in ((soak, options.crops, "wrong rows"), (reload, options.loads, "leaked threads")):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                found, growth = fresh.submit(
                    test, options.weights, count, backend=backend, input_size=options.input_size
                ).result()
            print(f"{backend}, {test.__name__} of {count}: {found} {faults}, memory {growth:+.1%}", flush=True)
            sound &= found <= 0 and growth <= 0.05
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
