"""Box i meets frame i."""

import struct
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from reidrt import InputError, ReIDWarning
from reidrt.footage import Video, open_footage
from reidrt.tables import TableOptions, as_detections
from tests.support import media, tiny


def on_frames(numbers, box=(1, 1, 9, 9), **reading):
    return as_detections([(number, -1, *box) for number in numbers], TableOptions(**reading))


def names_for(folder, names, numbers, **reading):
    for name in names:
        media.image_file(folder / name, tiny.frame())
    detections = on_frames(numbers, **reading)
    footage = open_footage(folder, detections)
    return [footage.name(position) for position, _ in detections.by_frame()]


@pytest.mark.parametrize(
    ("names", "reading", "wanted"),
    [
        (["f1.png", "f2.png", "f10.png"], {}, "f2.png"),
        (["2_cam7.png", "3_cam7.png"], {}, "2_cam7.png"),
        (["a.png", "b.png", "c.png"], {}, "b.png"),
        (["0.png", "1.png", "2.png"], {"first_frame": 0}, "2.png"),
        (["0.png", "1.png", "2.png"], {"first_frame": 1}, "1.png"),
        (["2.png", "7.png", "backdrop.png"], {"count_frames": True}, "7.png"),
    ],
)
def test_which_image_is_frame_2(tmp_path, names, reading, wanted):
    assert names_for(tmp_path, names, [2], **reading) == [wanted]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png", "2.png", "backdrop.png"], "backdrop.png .* not numbered like"),
        (["1.png", "2.png", "2 (1).png"], r"2 \(1\).png .* not numbered like"),
        (["1.png", "2.png", "2.jpg"], "2.jpg and 2.png .* same number"),
        (["1.png", "3.png", "4.png"], "missing from .* is frame 2"),
    ],
)
def test_the_odd_file_is_named(tmp_path, names, message):
    with pytest.raises(InputError, match=f"{message}.*--count-frames"):
        names_for(tmp_path, names, [1, 2])


@pytest.mark.parametrize(
    ("names", "message"),
    [(["1700000000.png", "1700000040.png"], "counted in order"), (["0.png", "1.png"], "--first-frame 0")],
)
def test_what_is_assumed_is_said(tmp_path, names, message):
    with pytest.warns(ReIDWarning, match=message):
        assert names_for(tmp_path, names, [1, 2]) == names


def test_boxes_far_past_the_frame_warn(tmp_path):
    media.image_file(tmp_path / "1.png", tiny.frame())
    with pytest.warns(ReIDWarning, match="run far past the 150 x 100 frames.*--box-format xyxy"):
        open_footage(tmp_path, on_frames([1], box=(100, 50, 130, 95)))


def write_video(path, codec, count=100):
    """Each frame's brightness is twice its position."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (160, 96))
    grain = np.random.default_rng(0).integers(0, 20, (count, 96, 160, 3), np.uint8)
    for position in range(count):
        writer.write(grain[position] + np.uint8(2 * position))
    writer.release()
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mp4v"), ("a.mkv", "MJPG"), ("a.avi", "MJPG"), ("a.avi", "mp4v")])
def test_no_box_meets_a_later_frame_of_a_damaged_video(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec)
    whole = open_footage(path, on_frames([1])).frame(80)
    content = bytearray(path.read_bytes())
    start, length = len(content) * 4 // 10, len(content) // 12
    content[start : start + length] = bytes(length)
    path.write_bytes(content)
    try:
        frame = open_footage(path, on_frames([81])).frame(80)
    except InputError as error:
        assert "lost frames" in str(error) or "past the end" in str(error)
    else:
        assert abs(frame.mean() - whole.mean()) < 1


def ramp(count=40):
    """Each frame's brightness tells its position. The colours tell their order."""
    return [np.full((96, 160, 3), (40 + 4 * position, 90, 200), np.uint8) for position in range(count)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("interlaced.mp4", "libx264", {"flags": "+ildct+ilme"}),
        ("interlaced.ts", "mpeg2video", {"flags": "+ildct+ilme"}),
        ("reordered.avi", "libx264", {"bf": "3"}),
        ("a.webm", "libvpx-vp9", {}),
        ("a\udcff: %d.mov", "mpeg4", {}),
    ],
)
def test_pixels_and_times(tmp_path, name, codec, options):
    path = media.encoded(tmp_path / f"a{name[name.rindex('.') :]}", ramp(), codec, **options).rename(tmp_path / name)
    video = open_footage(path, on_frames([40]))
    first = video.frame(0).mean(axis=(0, 1))
    assert first == pytest.approx([40, 90, 200], abs=5)
    for position in (1, 17, 39):
        assert video.frame(position)[..., 0].mean() - first[0] == pytest.approx(4 * position, abs=2)
        assert video.time(position) == pytest.approx(position / 25)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.flv", "a.avi", "a.mp4"])
