"""Image files, videos and detection files for tests."""

import struct
from fractions import Fraction

import cv2
import numpy as np

from tests.support import tiny


def image_file(path, pixels):
    """Lossless, whatever its suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return path


def crop_folder(folder, count):
    crops = tiny.crops(count)
    for number, crop in enumerate(crops):
        image_file(folder / f"{number:05}.png", crop)
    return crops


def video_file(path, frames):
    """The frames as they decode."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    capture = cv2.VideoCapture(str(path))
    return [capture.read()[1] for _ in frames]


def encoded(path, frames, codec="libx264", milliseconds=None, title=None, **options):
    """Write a video with PyAV. `milliseconds` are the frames' times, and the options are the codec's."""
    import av

    with av.open(str(path), "w") as container:
        container.metadata.update({"title": title} if title else {})
        stream = container.add_stream(codec, 25, options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts = number if milliseconds is None else int(milliseconds[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def with_latin_1_title(path, frames):
    """Write an MP4 file whose title is no UTF-8."""
    content = encoded(path, frames, title="Entr?e", crf="8").read_bytes()
    assert content.count(b"Entr?e") == 1
    path.write_bytes(content.replace(b"Entr?e", "Entrée".encode("latin-1")))
    return path


def with_cover(path, picture):
    """Put a cover picture ahead of an MP4 file's track, where tag editors put it. The index must come last."""

    def atom(kind, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)

    content = path.read_bytes()
    cover = atom(b"covr", atom(b"data", struct.pack(">II", 14, 0), cv2.imencode(".png", picture)[1].tobytes()))
    handler = atom(b"hdlr", bytes(8), b"mdirappl", bytes(9))
    tags = atom(b"udta", atom(b"meta", bytes(4), handler, atom(b"ilst", cover)))
    index, track = (content.rindex(kind) - 4 for kind in (b"moov", b"trak"))
    path.write_bytes(content[:index] + atom(b"moov", content[index + 8 : track], tags, content[track:]))
    return path


def flag_as_turned(path):
    """Have an MP4 file say that it is to be shown turned by 90 degrees."""
    content = path.read_bytes()
    matrix = content.index(b"tkhd") + 44
    quarter_turn = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content[:matrix] + quarter_turn + content[matrix + 36 :])


def detection_file(path, frames, boxes):
    rows = [
        f"{frame},-1,{x1},{y1},{x2 - x1},{y2 - y1},0.9,-1,-1,-1\n"
        for frame, (x1, y1, x2, y2) in zip(frames, boxes, strict=True)
    ]
    path.write_text("".join(rows))
    return path


def clip(folder, length=12, count=40):
    """a.avi and det.txt, whose rows are in no order. Returns the frames, and each row's frame number and box."""
    random = np.random.default_rng(0)
    numbers, corners = random.integers(1, length + 1, count), random.integers(0, 50, (count, 2))
    boxes = np.hstack([corners, corners + random.integers(20, 50, (count, 2))])
    detection_file(folder / "det.txt", numbers, boxes)
    return video_file(folder / "a.avi", [tiny.frame(seed) for seed in range(length)]), numbers, boxes


def expected_rows(frames, numbers, boxes):
    return tiny.expected([frames[n - 1][y1:y2, x1:x2] for n, (x1, y1, x2, y2) in zip(numbers, boxes, strict=True)])
