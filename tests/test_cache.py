import itertools
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import reidrt
from reidrt.files import write_atomically
from tests.support import graphs, tiny
from tests.support.command import reidrt_command
from tests.support.processes import ROOT, python
from tests.support.torch_files import checkpoint_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")


def rows(path):
    with reidrt.ReIDModel(path, input_size=(64, 32)) as model:
        return model.embed(tiny.crops(2), normalize=False)


def test_keyed_by_content_not_by_name(tmp_path, cache, caplog):
    caplog.set_level(logging.INFO, "reidrt")
    path = checkpoint_file(tmp_path / "a.pt")
    first = rows(path)
    assert np.array_equal(rows(shutil.copy(path, tmp_path / "best.PTH.tar-60")), first)
    assert caplog.text.count("Converting") == 1
    assert not np.allclose(rows(checkpoint_file(path, seed=1)), first)
    assert caplog.text.count("Converting") == 2


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.onnx", "*.json"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b.replace(b"32", b"16"), lambda b: b"[]"])
def test_a_damaged_entry_is_made_again(tmp_path, cache, pattern, damage):
    path = checkpoint_file(tmp_path / "a.pt")
    first = rows(path)
    for entry in cache.glob(pattern):
        entry.write_bytes(damage(entry.read_bytes()))
    assert np.array_equal(rows(path), first)


def test_works_without_a_cache(tmp_path, cache):
    cache.write_text("a file, so that not even root can write below it")
    with pytest.warns(reidrt.ReIDWarning, match="Cannot write to the cache.*REIDRT_CACHE_DIR"):
        assert rows(checkpoint_file(tmp_path / "a.pt")).shape == (2, 512)


@pytest.mark.slow
def test_several_processes_convert_once(tmp_path, cache):
    code = """if True:
        import logging, sys, numpy as np, reidrt
        logging.basicConfig(level=logging.INFO)
        print(reidrt.ReIDModel(sys.argv[1])(np.zeros((9, 9, 3), np.uint8)).round(4).tolist())"""
    path = checkpoint_file(tmp_path / "a.pt")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: python("-c", code, path), range(4)))
    assert [run.returncode for run in runs] == [0] * 4
    assert len({run.stdout for run in runs}) == 1
    assert sum(run.stderr.count("Converting") for run in runs) == 1
    assert not list(cache.glob(".*"))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(TypeError):
        write_atomically(path, "not bytes")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tflite"])
@pytest.mark.parametrize("kind", ["onnx", "side file", "checkpoint"])
@pytest.mark.slow
def test_a_file_that_is_swapped_while_it_loads_leaves_nothing_under_its_hash(tmp_path, monkeypatch, kind, backend):
    """B stands in A's place from the n-th look at the cache until the load ends."""

    def write(folder, seed):
        folder.mkdir()
        if kind == "checkpoint":
            return checkpoint_file(folder / "a.pt", "mobilenetv2_x1_0", seed)
        path = graphs.network(
            folder / "a.onnx", f"h = Conv(f, w{seed}_8x8x3x3) g = GlobalAveragePool(h) y = Flatten(g)", batch="n"
        )
        if kind == "side file":
            onnx.save(onnx.load(path), path, save_as_external_data=True, location="a.data")
        return path

    def embed(path):
        with reidrt.ReIDModel(path, backend=backend, input_size=(32, 16)) as model:
            return model(tiny.crops(2), normalize=False)

    a, b = write(tmp_path / "a", 0), write(tmp_path / "b", 1)
    expected, real, live = embed(a), reidrt.cache._record_path, tmp_path / "live"
    for moment in range(1 if kind == "checkpoint" else 4):
        looks = itertools.count()

        def swapping(key, looks=looks, moment=moment):
            if next(looks) == moment:
                shutil.copytree(b.parent, live, dirs_exist_ok=True)
            return real(key)

        monkeypatch.setenv("REIDRT_CACHE_DIR", str(tmp_path / f"cache{moment}"))
        shutil.copytree(a.parent, live, dirs_exist_ok=True)
        with monkeypatch.context() as patch:
            patch.setattr(reidrt.cache, "_record_path", swapping)
            try:
                embed(live / a.name)
            except reidrt.ModelError as error:
                assert "changed while it was being read" in str(error)
        shutil.copytree(a.parent, live, dirs_exist_ok=True)
        assert np.array_equal(embed(live / a.name), expected)


@pytest.mark.slow
def test_a_change_to_any_converter_leaves_no_entry_in_use(tmp_path, cache):
    package = shutil.copytree(ROOT / "reidrt", tmp_path / "copy/reidrt")
    path = checkpoint_file(tmp_path / "a.pt", "mobilenetv2_x1_0")
    code = "import sys, reidrt; print(reidrt.ReIDModel(sys.argv[1], input_size=(32, 16)).info.architecture)"

    def load():
        return python("-c", code, path, cwd=tmp_path, PYTHONPATH=package.parent).stdout.strip()

    assert load() == "mobilenetv2_x1_0"
    converter = package / "checkpoints/conversion.py"
    converter.write_text(converter.read_text().replace("built.architecture,", "'changed',"))
    assert load() == "changed"


def test_the_entries_that_were_used_longest_ago_leave_first(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("REIDRT_CACHE_MAX_MB", "1")
    cache.mkdir()
    foreign = [cache / "notes.txt", cache / ("0" * 32 + ".onnx")]
    for path in foreign:
        path.write_bytes(bytes(2_000_000))
    for name in "abc":
        reidrt.cache.store((name,), bytes(200_000))
    for path in cache.rglob("*"):
        os.utime(path, (1000, 1000))
    assert reidrt.cache.stored(("a",)) and reidrt.cache.stored(("c",))
    reidrt.cache.store(("d",), bytes(200_000))
    reidrt.cache.trim()
    assert [bool(reidrt.cache.stored((name,))) for name in "abcd"] == [True, False, True, True]
    assert reidrt.cache.usage().size_bytes <= 10**6
    reidrt.cache.clear()
    assert sorted(cache.rglob("*.*")) == sorted(foreign)


@pytest.mark.slow
def test_doctor_shows_and_clears_it(tiny_onnx, cache, capsys):
    reidrt.ReIDModel(tiny_onnx).close()
    found = reidrt_command(capsys, "doctor", "--json").json()
    assert found["cache"]["folder"] == str(cache) and found["cache"]["size_bytes"] > 0
    assert found["backends"]["onnxruntime"].items() >= {"usable": True, "reason": None}.items()
    assert "in 0 entries" in reidrt_command(capsys, "doctor", "--clear-cache").out
    assert not list(cache.iterdir())
