"""What INT8 costs in accuracy on Market-1501, in each format. docs/export.md has the results.

python benchmarks/int8_market.py CHECKPOINT MARKET_FOLDER
"""

import argparse
import random
import tempfile
from pathlib import Path

import reidrt

CALIBRATION_CROPS = 300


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
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix in (("ONNX", "onnx"), ("OpenVINO", "xml"), ("TFLite", "tflite")):
            target = Path(folder, f"int8.{suffix}")
            report = reidrt.export(options.checkpoint, target, precision="int8", calibration=calibration)
            found = reidrt.evaluate(target, options.market)
            scores = f"{found.rank1:.2f} | {found.map:.2f} | {baseline.map - found.map:.2f}"
            print(f"| INT8, {name} | {scores} | {report.int8_share:.0%} | {report.speed.speedup:.2f} |", flush=True)


if __name__ == "__main__":
    main()
