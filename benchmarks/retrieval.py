"""The cost of `reidrt embed`, of searching a gallery, and of adding to one.

    python benchmarks/retrieval.py MODEL FOLDER_OF_CROPS

Linux only. It needs 5 GB of memory.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np

import reidrt

ROWS, QUERIES, ROUNDS = 1_000_000, 100, 3


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def memory_mb(field):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def embed_share(model, folder):
    """The command's rate, from its start to its exit, over the model's on the same crops in memory."""
    crops, shares = [cv2.imread(str(path)) for path in sorted(folder.glob("*.jpg"))], []
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            "-m",
            "reidrt",
            "embed",
            model.info.source,
            folder,
            "-o",
            f"{scratch}/a.npz",
            "--json",
        ]
        for _ in range(ROUNDS):
            bare, start = seconds(model.embed, crops), time.perf_counter()
            assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["rows"] == len(crops)
            shares.append(bare / (time.perf_counter() - start))
    return median(shares)


def search_costs(model):
    """Time over a bare matrix product's, and the memory beyond the rows, with a text label on each."""
    random, before = np.random.default_rng(0), memory_mb("VmRSS")
    gallery, queries = reidrt.Gallery(model), random.standard_normal((QUERIES, model.embedding_dim), np.float32)
    for start in range(0, ROWS, 10_000):
        rows = random.standard_normal((10_000, model.embedding_dim), np.float32)
        gallery.add([f"person {n}" for n in range(start, start + 10_000)], rows)
    gallery.search(queries)
    beyond = memory_mb("VmHWM") - before - ROWS * model.embedding_dim * 4 / 1e6
    rows = random.standard_normal((ROWS, model.embedding_dim), np.float32)
    out = np.zeros((QUERIES, ROWS), np.float32)  # Made beforehand, so that the product pays for no page faults.
    ratios = [seconds(gallery.search, queries) / seconds(np.matmul, queries, rows.T, out) for _ in range(2 * ROUNDS)]
    return median(ratios), beyond, gallery


def add_growth(model, large):
    """The time of adding one row to a million, over that of adding one to a few."""
    row, small = np.ones(model.embedding_dim, np.float32), reidrt.Gallery(model)

    def add_some(gallery):
        for label in range(2000):
            gallery.add(label, row)

    pairs = [(seconds(add_some, large), seconds(add_some, small)) for _ in range(ROUNDS)]
    return median(a / b for a, b in pairs), median(a for a, _ in pairs) / 2000 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, help="some thousands of .jpg crops")
    options = parser.parse_args()
    model = reidrt.ReIDModel(options.model)
    ratio, beyond, gallery = search_costs(model)
    growth, microseconds = add_growth(model, gallery)
    del gallery
    share = embed_share(model, options.folder)
    print(f"embed reaches {share:.0%} of the in-memory rate")
    print(f"search takes {ratio:.2f} times a matrix product")
    print(f"the gallery and a search take {beyond:.0f} MB beyond the rows")
    print(f"adding to a million rows takes {microseconds:.0f} us, {growth:.2f} times as long as to a few")


if __name__ == "__main__":
    main()
