"""What INT8 costs in accuracy on Market-1501, in each format. docs/export.md has the results.

    python benchmarks/int8_market.py CHECKPOINT MARKET_FOLDER

The exit status is 1 if a format loses more than 1.0 mAP.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import reidrt

CALIBRATION_CROPS = 300
MAX_LOSS = 1.0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("market", type=Path, help="holds query, bounding_box_test and bounding_box_train")
    options = parser.parse_args()
    calibration = random.Random(0).sample(sorted(options.market.glob("bounding_box_train/*.jpg")), CALIBRATION_CROPS)
    print(
        "| | Rank-1 | mAP | mAP lost | Convolution weights in 8 bits | Speed against FP32 |\n|---|---|---|---|---|---|"
    )
    baseline = reidrt.evaluate(options.checkpoint, options.market)
    print(f"| FP32 | {baseline.rank1:.2f} | {baseline.map:.2f} | | | |", flush=True)
    losses = []
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix in (("ONNX", "onnx"), ("OpenVINO", "xml"), ("TFLite", "tflite")):
            target = Path(folder, f"int8.{suffix}")
            report = reidrt.export(options.checkpoint, target, precision="int8", calibration=calibration)
            found = reidrt.evaluate(target, options.market)
            losses.append(baseline.map - found.map)
            scores = f"{found.rank1:.2f} | {found.map:.2f} | {losses[-1]:.2f}"
            print(f"| INT8, {name} | {scores} | {report.int8_share:.0%} | {report.speed.speedup:.2f} |", flush=True)
    sys.exit(0 if max(losses) <= MAX_LOSS else 1)


if __name__ == "__main__":
    main()
