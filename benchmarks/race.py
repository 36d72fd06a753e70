"""Race reidrt against boxmot 25 on the same weights. docs/speed.md has the method and the results.

    benchmarks/peer_env.sh .venv-peer
    python benchmarks/race.py --peer .venv-peer --data DATA

Linux only. REIDRT_MAX_ISA=avx2 and ONEDNN_MAX_CPU_ISA=AVX2 hold the native engine and OpenVINO to AVX2.
"""

import argparse
import compileall
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from onnx import helper

import reidrt
from reidrt.backends.tflite.writer import lower
from reidrt.onnx_graphs.editing import load_onnx, replace_items, value_info

CONTENDER = Path(__file__).with_name("contender.py")
OURS = "reidrt, default"
FLOATS = "reidrt, default in FP32"
EARLIER = "reidrt, earlier"
WORKLOADS = ("crowd", "street", "one")
BACKENDS = {"default": "default", "ONNX": "onnxruntime", "OpenVINO": "openvino", "TFLite": "tflite"}
SETTLE_SECONDS = 0.25  # boxmot's runtimes keep spinning after a call, which would slow whoever is next.


def channels_first_tflite(checkpoint, target):
    """boxmot's TFLite exporter does not install beside it, and its back end fails on the usual NHWC input."""
    model = load_onnx(reidrt.export(checkpoint, target.with_suffix(".onnx"), batch=1).path)
    source, shape = model.graph.input[0].name, (1, 128, 3, 256)  # The writer turns this into (1, 3, 256, 128).
    model.graph.node.insert(0, helper.make_node("Transpose", ["planes"], [source], "turn", perm=[0, 2, 3, 1]))
    replace_items(model.graph.input, [value_info("planes", "float32", shape)])
    target.write_bytes(lower(model, np.zeros(shape, np.float32), target.name, half=False, metadata={}))
    return target


def entrants(checkpoint, peer_python, folder, small):
    """Each contender's interpreter and arguments. boxmot runs files that its own exporter made."""
    runtimes = BACKENDS if small else {name: BACKENDS[name] for name in ("default", "ONNX")}
    found = {f"reidrt, {name}": [sys.executable, "reidrt", checkpoint, backend] for name, backend in runtimes.items()}
    found[FLOATS] = [sys.executable, "reidrt", checkpoint, "fp32"]
    for batch, flags in (("batch 1", ["--batch-size", "1"]), ("dynamic", ["--batch-size", "2", "--dynamic"])):
        home = folder / batch.replace(" ", "")
        home.mkdir()
        weights = shutil.copyfile(checkpoint, home / checkpoint.name)
        formats = ["--include", "onnx", "--include", "openvino"]
        command = [peer_python, CONTENDER, "export", "--weights", weights, "--device", "cpu", *formats, *flags]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"boxmot's export failed:\n{done.stdout}{done.stderr}")
        found[f"boxmot, ONNX, {batch}"] = [peer_python, "boxmot", weights.with_suffix(".onnx"), "default"]
        found[f"boxmot, OpenVINO, {batch}"] = [peer_python, "boxmot", next(home.glob("*_openvino_model")), "default"]
    if small:
        lite = channels_first_tflite(checkpoint, folder / checkpoint.with_suffix(".tflite").name)
        found["boxmot, TFLite"] = [peer_python, "boxmot", lite, "default"]
    return found


@contextmanager
def running(mode, entrant, data):
    """Yields a function that sends a contender a line, if given one, and returns its next reply."""
    *python, library, model, backend = entrant
    with tempfile.TemporaryFile("w+") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen([*python, CONTENDER, mode, library, model, backend, data], text=True, **pipes) as process:

            def ask(line=None):
                if line:
                    print(line, file=process.stdin, flush=True)
                if not (answer := process.stdout.readline()):
                    log.seek(0)
                    sys.exit(f"{model} stopped:\n{log.read()}")
                return json.loads(answer)

            yield ask


