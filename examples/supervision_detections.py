"""supervision's Detections, tracked by Roboflow's `trackers` and linked live. It prints each frame's people.

python examples/supervision_detections.py MODEL VIDEO DET.TXT
"""

import footage
import supervision
from trackers import ByteTrackTracker

import reidrt

options = footage.parser(__doc__).parse_args()

linker = reidrt.Linker(reidrt.ReIDModel(options.model))
tracker = ByteTrackTracker()
for number, frame, found in footage.frames(options.video, options.detections):
    detections = tracker.update(supervision.Detections(xyxy=found[:, :4], confidence=found[:, 4]))
    ids = linker.update(frame, detections, detections.tracker_id)
    print(number, sorted(ids[ids > 0].tolist()))