def test_a_gap_in_the_times_is_no_damage(tmp_path, name):
    times = 40 * np.r_[:20, 50:70]
    video = open_footage(media.encoded(tmp_path / name, ramp(), milliseconds=times, bf="0"), on_frames([40]))
    assert video.frame(30)[..., 0].mean() == pytest.approx(160, abs=3.5)
    assert video.time(30) == pytest.approx(2.4)


def test_transport_streams_that_were_joined(tmp_path):
    parts = [
        media.encoded(tmp_path / f"{start}.ts", ramp(), milliseconds=start + 40 * np.arange(40)) for start in (0, 9000)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in (*parts, parts[0])))
    video = open_footage(tmp_path / "a.ts", on_frames([120]))
    assert [video.time(position) for position in (39, 40, 80)] == pytest.approx([1.56, 9, 10.6], abs=0.1)


def test_a_trimmed_video_is_numbered_as_opencv_reads_it(tmp_path):
    """A cut between key frames keeps the frames before it, with negative times."""
    whole = media.encoded(tmp_path / "whole.mp4", ramp())
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.mp4"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in (packet for packet in source.demux() if packet.size):
            shift = round(0.4 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            target.mux(packet)
    video, capture = open_footage(tmp_path / "cut.mp4", on_frames([30])), cv2.VideoCapture(str(tmp_path / "cut.mp4"))
    for position in range(30):
        assert video.frame(position).mean() == pytest.approx(capture.read()[1].mean(), abs=0.6)
    with pytest.raises(InputError, match="they need 31 frames, and it has 30"):
        open_footage(tmp_path / "cut.mp4", on_frames([31]))


def test_a_mirrored_video_is_as_opencv_gives_it_and_that_is_said(tmp_path):
    path = write_video(tmp_path / "a.mp4", "mp4v", 3)
    plain, content = open_footage(path, on_frames([1])).frame(0), path.read_bytes()
    matrix = content.index(b"tkhd") + 44
    path.write_bytes(content[:matrix] + struct.pack(">i", -1 << 16) + content[matrix + 4 :])
    with pytest.warns(ReIDWarning, match="flagged as mirrored.*180 degrees and not mirrored"):
        assert np.array_equal(open_footage(path, on_frames([1])).frame(0), plain[::-1, ::-1])


@pytest.mark.parametrize(
    ("name", "message"), [("rtsp://me:secret@camera/1", "stream.*Linker"), ("a.txt", "as a video")]
)
def test_what_is_no_recording_is_named(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("Some notes.\n" * 100)
    with pytest.raises(InputError, match=message) as caught:
        open_footage(Path(name), on_frames([1]))
    assert "secret" not in str(caught.value)


def test_a_turned_video_is_upright_and_that_is_said(tmp_path):
    path = write_video(tmp_path / "a.mp4", "mp4v", 3)
    plain = open_footage(path, on_frames([1])).frame(0)
    media.flag_as_turned(path)
    with pytest.warns(ReIDWarning, match="turned by 90 degrees"):
        assert np.array_equal(open_footage(path, on_frames([1])).frame(0), np.rot90(plain, -1))


def test_a_frame_with_an_exif_rotation_is_said(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(tiny.frame()).save(tmp_path / "1.jpg", exif=exif)
    with pytest.warns(ReIDWarning, match="1.jpg .* EXIF rotation"):
        assert open_footage(tmp_path, on_frames([1])).frame(0).shape == (150, 100, 3)


def test_an_iterator_may_reuse_its_buffer(model):
    def reusing(items):
        buffer = np.empty_like(items[0])
        for item in items:
            buffer[:] = item
            yield buffer

    frames, boxes = [tiny.frame(seed) for seed in range(4)], np.arange(4)[:, None, None] + [[0, 0, 40, 80]]
    assert np.array_equal(model.embed(reusing(frames)), model.embed(frames))
    assert np.array_equal(model.embed_frames(reusing(frames), reusing(boxes)), model.embed_frames(frames, boxes))


def test_a_title_that_is_no_utf_8(tmp_path):
    path = media.with_latin_1_title(tmp_path / "a.mp4", [np.full((32, 48, 3), 90, np.uint8)] * 3)
    assert np.allclose(Video(path).frame(2), 90, atol=5)
