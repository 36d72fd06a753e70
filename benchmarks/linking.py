"""`link` and `Linker` on real clips, scored by TrackEval. docs/linking.md has the method and the results.

pip install scipy && pip install --no-deps trackeval
python benchmarks/linking.py clips DATA MODEL...    IDF1 of each tracker's results: alone, linked, and linked live
python benchmarks/linking.py held-out DATA MODEL    settings chosen on three clips, and scored on the fourth
python benchmarks/linking.py cameras MARKET MODEL   pairwise F1 across cameras, on Market-1501
python benchmarks/linking.py hour                   time and memory on made-up footage
"""

import itertools
import resource
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

import reidrt
from reidrt.checks import Fingerprint
from reidrt.datasets import as_detections, read_dataset
from reidrt.images import overlaps
from reidrt.retrieval import embed_footage
from reidrt.tracking.cameras import Camera, join_cameras
from reidrt.tracking.joining import Looks, figures_distance, join_pieces
from reidrt.tracking.linking import Source, link_sources, open_source
from reidrt.tracking.pieces import cut_tracks, relations_of, rows_to_embed
from reidrt.tracking.settings import DEFAULTS

CLIPS = {"pets09": ("pets09/vtest.avi", "people.txt")}
CLIPS |= {name: (f"clips/{name}/video.mp4", "gt.txt") for name in ("kitti-17", "tud-campus", "mot17-11")}
TRACKERS = ("strongsort", "bytetrack")
GRID = {
    "threshold": (0.75, 0.85, 0.95),
    "same_track_bonus": (0.05, 0.1, 0.2),
    "motion_bonus": (0.1, 0.2, 0.3),
    "gap_cost": (0.1, 0.2),
    "doubt": (0.5, 1),
}


class Run:
    """One tracker's results on one clip, with its labels."""

    def __init__(self, data, clip, tracker):
        self.video = Path(data, CLIPS[clip][0])
        self.path = self.video.with_name(f"{tracker}.txt")
        self.footage, self.tracks = open_source((self.video, self.path), None)
        truth = np.loadtxt(self.video.with_name(CLIPS[clip][1]), delimiter=",")
        truth = as_detections(truth[truth[:, 6] != 0], as_tracks=True)
        numbers = range(1, max(truth.frames.max(), self.tracks.frames.max()) + 1)
        self.rows = [np.flatnonzero(self.tracks.frames == number) for number in numbers]
        labelled = [np.flatnonzero(truth.frames == number) for number in numbers]
        scores = [overlaps(truth.boxes[a], self.tracks.boxes[b]) for a, b in zip(labelled, self.rows, strict=True)]
        self.sequence = {"similarity_scores": scores, **self.side("gt", truth.ids, labelled)}

    @staticmethod
    def side(name, ids, rows):
        names, ids = np.unique(ids, return_inverse=True)
        return {
            f"{name}_ids": [ids[some] for some in rows],
            f"num_{name}_ids": len(names),
            f"num_{name}_dets": len(ids),
        }

    def idf1(self, ids):
        from trackeval.metrics import Identity

        sequence = self.sequence | self.side("tracker", ids, self.rows)
        return 100 * Identity({"PRINT_CONFIG": False}).eval_sequence(sequence)["IDF1"]

    def live(self, model):
        linker, capture, ids = reidrt.Linker(model), cv2.VideoCapture(str(self.video)), np.zeros_like(self.tracks.ids)
        for rows in self.rows:
            ids[rows] = linker.update(capture.read()[1], self.tracks.boxes[rows], self.tracks.ids[rows])
        return ids, linker.embedded / linker.boxes


def clips(data, *models):
    runs = {(clip, tracker): Run(data, clip, tracker) for clip in CLIPS for tracker in TRACKERS}
    for number, path in enumerate(models):
        model, table = reidrt.ReIDModel(path), []
        print(f"{path}\n| | alone | link | share embedded | people, 1 s or more | Linker | share embedded |")
        for name, run in runs.items():
            result = reidrt.link(model, run.video, run.path)
            ids, share = (run.tracks.ids, 0) if number else run.live(model)
            lasting = sum(person.seconds >= 1 for person in result.people)
            scores = run.idf1(run.tracks.ids), run.idf1(result.ids), result.embedded / result.boxes, lasting
            table.append([*scores, np.nan if number else run.idf1(ids), share])
            print("|", *name, *(f"| {value:.2f}" for value in table[-1]), "|", flush=True)
        print("| mean", *(f"| {value:.2f}" for value in np.mean(table, axis=0)), "|")


