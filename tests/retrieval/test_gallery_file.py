import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import reidrt
from reidrt import Gallery, InputError, ModelError, ReIDModel
from tests.support import tiny
from tests.support.processes import python

LABELS = ["ann", 7, "7", "", "人\0\n[b]", "\udcff", 2**70]


@pytest.fixture
def saved(model, tmp_path):
    gallery = Gallery(model, max_size=50, max_age=100)
    gallery.add(LABELS, model(tiny.crops(7)), camera=["door", 2, *[None] * 5], time=range(7))
    gallery.save(tmp_path / "people")
    return tmp_path / "people"


def assert_whole(gallery, model):
    found = gallery.search(model(tiny.crops(7)), k=1)
    assert (found.labels[:, 0].tolist(), found.times[:, 0].tolist()) == (LABELS, list(range(7)))
    assert found.cameras[:3, 0].tolist() == ["door", 2, None] and found.distances.max() < 1e-5
    assert gallery.identify(model(tiny.crops(1, 9)), threshold=0.01, time=103.5) == [2**70 + 1]
    assert len(gallery) == 4


def test_everything_comes_back(saved, model):
    assert [path.name for path in saved.parent.iterdir()] == ["people"]
    assert_whole(Gallery.load(saved, model), model)
    with np.load(saved, allow_pickle=False) as plain:
        assert plain["embeddings"].shape == (7, tiny.DIM) and json.loads(plain["header"].item())["version"] == 1


def test_a_file_of_version_1_opens(model):
    assert_whole(Gallery.load(Path(__file__).parents[1] / "fixtures/gallery-v1.npz", model), model)


def test_an_empty_gallery_saves(model, tmp_path):
    Gallery(model).save(tmp_path / "g")
    assert len(Gallery.load(tmp_path / "g", model)) == 0


def test_other_weights_and_widths_are_refused(saved, tmp_path):
    other = ReIDModel(tiny.onnx_file(tmp_path / "b.onnx", tail=[("Neg",)]))
    with pytest.raises(ModelError, match="made with tiny.onnx, and .*b.onnx has other weights"):
        Gallery.load(saved, other)
    assert len(Gallery.load(saved, other, check=False)) == 7
    wider = tiny.onnx_file(tmp_path / "c.onnx", tail=[("Concat", "x", "x", {"axis": 1})], output_shape=["n", 128])
    with pytest.raises(ModelError, match="holds 64-d rows"):
        Gallery.load(saved, ReIDModel(wider), check=False)


@pytest.mark.slow
def test_the_fingerprint_of_trained_weights(data, reference, tmp_path):
    weights = data / "checkpoints/osnet_x0_25_msmt17.pt"
    Gallery(ReIDModel(weights)).save(tmp_path / "g")
    crops = [reference["frame"][y : y + 150, x : x + 60] for y in range(0, 900, 150) for x in range(0, 1800, 200)]
    poor = reidrt.export(weights, tmp_path / "a.onnx", precision="int8", calibration=crops, check=False).path
    half = reidrt.export(weights, tmp_path / "a.tflite", precision="fp16", check=False).path
    for same in (ReIDModel(weights, backend="openvino"), ReIDModel(poor), ReIDModel(half)):
        assert len(Gallery.load(tmp_path / "g", same)) == 0
    for other in (ReIDModel(data / "checkpoints/osnet_x0_25_market1501.pt"), ReIDModel(weights, preprocess="unit")):
        with pytest.raises(ModelError, match="other weights or preprocessing"):
            Gallery.load(tmp_path / "g", other)


def test_damage_is_an_error_or_harmless(saved, model):
    content, random = saved.read_bytes(), np.random.default_rng(0)
    for turn in range(300):
        spoiled, place = bytearray(content), int(random.integers(len(content)))
        spoiled[place] ^= 1 << turn % 8
        saved.write_bytes(spoiled[:place] if turn % 5 == 0 else spoiled)
        try:
            gallery = Gallery.load(saved, model)
        except InputError as error:
            assert "people is damaged" in str(error)
        else:
            assert_whole(gallery, model)


def test_a_newer_version_says_so(saved, model, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(InputError, match="version 2, not 1. Update reidrt"):
        Gallery.load(tmp_path / "new", model)


def test_a_save_killed_at_any_point_leaves_a_whole_gallery(saved, model, tiny_onnx):
    code = """if True:
        import os, sys, numpy, reidrt
        with reidrt.ReIDModel(sys.argv[1]) as model:
            gallery = reidrt.Gallery.load(sys.argv[2], model)
        old = open(sys.argv[2], "rb").read()
        gallery.add("new", numpy.ones(64))
        for calls in range(0, 10**6, 7):
            if not os.fork():
                left = iter(range(calls))
                sys.setprofile(lambda _, event, __: event == "c_return" and next(left, None) is None and os._exit(9))
                gallery.save(sys.argv[2])
                os._exit(0)
            os.wait()
            if open(sys.argv[2], "rb").read() != old:
                sys.exit(print(calls))"""
    done = python("-c", code, tiny_onnx, saved)
    assert done.returncode == 0 and int(done.stdout) > 200
    assert Gallery.load(saved, model).labels == [*LABELS, "new"]


def test_a_failed_save_is_named_and_a_private_file_stays_private(saved, model):
    gallery = Gallery.load(saved, model)
    with pytest.raises(InputError, match="Cannot write .*absent"):
        gallery.save(saved.parent / "absent" / "g")
    saved.chmod(0o600)
    gallery.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600
