"""What reidrt adds to the network, and how it behaves under load.

python benchmarks/scheduling.py DATA
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import reidrt
from benchmarks.contender import crowd_frame

MULTIPLY_ADDS = 82.3e6  # Of OSNet x0.25, a crop.
ROUNDS = 9


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def ratio(first, second):
    return median(seconds(first) / seconds(second) for _ in range(ROUNDS))


def outside_the_network(model, work):
    """The share of a crowd frame in which a lane is preparing crops, or no lane has any."""
    shares = []
    for _ in range(ROUNDS):
        before, total = model.loaded.scheduler.seconds()[1], seconds(work)
        shares.append(1 - (model.loaded.scheduler.seconds()[1] - before) / model.info.threads / total)
    return median(shares)


def share_of_peak(model, work, crops):
    """Against a large single-threaded matrix product on every core."""
    square = np.random.default_rng(0).random((768, 768), np.float32)
    with threadpool_limits(1), ThreadPoolExecutor(model.info.threads) as pool:
        times = ratio(lambda: list(pool.map(lambda _: square @ square, range(16 * model.info.threads))), work)
    return times * crops * MULTIPLY_ADDS / (16 * model.info.threads * 768**3)


def first_seen(weights, boxes, frame):
    """Each size's first call on a freshly loaded model, over its later calls."""
    model, ratios = reidrt.ReIDModel(weights), []
    for size in np.random.default_rng(0).permutation(range(1, 41)):
        times = [seconds(model.get_features, np.resize(boxes, (size, 4)), frame) for _ in range(4)]
        ratios.append(times[0] / median(times[1:]))
    return median(ratios)


def beside_a_detector(work):
    """How many times as long the work takes while another thread keeps one core busy outside the GIL."""
    square, running = np.random.default_rng(0).random((512, 512), np.float32), threading.Event()

    def detect():
        while running.is_set():
            square @ square

    def disturbed():
        running.set()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(detect)
            work()
            running.clear()

    with threadpool_limits(1):
        return ratio(disturbed, work)


def idle_cpu(model, boxes, frame):
    model.get_features(boxes[:3], frame)
    start = time.process_time()
    time.sleep(2)
    return (time.process_time() - start) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the test data folder: see benchmarks/README.md")
    options = parser.parse_args()
    weights = options.data / "checkpoints/osnet_x0_25_msmt17.pt"
    model, frames = reidrt.ReIDModel(weights), [crowd_frame(options.data, number) for number in range(1, 9)]

    def work():
        return [model.get_features(*pair) for pair in frames]

    def cameras():
        with ThreadPoolExecutor(len(frames)) as pool:
            return list(pool.map(model.get_features, *zip(*frames, strict=True)))

    fair = 1 + 1 / model.info.threads
    crops = sum(len(boxes) for boxes, _ in frames)
    results = {
        "share of a crowd frame outside the network": outside_the_network(model, work),
        "share of a matrix product's multiply-adds per second": share_of_peak(model, work, crops),
        "cost of a first-seen size over a warm one": first_seen(weights, *frames[0]),
        "eight threads' throughput over one caller's": ratio(work, cameras),
        f"slowdown beside a busy thread, where {fair:.2f} is in proportion": beside_a_detector(work),
        "cores in use when idle": idle_cpu(model, *frames[0]),
    }
    for text, value in results.items():
        print(f"{text}: {value:.3f}")


if __name__ == "__main__":
    main()
