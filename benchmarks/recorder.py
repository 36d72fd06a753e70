"""`reidrt people` on a recorder's footage, from start to report, with nothing cached of it.

python -m benchmarks.recorder minutes FOLDER [PYTHON...]   beside bare decoding, and the reidrt of other Pythons
python -m benchmarks.recorder hour FOLDER                  time and memory of an hour that is a tenth busy
python -m benchmarks.recorder peers FOLDER DATA PYTHON     time and IDF1 beside the peers in that Python
python -m benchmarks.recorder week OUT                     linking and reporting a made-up week of four cameras

FOLDER holds busy.mp4 and quiet.mp4: a minute each of 1080p H.264 at 25 frames per second. The first is PETS09's first
minute, stretched. The second is its empty scene, with one passer.
"""

import datetime
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import numpy as np

import reidrt
from benchmarks.linking import clip_files
from reidrt.footage import Camera, Cameras, Clock, Segment
from reidrt.identity import Cut, LinkOptions
from reidrt.video.linking import Questions, link_timelines
from reidrt.video.observations import BOX, MOVEMENT_GRID, TRACKLET, Observations
from reidrt.video.photos import Photos
from reidrt.video.pictures import as_jpeg, take_pictures
from reidrt.video.reading import Read
from reidrt.video.report import write_report
from reidrt.video.scene import View
from reidrt.video.timeline import join_segments
from tests.support.scores import idf1

DECODE = """import av, os, sys
from concurrent.futures import ThreadPoolExecutor
def decode(path):
    with av.open(path) as file:
        file.streams.video[0].codec_context.thread_type = "AUTO" if len(sys.argv) == 2 else "NONE"
        for _ in file.decode(video=0): pass
list(ThreadPoolExecutor(os.cpu_count()).map(decode, sys.argv[1:]))"""


def copies(sources, folder):
    """Write the minutes one after the other, each with bytes of its own, so that no cache can take it for another."""
    for minute, source in enumerate(sources):
        path = Path(folder, f"20260301_09{minute:02}00.mp4")
        with av.open(str(source)) as old, av.open(str(path), "w") as new:
            new.metadata["title"] = str(path)
            stream = new.add_stream_from_template(old.streams.video[0])
            for packet in filter(lambda packet: packet.size, old.demux(video=0)):
                packet.stream = stream
                new.mux(packet)
        yield path


def run(python, sources):
    """Return the seconds, the peak in MB and the result. Without a Python, it only decodes."""
    with tempfile.TemporaryDirectory() as folder:
        paths = list(copies(sources, folder))
        command = ["-m", "reidrt", "people", *paths, "-o", "out", "--json"] if python else ["-c", DECODE, *paths]
        start = time.perf_counter()
        process = subprocess.Popen(
            [python or sys.executable, *command], cwd=folder, stdout=-1, stderr=subprocess.DEVNULL
        )
        output = process.stdout.read()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1e3
        return time.perf_counter() - start, peak, json.loads(output or "{}")


def minutes(folder, *others):
    for name, count in (("busy", 1), ("quiet", 10)):
        sources = [Path(folder, f"{name}.mp4")] * count
        rounds = [[run(python, sources) for python in (None, sys.executable, *others)] for _ in range(3)]
        for index, who in enumerate(("bare decoding", "this reidrt", *others)):
            persons = rounds[0][index][2].get("persons", [])
            visits = sum(len(person["visits"]) for person in persons)
            print(
                f"{count} {name}, {who}: {median(own[index][0] for own in rounds):.1f} s, "
                f"{median(own[index][0] / own[0][0] for own in rounds):.2f} times decoding, "
                f"{rounds[0][index][1]:.0f} MB, {len(persons)} people in {visits} visits",
                flush=True,
            )


def hour(folder):
    for sources in (["busy"], (["quiet"] * 9 + ["busy"]) * 6):
        seconds, peak, result = run(sys.executable, [Path(folder, f"{name}.mp4") for name in sources])
        print(f"{len(sources)} minutes: {seconds:.0f} s, {peak:.0f} MB, {result['people']} people")


