import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reidrt
from reidrt.files import write_atomically
from tests.support import tiny
from tests.support.processes import python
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
