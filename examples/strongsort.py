"""boxmot's StrongSORT on reidrt: a video and its detections in, MOTChallenge results and an annotated video out.

python examples/strongsort.py MODEL VIDEO DET.TXT [--results results.txt] [--annotated tracks.mp4] [--interval 4]
"""

import cv2
import footage
from boxmot import StrongSort

import reidrt

parser = footage.parser(__doc__)
parser.add_argument("--results", default="results.txt")
parser.add_argument("--annotated", default="tracks.mp4")
parser.add_argument("--interval", type=int, help="embed a person who walks alone only every so many frames")
options = parser.parse_args()

model = reidrt.ReIDModel(options.model)
embedder = model if options.interval is None else reidrt.StreamEmbedder(model, interval=options.interval)
tracker = StrongSort(reid_model=embedder)

rate, writer, lines = cv2.VideoCapture(options.video).get(cv2.CAP_PROP_FPS) or 25, None, []
for number, frame, detections in footage.frames(options.video, options.detections):
    has_area = (detections[:, 2:4] > detections[:, :2]).all(axis=1)  # boxmot refuses the others.
    for x1, y1, x2, y2, person, score, *_ in tracker.update(detections[has_area], frame):
        person += 1  # MOTChallenge counts from 1.
        lines.append(f"{number},{person:.0f},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},-1,-1,-1\n")
        colour = [80 + int(person) * step % 176 for step in (67, 131, 29)]
        cv2.rectangle(frame, (int(x1), int(y1)), (int(x2), int(y2)), colour, 2)
        cv2.putText(frame, f"{person:.0f}", (int(x1), int(y1) - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2)
    writer = writer or cv2.VideoWriter(options.annotated, cv2.VideoWriter.fourcc(*"mp4v"), rate, frame.shape[1::-1])
    if not writer.isOpened():
        raise SystemExit(f"Cannot write {options.annotated}")
    writer.write(frame)
writer.release()
with open(options.results, "w") as file:  # noqa: PTH123
    file.writelines(lines)
print(f"Wrote {len(lines)} rows to {options.results}, and {options.annotated}.")
