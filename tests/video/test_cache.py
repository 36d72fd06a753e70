"""What is cached of footage, and files that change under a run."""

import os
import shutil
import stat

import numpy as np
import pytest

import reidrt
from reidrt.footage import Video, segments
from tests.support import media, story
from tests.support.detectors import visitors_video


def walk(path, frames=250):
    return media.encoded(path, [story.scene([(0, number % 170, 60)]) for number in range(frames)], crf="8")


def test_other_questions_run_no_network_on_the_footage(find, door, calls, monkeypatch):
    first = find(door)
    calls.clear()
    monkeypatch.setattr(Video, "decoded", None)
    monkeypatch.setattr(reidrt.ReIDModel, "embed_boxes", None)
    scene = {"door": {"lines": {"a": [[0.2, 0], [0.2, 1]]}}}
    again = find(door, strictness=1.1, known={"ada": [story.PEOPLE[1]]}, scene=scene, min_seconds=0.7)
    assert len(calls) == 1 and np.array_equal(again.tracks["door"], first.tracks["door"])


@pytest.mark.slow
def test_a_stopped_run_resumes(find, tmp_path, calls, cache, monkeypatch):
    path = walk(tmp_path / "a.mp4")
    real = reidrt.Detector.__call__

    def stop_halfway(*arguments, **options):
        if len(calls) >= 50:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reidrt.Detector, "__call__", stop_halfway)
        find(path)
    for file in cache.glob("private/*"):
        with file.open("ab") as records:
            records.write(b"\n1a2b AAAA")  # As a run that is killed leaves it.
    resumed = find(path)
    both_runs = len(calls)
    calls.clear()
    reidrt.cache.clear()
    assert np.array_equal(find(path).tracks["a"], resumed.tracks["a"]) and both_runs == len(calls) > 90


def test_only_new_files_are_opened_or_hashed(find, tmp_path, calls, monkeypatch):
    (tmp_path / "door").mkdir()
    visitors_video(tmp_path / "door/20260301_090000.mp4", [0])
    find(tmp_path / "door")
    visitors_video(tmp_path / "door/20260301_090100.mp4", [1])
    read = set()
    for name in ("digest", "open_container"):
        real = getattr(segments, name)
        monkeypatch.setattr(segments, name, lambda path, *rest, real=real: read.add(path.name) or real(path, *rest))
    assert len(find(tmp_path / "door").people) == 2 and read == {"20260301_090100.mp4"}


def test_another_video_under_the_same_name_is_observed_again(find, door, till, tmp_path):
    for source, people in ((door, 3), (till, 2)):
        (tmp_path / "a.mp4").write_bytes(source.read_bytes())
        os.utime(tmp_path / "a.mp4", (0, 0))
        assert len(find(tmp_path / "a.mp4").people) == people


def changing(monkeypatch, change):
    """Change a file as the detector sees its tenth frame."""
    real = reidrt.Detector.__call__
    counter = iter(range(10**6))
    monkeypatch.setattr(
        reidrt.Detector, "__call__", lambda *given, **named: (next(counter) == 9 and change(), real(*given, **named))[1]
    )


@pytest.mark.slow
def test_a_file_that_is_replaced_is_left_out_and_spoils_no_later_run(find, door, tmp_path, cache, monkeypatch):
    original = walk(tmp_path / "original.ts")
    other = media.encoded(tmp_path / "other.ts", [story.scene([(1, 9, 9), (2, 90, 90)])] * 250, crf="8")
    live = shutil.copy(original, tmp_path / "live.ts")
    changing(monkeypatch, lambda: shutil.copy(other, live))
    with pytest.raises(reidrt.InputError, match="live.ts changed while it was being read"):
        find(live)
    assert len(find(original).people) == 1


@pytest.mark.slow
def test_a_file_that_grows_is_used_and_read_again_later(find, tmp_path, cache, monkeypatch):
    content = walk(tmp_path / "whole.ts").read_bytes()
    half = len(content) // 376 * 188
    (tmp_path / "a.ts").write_bytes(content[:half])

    def grow():
        with (tmp_path / "a.ts").open("ab") as file:
            file.write(content[half:])

    changing(monkeypatch, grow)
    with pytest.warns(reidrt.ReIDWarning, match="still growing"):
        assert len(find(tmp_path / "a.ts").people) == 1
    assert find(tmp_path / "a.ts").times["a"][-1] == pytest.approx(10)
    (tmp_path / "a.ts").write_bytes(content[:half])
    assert find(tmp_path / "a.ts").times["a"][-1] < 7


def test_a_playlist_is_refused(find, tmp_path):
    walk(tmp_path / "a.ts", 25)
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n")
    with pytest.raises(reidrt.InputError, match="playlist"):
        find(tmp_path / "a.m3u8")


def test_a_full_disk_costs_only_time(find, door, cache, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(reidrt.cache, "store", fail)
    with pytest.warns(reidrt.ReIDWarning, match="Cannot write to the cache"):
        assert len(find(door).people) == 3


@pytest.mark.skipif(os.name != "posix", reason="it has other permissions")
def test_what_is_cached_of_people_is_its_owners_alone_and_can_be_cleared(find, door, cache):
    find(door)
    paths = [cache / "private", *cache.glob("private/*")]
    assert len(paths) == 3 and not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in paths)
    reidrt.cache.clear()
    assert not list(cache.glob("private/*"))
