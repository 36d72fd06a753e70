"""What each checkpoint family costs, under seeded weights. docs/models.md has the results.

python -m benchmarks.families [NAME...]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np

import reidrt
from tests.support.torch_files import family_file

NAMES = (
    *("osnet_x1_0", "resnet50", "mobilenetv2_x1_0", "fastreid_bot_R50", "lmbn_n"),
    *("clipreid_vit_b16", "transreid_vit_base", "deepsort_net", "mlfn", "hacnn"),
)
CROPS = np.random.default_rng(0).integers(0, 256, (32, 160, 64, 3), np.uint8)


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def measure(path):
    reidrt.ReIDModel(path).close()  # Fills the cache.
    model, load_s = timed(lambda: reidrt.ReIDModel(path))
    with model:
        call_s = median(timed(lambda: model.embed(CROPS))[1] for _ in range(3))
        return f"{model.info.backend} | {1000 * call_s / len(CROPS):.1f} | {load_s:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", reidrt.ReIDWarning)
    print("| | back end | ms per crop | cached load, s |")
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {name} | {measure(family_file(Path(folder) / 'weights.pt', name))} |", flush=True)
