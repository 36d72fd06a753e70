import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reidrt import Gallery, InputError, distances
from reidrt.retrieval.gallery.store import BLOCK
from tests.support import tiny


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, tiny.DIM)).astype(np.float32)


def turned(degrees, axis=0):
    """Rows in one plane, so that their distances are known."""
    made = np.zeros((len(degrees), tiny.DIM))
    made[:, 2 * axis], made[:, 2 * axis + 1] = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return made


@pytest.mark.parametrize("k", [1, 7, 300])
def test_search_is_exact_across_blocks_and_removals(model, k):
    gallery, known, queries = Gallery(model), rows(2 * BLOCK + 99), rows(600, 1)
    gallery.add(range(len(known)), known)
    for gone in (range(0, len(known), 5), range(1, 2 * BLOCK)):  # The second makes it rebuild its blocks.
        before = len(gallery)
        assert gallery.remove(gone) == before - len(gallery) > 0
        left = np.array(gallery.labels)
        found, matrix = gallery.search(queries, k=k), distances(queries, known)
        count = min(k, len(left))
        np.testing.assert_allclose(found.distances[:, :count], np.sort(matrix[:, left])[:, :count], atol=1e-6)
        labels = found.labels[:, :count].astype(int)
        np.testing.assert_allclose(np.take_along_axis(matrix, labels, 1), found.distances[:, :count], atol=1e-6)
        assert not set(labels.flat) & set(gone)


def test_tags_padding_and_invalid_rows(model):
    gallery, known = Gallery(model), rows(3)
    known[1] = np.nan
    gallery.add(["ann", None, 7], known, valid=[True, False, True], camera=["door", None, 2], time=[5, np.nan, 6.5])
    found = gallery.search(known, k=3, valid=[True, False, True])
    assert found.labels.tolist() == [["ann", 7, None], [None] * 3, [7, "ann", None]]
    assert found.cameras[0].tolist() == ["door", 2, None] and found.times[0, :2].tolist() == [5, 6.5]
    assert found.distances[0, 2] == np.inf and np.isnan(found.distances[1]).all()
    assert gallery.search([]).labels.shape == (0, 5) and gallery.identify([], threshold=0.3) == []
    assert Gallery(model).search(known[0], k=2).labels.tolist() == [[None, None]]


def test_one_label_serves_many_rows_and_they_are_copied(model):
    gallery, known = Gallery(model), rows(3)
    gallery.add("ann", known)
    known[:] = 1
    assert (len(gallery), gallery.labels) == (3, ["ann"])
    assert gallery.search(rows(3), k=1).distances.max() < 1e-6
    assert (gallery.remove("a"), gallery.remove("ann"), len(gallery)) == (0, 3, 0)


def test_identify_enrols_recognises_and_never_repeats_a_label(model):
    gallery = Gallery(model)
    gallery.add(["ann", 4], turned([0, 40]))
    # Both are nearest to ann. The nearer gets her, the other takes the next, and a third is a stranger.
    assert gallery.identify(turned([15, 1, 2, 3]), threshold=0.15, valid=[True, True, False, True]) == [
        4,
        "ann",
        None,
        5,
    ]
    assert len(gallery) == 3
    gallery.remove(5)
    assert gallery.identify(turned([0, 0], axis=1), threshold=0.15) == [6, 7]


def test_identify_looks_past_a_label_with_many_rows(model):
    gallery = Gallery(model)
    gallery.add("ann", turned(np.linspace(0, 1, 200)))
    gallery.add("bob", turned([20]))
    assert gallery.identify(turned([0, 2]), threshold=0.2) == ["ann", "bob"]


@pytest.mark.parametrize(("views", "labels", "size"), [(1, [1, 1, 1, 2, 2], 2), (3, [1, 1, 1, 1, 1], 3)])
def test_views_let_a_label_follow_a_changing_look(model, views, labels, size):
    gallery = Gallery(model)
    assert [gallery.identify(turned([angle]), threshold=0.1, views=views)[0] for angle in (0, 1, 22, 44, 66)] == labels
    assert len(gallery) == size


def test_the_size_bound_drops_whoever_was_seen_longest_ago(model):
    gallery, known = Gallery(model, max_size=3), rows(2000)
    gallery.add(["a", "b", "c"], known[:3])
    gallery.identify(known[0], threshold=0.1)
    gallery.add("d", known[3])
    assert gallery.labels == ["c", "a", "d"]
    for label, row in enumerate(known):
        gallery.add(label, row)
    assert gallery.search(known[-3:], k=1).labels.tolist() == [[1997], [1998], [1999]] and len(gallery) == 3


def test_expiry_by_the_times_given(model):
    gallery, known = Gallery(model, max_age=10), rows(4)
    gallery.add(["a", "b", "old"], known[:3], time=[0, 1, -20])
    assert gallery.identify(known[0], threshold=0.1, time=9) == ["a"]
    assert gallery.identify(known[1], threshold=0.1, time=12) == [1]
    assert gallery.labels == ["a", 1] and gallery.search(known[0]).times[0, 0] == 0
    assert (gallery.expire(before=10), gallery.labels) == (1, [1])


def test_expiry_by_the_wall_clock(model, monkeypatch):
    gallery, now = Gallery(model, max_age=60), time.time()
    gallery.add("a", rows(1))
    assert len(gallery) == 1
    monkeypatch.setattr(time, "time", lambda: now + 600)
    assert gallery.search(rows(1), k=1).labels.tolist() == [[None]]


def test_threads_agree_on_who_is_who(model, tmp_path):
    gallery, people = Gallery(model), rows(40)

    def camera(seed):
        seen = np.random.default_rng(seed).permutation(40)[:6]
        if seed % 50 == 0:
            gallery.save(tmp_path / "g")
        return zip(seen.tolist(), gallery.identify(people[seen], threshold=0.1, camera=seed % 8), strict=True)

    with ThreadPoolExecutor(8) as pool:
        pairs = {pair for frame in pool.map(camera, range(400)) for pair in frame}
    assert len(pairs) == len(gallery) == len({label for _, label in pairs}) == 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.add(["a"], rows(2)), "2 embeddings, so labels must be"),
        (lambda g: g.add({"a", "b"}, rows(2)), "labels must be"),
        (lambda g: g.add(["a", 1.5], rows(2)), "text or a whole number, got 1.5"),
        (lambda g: g.add("a", np.ones((1, 5))), "hold 5 values and the gallery's 64"),
        (lambda g: g.add("a", rows(2) * [[1], [0]]), "Row 1 .* all zero"),
        (lambda g: g.add("a", rows(2), valid=[1, 0]), "booleans"),
        (lambda g: g.add("a", rows(2), time="noon"), "time must be a finite number"),
        (lambda g: g.search(rows(1), k=0), "k must be"),
        (lambda g: g.identify(rows(1), threshold=30), "from 0 to 2"),
        (lambda g: g.identify(rows(1), threshold=np.nan), "finite"),
        (lambda g: Gallery("model.onnx"), "needs the ReIDModel"),
    ],
)
def test_bad_input_changes_nothing(model, call, message):
    gallery = Gallery(model)
    with pytest.raises(InputError, match=message):
        call(gallery)
    assert len(gallery) == 0