def held_out(data, path):
    model = reidrt.ReIDModel(path)
    grid = [DEFAULTS._replace(**dict(zip(GRID, values, strict=True))) for values in itertools.product(*GRID.values())]
    scores = np.zeros((len(grid), len(CLIPS)))
    for (column, clip), tracker in itertools.product(enumerate(CLIPS), TRACKERS):
        run = Run(data, clip, tracker)
        pieces = cut_tracks(run.tracks, DEFAULTS)
        rows, owners = (
            values[np.argsort(run.tracks.frames[rows_to_embed(pieces)[0]])] for values in rows_to_embed(pieces)
        )
        boxes = [(run.tracks.frames[row] - 1, run.tracks.boxes[[row]]) for row in rows]
        by_frame = [(n, np.vstack([box for _, box in group])) for n, group in itertools.groupby(boxes, lambda b: b[0])]
        sums = np.zeros((len(pieces.first), model.embedding_dim), np.float32)
        np.add.at(sums, owners, embed_footage(model, run.footage, by_frame).rows * pieces.worth[owners, None])
        looks = Looks(sums, np.bincount(owners, minlength=len(sums)))
        for row, settings in enumerate(grid):
            labels = join_pieces(pieces, looks, relations_of(pieces, run.tracks, settings), settings, 1, None)
            ids = np.repeat(labels, pieces.lengths)[np.argsort(pieces.rows)]
            scores[row, column] += run.idf1(ids) / len(TRACKERS)
    found = [scores[np.delete(scores, n, axis=1).mean(axis=1).argmax(), n] for n in range(len(CLIPS))]
    print("Held out:", dict(zip(CLIPS, np.round(found, 1).tolist(), strict=True)), f"mean {np.mean(found):.1f}")
    print(f"All {len(grid)} settings: {scores.mean(axis=1).min():.1f} to {scores.mean(axis=1).max():.1f}")


def cameras(market, path, people=60):
    model, dataset = reidrt.ReIDModel(path), read_dataset(Path(market))
    chosen = np.unique(dataset.people[dataset.people > 0])[-people:]
    tracklets = {}
    for index in dataset.gallery[np.isin(dataset.people[dataset.gallery], chosen)]:
        tracklets.setdefault((dataset.cameras[index], dataset.people[index]), []).append(dataset.paths[index])
    keys = np.array(sorted(tracklets))
    sums = np.array([model.embed(tracklets[tuple(key)]).sum(axis=0) for key in keys])

    def f1(labels):
        ours, true = (np.triu(np.equal.outer(values, values), 1) for values in (labels, keys[:, 1]))
        return 200 * (ours & true).sum() / (ours.sum() + true.sum())

    views = [sums[keys[:, 0] == camera] for camera in np.unique(keys[:, 0])]
    views = [Camera(Looks(rows, np.ones(len(rows))), np.empty((0, 2), int)) for rows in views]
    print(
        f"{len(keys)} tracklets. link: {f1(np.concatenate(join_cameras(views, figures_distance(model), DEFAULTS))):.0f}"
    )
    for threshold in (0.15, 0.2, 0.25, 0.3, 0.35, 0.4):
        gallery = reidrt.Gallery(model)
        print(f"identify at {threshold}: {f1([gallery.identify(row, threshold=threshold)[0] for row in sums]):.0f}")


class MadeUpModel(reidrt.ReIDModel):
    """Costs next to nothing, so that the rest shows. A box's height says who is in it."""

    embedding_dim = 512

    def __init__(self):
        random = np.random.default_rng(0)
        self.looks, self.noise = random.normal(size=(2, 2003, 512)).astype(np.float32)
        fingerprint = Fingerprint("made up", False, self.looks[:6])
        self.loaded = SimpleNamespace(is_tall=True, fingerprint=lambda: fingerprint)
        self.loaded.embed_scenes = lambda scenes, *_: [self.rows(scenes[0].boxes)]

    def rows(self, boxes):
        people = np.rint((boxes[:, 3] - boxes[:, 1] - 100) * 100).astype(int)
        rows = self.looks[people] + 0.5 * self.noise[(boxes[:, 0] * 7).astype(int) % 2003]
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def embed_frames(self, frames, boxes, **_):
        return [self.rows(some) for some in boxes], [np.ones(len(some), bool) for some in boxes]


def hour():
    model, frame = MadeUpModel(), np.zeros((400, 1000, 3), np.uint8)
    footage = SimpleNamespace(frame=lambda _: frame[:1, :1], close=lambda: None, frame_rate=lambda: 30)
    for count in (200, 2000):  # Each track crosses the frame in 10 s, and each person comes twice.
        track, step = np.divmod(np.arange(count * 300), 300)
        left = np.where(track % 2, 3 * step, 900 - 3 * step)
        columns = track * 54 + step + 1, track, left, track % 5 * 20, 0 * left + 40, 100 + track % (count // 2) / 100
        tracks = as_detections(np.column_stack(columns), as_tracks=True)
        start = time.perf_counter()
        result = link_sources(model, {None: Source(footage, tracks)}, None, None)
        seconds = time.perf_counter() - start
        print(
            f"link, {count} tracks: {len(result.people)} people, {seconds:.1f} s, peak {peak_mb():.0f} MB", flush=True
        )
    linker = reidrt.Linker(model, max_people=200)
    for position, rows in tracks.by_frame():
        linker.update(frame, tracks.boxes[rows], tracks.ids[rows])
        if position % 21_600 == 0:
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
            print(f"Linker, frame {position}: {resident:.0f} MB", flush=True)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


if __name__ == "__main__":
    warnings.simplefilter("ignore", reidrt.ReIDWarning)
    commands = {"clips": clips, "held-out": held_out, "cameras": cameras, "hour": hour}
    if sys.argv[1:2] and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
