"""What INT8 costs in accuracy on Market-1501, in each format. docs/export.md has the results.

    python benchmarks/int8_market.py CHECKPOINT MARKET_FOLDER

The exit status is 1 if a format loses more than 1.0 mAP.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import reidrt

CALIBRATION_CROPS = 300
MOST_LOSS = 1.0


def labelled(folder):
    """Paths, people and cameras. Person -1 is junk, which the protocol leaves out."""
    paths = sorted(path for path in folder.glob("*.jpg") if not path.name.startswith("-1"))
    return paths, np.array([int(path.name[:4]) for path in paths]), np.array([int(path.name[6]) for path in paths])


def score(weights, query, gallery):
    """Rank-1 and mAP in percent, by cosine distance. A person's own pictures from the query's camera do not count."""
    with reidrt.ReIDModel(weights) as model:
        matrix = reidrt.distances(model.embed(query[0]), model.embed(gallery[0]))
    firsts, precisions = [], []
    for row, person, camera in zip(matrix, *query[1:], strict=True):
        order = np.argsort(row, kind="stable")
        same = gallery[1][order] == person
        ranks = np.flatnonzero(same[~(same & (gallery[2][order] == camera))]) + 1
        firsts.append(ranks[0] == 1)
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return 100 * np.mean(firsts), 100 * np.mean(precisions)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("market", type=Path, help="holds query, bounding_box_test and bounding_box_train")
    options = parser.parse_args()
    query, gallery = labelled(options.market / "query"), labelled(options.market / "bounding_box_test")
    calibration = random.Random(0).sample(labelled(options.market / "bounding_box_train")[0], CALIBRATION_CROPS)
    print(f"{len(query[0])} queries, {len(gallery[0])} gallery images\n")
    print(
        "| | Rank-1 | mAP | mAP lost | Convolution weights in 8 bits | Speed against FP32 |\n|---|---|---|---|---|---|"
    )
    rank1, baseline = score(options.checkpoint, query, gallery)
    print(f"| FP32 | {rank1:.2f} | {baseline:.2f} | | | |", flush=True)
    losses = []
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix in (("ONNX", "onnx"), ("OpenVINO", "xml"), ("TFLite", "tflite")):
            target = Path(folder, f"int8.{suffix}")
            report = reidrt.export(options.checkpoint, target, precision="int8", calibration=calibration)
            rank1, found = score(target, query, gallery)
            losses.append(baseline - found)
            figures = (
                f"{rank1:.2f} | {found:.2f} | {losses[-1]:.2f} | {report.int8_share:.0%} | {report.speed.speedup:.2f}"
            )
            print(f"| INT8, {name} | {figures} |", flush=True)
    sys.exit(0 if max(losses) <= MOST_LOSS else 1)


if __name__ == "__main__":
    main()
