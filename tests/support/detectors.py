"""A small but real detector, in Ultralytics' two layouts. It finds the story's people by their not being grey."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

from tests.support import media, story

_COVERAGE = """
    away = Sub(images, grey)
    far = Abs(away)
    most = ReduceMax<axes=[1]>(far)
    is_drawn = Greater(most, least)
    drawn = Cast<to=1>(is_drawn)
    share = AveragePool<kernel_shape=[40, 20]>(drawn)
    sharp = Pow(share, power)
    scores = Reshape(sharp, flat)
"""
_LAYOUTS = {
    "anchors": "nothing = Sub(scores, scores)\n output = Concat<axis=1>(centres, nothing, scores)",
    "boxes": """best, places = TopK(scores, count)
        picks = Reshape(places, line)
        chosen = Gather<axis=2>(corners, picks)
        both = Concat<axis=1>(chosen, best, ones)
        output = Transpose<perm=[0, 2, 1]>(both)""",
}
_LAYOUTS["wide boxes"] = _LAYOUTS["boxes"].replace("best, ones", "best" + ", ones" * 400)  # More values than boxes.


def detector_file(path, layout="anchors", **notes):
    """Class 1 is people. A note of None is left out."""
    tops, lefts = np.mgrid[:121, :181].reshape(2, -1)
    constants = {
        "grey": np.float32(128 / 255),
        "least": np.float32(0.04),
        "power": np.float32(6),
        "flat": np.int64([1, 1, -1]),
        "line": np.int64([-1]),
        "count": np.int64([300]),
        "ones": np.ones((1, 1, 300), np.float32),
        "centres": np.float32([[lefts + 10, tops + 20, lefts * 0 + 20, tops * 0 + 40]]),
        "corners": np.float32([[lefts, tops, lefts + 20, tops + 40]]),
    }
    header = '<ir_version: 8, opset_import: ["" : 13]> g (float[1, 3, 160, 200] images) => (float[1, a, b] output)'
    model = parser.parse_model(f"{header} {{ {_COVERAGE} {_LAYOUTS[layout]} }}")
    model.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    notes = {"task": "detect", "imgsz": "[160, 200]", "names": "{0: 'dog', 1: 'person'}"} | notes
    onnx.helper.set_model_props(model, {key: value for key, value in notes.items() if value is not None})
    onnx.save(model, path)
    return path


def visitors_video(path, visitors, length=36, pause=60):
    """People pass one at a time, at 25 frames per second. Returns the true rows."""
    rows = story.doorway(visitors, length, pause)
    rows[:, 2] = rows[:, 2] * 2 // 5
    media.encoded(path, story.frames_of(rows), crf="8")
    return rows
