"""Ultralytics' BoT-SORT on reidrt. It prints each frame's ids.

python examples/ultralytics_botsort.py MODEL VIDEO DET.TXT
"""

import footage
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BOTSORT
from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

import reidrt

options = footage.parser(__doc__).parse_args()

model = reidrt.ReIDModel(options.model)
settings = YAML.load(ROOT / "cfg/trackers/botsort.yaml") | {"with_reid": True, "model": "auto"}  # "auto" takes `feats`.
tracker = BOTSORT(IterableSimpleNamespace(**settings))
for number, frame, detections in footage.frames(options.video, options.detections):
    boxes = Boxes(detections, frame.shape[:2])  # As in `result.boxes.cpu().numpy()`.
    rows, valid = model.embed_boxes(frame, boxes, on_invalid="ignore", return_valid=True)
    print(number, sorted(int(track[4]) for track in tracker.update(boxes[valid], frame, feats=rows[valid])))
