"""The measurements behind `reidrt bench`: a drawn 1080p scene, workloads on it, and their timings."""

import time
from dataclasses import dataclass, field

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.images import figures
from reidrt.model import ReIDModel

_CROWD = 32


def drawn_scene() -> tuple[Pixels, Array]:
    """Draw a 1080p BGR frame of figures in many sizes, and return it with their boxes."""
    frame = np.full((1080, 1920, 3), 128, np.uint8)
    boxes = []
    for number in range(_CROWD):
        left = 60 + number % 8 * 230
        top = 5 + number // 8 * 268
        height = 110 + number * 53 % 150
        width = height * 2 // 5
        figure = figures.draw(number % len(figures.NAMES), number // len(figures.NAMES) % figures.VIEWS)
        frame[top : top + height, left : left + width] = cv2.resize(figure.pixels, (width, height))[:, :, ::-1]
        boxes.append((left, top, left + width, top + height))
    return frame, np.array(boxes, np.float32)


def crowd_sizes(frames: int) -> dict[str, list[int]]:
    """List how many boxes each frame of each workload has. The varying one visits 1 to 32 out of order."""
    steady = {str(size): [size] * frames for size in (1, 8, _CROWD)}
    return steady | {"varying": [(frame * 13 + 4) % _CROWD + 1 for frame in range(frames)]}


@dataclass
class Timing:
    """One model's calls on one workload."""

    latencies: list[float] = field(default_factory=list)
    crops: int = 0
    preparing: float = 0.0
    running: float = 0.0

    def measure(self, model: ReIDModel, frame: Pixels, boxes: Array) -> None:
        before = model.loaded.scheduler.seconds()
        start = time.perf_counter()
        model.embed_boxes(frame, boxes)
        self.latencies.append(time.perf_counter() - start)
        after = model.loaded.scheduler.seconds()
        self.crops += len(boxes)
        self.preparing += after[0] - before[0]
        self.running += after[1] - before[1]

    def summary(self) -> dict[str, float]:
        return {
            "p50_ms": 1000 * float(np.percentile(self.latencies, 50)),
            "p95_ms": 1000 * float(np.percentile(self.latencies, 95)),
            "crops_per_second": self.crops / sum(self.latencies),
            "preprocess_share": self.preparing / (self.preparing + self.running),
        }
