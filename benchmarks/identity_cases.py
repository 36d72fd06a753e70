"""Cuts and embeds the tracklets that benchmarks/fit_identity.py fits on, and keeps them in a folder.

python -m benchmarks.identity_cases DATA MARKET FOLDER

With each of two models: the labelled clips with others' tracks, `people`'s own and the labels, also recoded, smaller,
at a low frame rate, as brief lone passers who may return, and joined by cuts; and doorways and crowds from
Market-1501. The folder holds embeddings of people, and pickles: load only your own.
"""

import itertools
import pickle
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import reidrt
from benchmarks.doorway import crowd, doorway
from benchmarks.linking import CLIPS, DOORWAYS, clip_files, corners
from reidrt.identity.options import figure_distance
from reidrt.identity.recording import open_source, read_recording
from reidrt.images import overlaps
from reidrt.tables import TableOptions
from reidrt.video.timeline import tracklets_of

SHORT_FRAMES = 1200  # Of a clip, for its variants.


class Case(NamedTuple):
    """`hits` counts, for each tracklet and each true person, the boxes that cover them. `boxes` counts all of each."""

    scene: str
    clip: str
    kind: str
    model: str
    figure_distance: float
    tracklets: list
    hits: np.ndarray
    boxes: np.ndarray
    true_boxes: int


def hits_of(rows, owners, truth, tracklets, people):
    hits = np.zeros((tracklets, people))
    for frame in np.unique(rows[:, 0]):
        here = rows[:, 0] == frame
        labels = truth[truth[:, 0] == frame]
        # Given as tracks, each label covers itself alone.
        is_own = (rows[here, None, 2:6] == labels[:, 2:6]).all(axis=2)
        found, true = np.nonzero(is_own if is_own.any() else overlaps(corners(rows[here]), corners(labels)) >= 0.5)
        np.add.at(hits, (owners[here][found], labels[true, 1].astype(int)), 1)
    return hits


def from_tracks(model, video, rows, truth, camera=None):
    source = open_source((video, rows), TableOptions(first_frame=1, check_fit=False))
    recording = read_recording(model, camera, source, None, lambda _: None)
    return counted(recording.tracklets, rows, recording.owners, truth)


def from_video(model, video, truth, camera=None):
    timeline = reidrt.find_people({str(camera): video}, model=model).cameras[0].timeline
    tracklets = tracklets_of(timeline, (1 + (camera or 0)) << 32)
    place = np.zeros(len(timeline.tracklets), int)
    place[list(tracklets)] = range(len(tracklets))
    boxes = timeline.boxes
    sizes = boxes["corners"][:, 2:] - boxes["corners"][:, :2]
    rows = np.column_stack([boxes["position"] + 1, boxes["tracklet"], boxes["corners"][:, :2], sizes])
    return counted(list(tracklets.values()), rows, place[boxes["tracklet"]], truth[np.isin(truth[:, 0], rows[:, 0])])


def counted(tracklets, rows, owners, truth):
    return tracklets, hits_of(rows, owners, truth, len(tracklets), 200), np.bincount(owners), len(truth)


def rewritten(video, target, numbers, scale=1.0):
    """Write these frames of a video, counted from 1, as a video of their own."""
    capture = cv2.VideoCapture(str(video))
    frames = [cv2.resize(capture.read()[1], None, None, scale, scale, cv2.INTER_AREA) for _ in range(int(max(numbers)))]
    rate = capture.get(cv2.CAP_PROP_FPS)
    writer = cv2.VideoWriter(str(target), cv2.VideoWriter.fourcc(*"MJPG"), rate, frames[0].shape[1::-1])
    for number in numbers:
        writer.write(frames[int(number) - 1])
    writer.release()
    return target