def peers(folder, data, python):
    """The peers get every third frame, which is about as many as reidrt looks at. All are scored on those."""
    here = Path(__file__).resolve().parent
    labels = clip_files(data, "pets09")[1] * [1, 1, *(1920 / 768, 1080 / 576) * 2]
    frames = np.arange(3, 1501, 3)
    truth = np.vstack(
        [labels[labels[:, 0] == (n - 1) * 10 // 25 + 1] * [0, 1, 1, 1, 1, 1] + [n, 0, 0, 0, 0, 0] for n in frames]
    )
    with tempfile.TemporaryDirectory() as scratch:
        weights = shutil.copy(Path(data, "checkpoints/osnet_x0_25_msmt17.pt"), scratch)
        export = [python, here / "contender.py", "export", "--weights", weights, "--include", "onnx", "--dynamic"]
        subprocess.run([*export, "--device", "cpu"], cwd=scratch, check=True, capture_output=True)
        for name, who in itertools.product(("busy", "quiet"), ("reidrt", "ultralytics", "boxmot")):
            (video,) = copies([Path(folder, f"{name}.mp4")], tempfile.mkdtemp(dir=scratch))
            ours = [sys.executable, "-m", "reidrt", "people", video, "-o", video.parent / "out"]
            theirs = [python, here / "peer_tracking.py", who, video, data, video.with_suffix(".txt"), "3"]
            start = time.perf_counter()
            subprocess.run(ours if who == "reidrt" else theirs, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            rows = np.loadtxt(next(video.parent.rglob("*.txt")), delimiter=",", ndmin=2)
            score = f", IDF1 {idf1(rows[np.isin(rows[:, 0], frames)], truth):.1f}" if name == "busy" else ""
            print(f"{name}, {who}: {seconds:.1f} s, {len(set(rows[:, 1]))} ids{score}", flush=True)


def made_up_hour(random, looks):
    """Each look is a visitor who crosses the frame in 15 s."""
    starts = random.integers(0, 3580, len(looks))
    boxes = np.zeros((len(looks), 150), BOX)
    boxes["position"] = 25 * starts[:, None] + np.arange(150) * 5 // 2
    boxes["tracklet"] = np.arange(boxes.size).reshape(boxes.shape) // 10
    corner = np.stack(np.broadcast_arrays(np.linspace(0, 0.9, 150), random.uniform(0, 0.7, (len(looks), 1))), axis=2)
    boxes["corners"] = np.concatenate([corner, np.add(corner, (0.06, 0.3))], axis=2)
    boxes["score"] = boxes["activity"] = 0.8
    tracklets = np.array(
        [(n // 15, Cut.LENGTH.value if n % 15 else Cut.TRACK.value, 1, False) for n in range(15 * len(looks))], TRACKLET
    )
    sums = looks.repeat(15, axis=0) + random.normal(0, 0.03, (len(tracklets), looks.shape[1])).astype(np.float32)
    nothing = np.zeros((0, 2), int)
    facts = np.zeros((2, MOVEMENT_GRID, MOVEMENT_GRID)), np.array([1080, 1920]), np.ones(2, int), np.array(0), nothing
    changes = np.unique(boxes["position"])
    return Observations(np.arange(90001) / 25, nothing[:, 0], changes, nothing, boxes.ravel(), tracklets, sums, *facts)


def week(out):
    """500 visitors a day pass four cameras, which record from 8 to 20."""
    random = np.random.default_rng(0)
    model = reidrt.ReIDModel("omz_0288")
    hours = [24 * day + own for day in range(7) for own in range(12)]
    looks = np.array_split((random.normal(size=(3500, 256)) + 1).astype(np.float32) / 22.6, len(hours))
    segments = tuple(Segment(Path("none"), "none", 3600.0 * own) for own in hours)
    footage = Cameras([Camera(name, segments) for name in "abcd"], Clock(datetime.datetime(2026, 3, 2, 8)), [])
    scene = {"a": View({"door": [[0.5, 1], [0.5, 0]]}, {"left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]})}
    start = time.perf_counter()
    timelines = [
        join_segments(camera, [Read(made_up_hour(random, own)) for own in looks]) for camera in footage.cameras
    ]
    nobody = Photos({}, {})
    result = link_timelines(model, timelines, footage, Questions(LinkOptions(), 0.4, scene, nobody, nobody, []), [])
    print(f"{len(result.people)} people of 3500 in {time.perf_counter() - start:.0f} s. {result.problems}")
    pictures = take_pictures(result, lambda *_: None)
    picture = as_jpeg(random.integers(0, 256, (24, 10, 3), np.uint8))
    write_report(result, pictures._replace(portraits={person.id: [picture] for person in result.people}), Path(out))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    megabytes = Path(out).stat().st_size / 1e6
    print(f"With the report, {time.perf_counter() - start:.0f} s and {peak:.0f} MB. It has {megabytes:.0f} MB.")


if __name__ == "__main__":
    commands = {"minutes": minutes, "hour": hour, "peers": peers, "week": week}
    commands[sys.argv[1]](*sys.argv[2:]) if sys.argv[2:] and sys.argv[1] in commands else sys.exit(__doc__)
