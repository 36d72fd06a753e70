"""Any of boxmot's trackers on reidrt. It prints each frame's ids.

python examples/boxmot_trackers.py MODEL VIDEO DET.TXT [--tracker BotSort]
"""

import boxmot
import footage

import reidrt

parser = footage.parser(__doc__)
parser.add_argument("--tracker", choices=["StrongSort", "BotSort", "DeepOcSort"], default="BotSort")
options = parser.parse_args()

tracker = getattr(boxmot, options.tracker)(reid_model=reidrt.ReIDModel(options.model))
for number, frame, detections in footage.frames(options.video, options.detections):
    has_area = (detections[:, 2:4] > detections[:, :2]).all(axis=1)  # boxmot refuses the others.
    print(number, sorted(int(track[4]) for track in tracker.update(detections[has_area], frame)))
