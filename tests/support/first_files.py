"""Writes what .ci/installs gives a fresh install: `python -m tests.support.first_files FOLDER`."""

import sys
from pathlib import Path

from tests.support import detectors, media, story, torch_files

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch_files.checkpoint_file(folder / "untrained.pt")
    detectors.detector_file(folder / "detector.onnx")
    media.with_latin_1_title(folder / "latin-1.mp4", [story.scene([(0, 2 * step, 60)]) for step in range(60)])
