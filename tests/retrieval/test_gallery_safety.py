"""A gallery under interrupts, signals, odd clocks and other writers."""

import copy
import enum
import itertools
import pickle
import sys

import numpy as np
import pytest

import reidrt
from reidrt import Gallery, InputError
from tests.support import tiny

ROWS = np.random.default_rng(0).normal(size=(700, tiny.DIM))
CHANGES = {
    "add": lambda gallery: gallery.add(["x", 900, "y"], ROWS[600:603], time=5),
    "identify": lambda gallery: gallery.identify(ROWS[[0, 7, 650]] + 0.4, threshold=0.2, time=5, views=2),
    "remove": lambda gallery: gallery.remove(range(20, 400)),
    "expire": lambda gallery: gallery.expire(0.5),
}


def state(gallery):
    return gallery.next_label, [(row.tobytes(), *tags) for row, *tags in gallery.entries()]


def at_line(number, action, call):
    """Run a call, with an action before its n-th line in the gallery's package. Returns whether that line came."""
    lines = itertools.count()

    def trace(frame, event, _):
        if "retrieval/gallery" not in frame.f_code.co_filename or frame.f_code.co_name.startswith("<"):
            return None
        if event == "line" and next(lines) == number:
            action()
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return next(lines) > number


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def full(model):
    gallery = Gallery(model, max_size=400, max_age=100)
    gallery.add(range(400), ROWS[:400], time=np.arange(400) / 400)
    return gallery


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_an_interrupt_at_any_line_leaves_the_state_before_or_after(full, name):
    finished = copy.deepcopy(full)
    CHANGES[name](finished)
    outcomes = state(full), state(finished)
    assert outcomes[0] != outcomes[1]
    for number in itertools.count():
        gallery = copy.deepcopy(full)
        if not at_line(number, interrupt, lambda gallery=gallery: CHANGES[name](gallery)):
            break
        found = state(gallery)
        gallery.remove("nobody")  # The next change must not take up what the broken one left.
        assert state(gallery) == found and found in outcomes
    assert number > 20


def test_a_signal_handler_can_save_in_mid_change(full, tmp_path):
    finished = copy.deepcopy(full)
    CHANGES["identify"](finished)
    for number in range(0, 200, 7):
        gallery = copy.deepcopy(full)
        at_line(number, lambda g=gallery: g.save(tmp_path / "g"), lambda g=gallery: CHANGES["identify"](g))
        assert state(Gallery.load(tmp_path / "g")) in (state(full), state(finished))
        assert state(gallery) == state(finished)


def test_a_second_writer_is_refused(full, model, tmp_path):
    full.save(tmp_path / "g")
    first, second = (Gallery.load(tmp_path / "g", model) for _ in range(2))
    for label in ("ann", "bob"):
        first.add(label, ROWS[500])
        first.save(tmp_path / "g")
    with pytest.raises(InputError, match="Another writer"):
        second.save(tmp_path / "g")
    assert "bob" in Gallery.load(tmp_path / "g").labels


def test_odd_clocks(model):
    gallery = Gallery(model, max_age=10)
    gallery.add("by the wall clock", ROWS[0])
    gallery.add("later", ROWS[1], time=0)
    gallery.identify([], threshold=0.3, time=100)
    assert len(gallery) == 0
    with pytest.warns(reidrt.ReIDWarning, match="Let `time` run on"):
        gallery.identify(ROWS[0], threshold=0.3, time=0)


def test_exclusion_filters_and_pickling(model):
    names = enum.Enum("Names", {"ANN": "ann"}, type=str)
    gallery = Gallery(model)
    gallery.add(
        [names.ANN, "bob", 1], ROWS[[0, 0, 0]] + [[0], [0.1], [0.2]], camera=["door", "till", 3], time=[1, 2, 3]
    )
    gallery = pickle.loads(pickle.dumps(gallery))
    assert gallery.search(ROWS[0], k=2, camera=["till", 3]).labels.tolist() == [["bob", 1]]
    assert gallery.search(ROWS[0], k=2, since=2, until=2).labels.tolist() == [["bob", None]]
    assert gallery.identify(ROWS[[0, 5]], threshold=0.2, exclude=["ann", None, 2]) == ["bob", 3]