def race(field, data, rounds, workloads):
    """Milliseconds per crop, as {contender: {workload: one figure a round}}."""
    times = {name: {workload: [] for workload in workloads} for name in field}
    with ExitStack() as stack:
        asks = {name: stack.enter_context(running("serve", entrant, data)) for name, entrant in field.items()}
        rows = {name: np.array(ask()) for name, ask in asks.items()}
        for name in field:
            if (worst := (rows[name] * rows[OURS]).sum(axis=1).min()) < 0.9999:
                sys.exit(f"{name} gives other embeddings than reidrt (cosine {worst:.5f}), so there is no race.")
        for number in range(rounds + 1):  # Round 0 warms everyone up, and is not counted.
            print(f"Round {number} of {rounds}", file=sys.stderr)
            for workload in workloads:
                for name in random.Random(f"{number} {workload}").sample(list(field), len(field)):
                    time.sleep(SETTLE_SECONDS)
                    figure = asks[name](workload)
                    if number:
                        times[name][workload].append(figure)
    return times


def starts(field, data, rounds):
    """From process start to the first frame's embeddings. The race has left every cache warm."""
    figures = {name: {"seconds": [], "MiB": []} for name in field}
    for _ in range(rounds):
        for name, entrant in field.items():
            start = time.perf_counter()
            with running("first", entrant, data) as ask:
                figures[name]["MiB"].append(ask())
                figures[name]["seconds"].append(time.perf_counter() - start)
    return figures


def against_best(figures, column, ours, runtimes):
    """boxmot's best set-up on these runtimes, and its figure over ours in each round."""
    rivals = [name for name in figures if name.startswith(tuple(f"boxmot, {runtime}" for runtime in runtimes))]
    best = min(rivals, key=lambda name: median(figures[name][column]))
    return best, [theirs / own for theirs, own in zip(figures[best][column], figures[ours][column], strict=True)]


def report(figures):
    """Print the medians and the ratios."""
    columns = list(figures[OURS])
    print(f"| ms per crop | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, found in figures.items():
        cells = (f"{median(values):.{0 if column == 'MiB' else 2}f}" for column, values in found.items())
        print(f"| {name} | {' | '.join(cells)} |")
    print()
    for column in columns:
        best, ratios = against_best(figures, column, OURS, ("ONNX", "OpenVINO"))
        spread = f"rounds: {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{column}: {best} takes {median(ratios):.2f} times as much as {OURS} ({spread})")
    for name in filter(figures.__contains__, (FLOATS, EARLIER)):
        ratios = (np.median(np.divide(figures[name][column], figures[OURS][column])) for column in columns)
        print(f"{name} over the default:", *(f"{ratio:.2f}" for ratio in ratios))
    for runtime in list(BACKENDS)[1:] if "crowd" in columns else ():
        ratios = [median(against_best(figures, column, f"reidrt, {runtime}", [runtime])[1]) for column in WORKLOADS]
        print(f"{runtime} against boxmot's:", *(f"{ratio:.2f}" for ratio in ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", type=Path, required=True, help="the environment that peer_env.sh made")
    parser.add_argument("--data", type=Path, required=True, help="the test data folder: see benchmarks/README.md")
    parser.add_argument("--large", type=Path, help="a larger network's checkpoint, to race on crowds alone")
    parser.add_argument("--earlier", type=Path, help="a checkout of another version, with its kernels built")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    data = options.data.resolve()
    checkpoint = (options.large or data / "checkpoints/osnet_x0_25_msmt17.pt").resolve()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    compileall.compile_dir(Path(reidrt.__file__).parent, quiet=1)  # As pip has done for boxmot.
    with tempfile.TemporaryDirectory() as folder:
        field = entrants(checkpoint, options.peer.absolute() / "bin/python", Path(folder), not options.large)
        if options.earlier:
            field[EARLIER] = ["env", f"PYTHONPATH={options.earlier.resolve()}", *field[OURS]]
        figures = race(field, data, options.rounds, ["two crowds"] if options.large else WORKLOADS)
        for name, start in ({} if options.large else starts(field, data, min(options.rounds, 3))).items():
            figures[name] |= start
    report(figures)


if __name__ == "__main__":
    main()