def in_turn(truth, length, pause, places=(0.5,)):
    """Take `length` rows of each person, one person after the other. Return them, and the frames to show.

    `places` are where in each person's track the rows are, as shares of it. There is a round of everyone for each.
    """
    rows = []
    numbers = []
    for place, person in itertools.product(places, np.unique(truth[:, 1])):
        own = truth[truth[:, 1] == person]
        own = own[np.argsort(own[:, 0])][max(int(place * len(own)) - length // 2, 0) :][:length]
        if len(own) == length and own[-1, 0] - own[0, 0] == length - 1:
            rows.append(np.column_stack([len(numbers) + 1 + np.arange(length), own[:, 1:]]))
            numbers += [*own[:, 0], *[own[-1, 0]] * pause]
    return np.vstack(rows), numbers


def clip_cases(data, clip, folder):
    """Yield each kind's name, and a function from a model to its tracklets."""
    video, truth, trackers = clip_files(data, clip)
    rate = cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FPS)
    camera = int(clip == "terrace-1")
    for name, rows in trackers.items():
        yield name, lambda model, rows=rows: from_tracks(model, video, rows, truth, camera)
    yield "own", lambda model: from_video(model, video, truth, camera)
    recoded = rewritten(video, folder / "recoded.avi", range(1, int(truth[:, 0].max()) + 1))
    yield "recoded", lambda model: from_video(model, recoded, truth, camera)
    labels, tracks = (rows[rows[:, 0] <= SHORT_FRAMES] for rows in (truth, trackers["bytetrack"]))
    yield "labels", lambda model: from_tracks(model, video, labels, labels)
    slow_labels, slow_tracks = (rows[rows[:, 0] % round(rate / 3) == 0] for rows in (labels, tracks))
    yield "slow", lambda model: from_tracks(model, video, slow_tracks, slow_labels)
    for name, rows, scale in (("small labels", labels, 0.3), ("small", tracks, 0.5), ("tiny", tracks, 0.3)):
        small = rewritten(
            video, folder / "small.avi", range(1, int(max(labels[:, 0].max(), rows[:, 0].max())) + 1), scale
        )
        given = small, *(own * [1, 1, *[scale] * 4] for own in (rows, labels))
        yield name, lambda model, given=given: from_tracks(model, *given)
    longest = truth[truth[:, 1] == np.bincount(truth[:, 1].astype(int)).argmax()]
    passing = [(f"passers {place}", truth, 0.4, [place]) for place in (0.25, 0.5, 0.75)]
    passing += [("returners", truth, 1, [0.3, 0.7]), ("one returner", longest, 1, np.linspace(0.2, 0.8, 6))]
    for name, people, seconds, places in passing:
        labelled, numbers = in_turn(people, round(seconds * rate), round(2 * rate), places)
        visits = labelled.copy()
        visits[:, 1] = np.cumsum(np.diff(labelled[:, 0], prepend=-1) > 1)
        given = rewritten(video, folder / "passers.avi", numbers), visits, labelled
        yield name, lambda model, given=given: from_tracks(model, *given)


def cuts_case(data, folder):
    """Six people at one spot, three seconds each, with one track through all."""
    room = Path(data, "clips/one-by-one")
    tracks = np.loadtxt(room / "bytetrack.txt", delimiter=",")[:, :6]
    truth, numbers = in_turn(tracks, 30, 0)
    rows = truth * [1, 0, 1, 1, 1, 1]
    rows[:, 2:6] = np.median(rows[:, 2:6], axis=0)
    truth[:, 2:6] = rows[:, 2:6]
    video = rewritten(room / "video.mp4", folder / "cuts.avi", numbers)
    yield "cuts", lambda model: from_tracks(model, video, rows, truth)
    yield "labels", lambda model: from_tracks(model, room / "video.mp4", tracks, tracks)


def market_cases(market, folder):
    video = folder / "market.avi"
    for seed, (people, at_once, camera) in enumerate(DOORWAYS):
        given = doorway(market, video, people, at_once, camera, seed)
        yield f"doorway {seed}", lambda model, given=given: from_tracks(model, video, *given)
    for seed, camera in enumerate((3, 6)):
        truth = crowd(market, video, camera=camera, seed=seed)
        yield f"crowd labels {seed}", lambda model, truth=truth: from_tracks(model, video, truth, truth)


def main(data, market, folder):
    sources = {"omz_0288": "omz_0288", "osnet": Path(data, "checkpoints/osnet_x0_25_msmt17.pt")}
    models = {name: reidrt.ReIDModel(source) for name, source in sources.items()}
    Path(folder).mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        clips = {clip: clip_cases(data, clip, Path(scratch)) for clip in CLIPS}
        clips |= {"one-by-one": cuts_case(data, Path(scratch)), "market": market_cases(market, Path(scratch))}
        for clip, kinds in clips.items():
            scene = "terrace" if clip.startswith("terrace") else clip
            for kind, make in kinds:
                for name, model in models.items():
                    if not (path := Path(folder, f"{clip}, {kind}, {name}.pickle")).exists():
                        path.write_bytes(pickle.dumps((scene, clip, kind, name, figure_distance(model), *make(model))))


def load_cases(folder):
    """Read the cases, and add terrace's two cameras together."""
    cases = [Case(*pickle.loads(path.read_bytes())) for path in sorted(Path(folder).glob("*.pickle"))]
    by_name = {(case.clip, case.kind, case.model): case for case in cases}
    for kind in ("bytetrack", "own", "recoded"):
        first, second = (by_name[f"terrace-{camera}", kind, "omz_0288"] for camera in (0, 1))
        for tracklet in second.tracklets:
            tracklet.track += 1 << 48
        joined = first.tracklets + second.tracklets, np.vstack([first.hits, second.hits])
        counts = np.append(first.boxes, second.boxes), first.true_boxes + second.true_boxes
        cases.append(Case("terrace", "both terraces", kind, "omz_0288", first.figure_distance, *joined, *counts))
    return cases


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
