"""supervision's Detections as boxes, given ids by a gallery. It prints each frame's ids.

python examples/supervision_detections.py MODEL VIDEO DET.TXT [--threshold 0.35]
"""

import footage
import numpy as np
import supervision

import reidrt

parser = footage.parser(__doc__)
parser.add_argument("--threshold", type=float, default=0.35, help="from `reidrt calibrate`")
options = parser.parse_args()

model = reidrt.ReIDModel(options.model)
gallery = reidrt.Gallery(model)
for number, frame, found in footage.frames(options.video, options.detections):
    detections = supervision.Detections(xyxy=found[:, :4], confidence=found[:, 4])
    rows, valid = model.embed_boxes(frame, detections, masks=detections.mask, on_invalid="ignore", return_valid=True)
    detections = detections[valid]
    detections.tracker_id = np.array(gallery.identify(rows[valid], threshold=options.threshold), int)
    print(number, sorted(detections.tracker_id.tolist()))
