"""Open Model Zoo's models by name: downloading them, and the real files on each runtime."""

import functools
import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import openvino as ov
import pytest

import reidrt
from reidrt import zoo
from reidrt.zoo import intel
from tests.support import graphs, tiny


@pytest.fixture
def published(tmp_path, monkeypatch, cache):
    """A folder with a tiny IR, which the zoo lists as omz_0288."""
    listed = zoo.ZOO["omz_0288"]
    folder = tmp_path / "server" / listed.release / listed.stem / listed.precision
    folder.mkdir(parents=True)
    graph = graphs.network(tmp_path / "a.onnx", "m = GlobalMaxPool(f)\n y = Flatten(m)")
    model = ov.Core().read_model(graph)
    model.set_rt_info(listed.stem, ["conversion_parameters", "model_name"])
    ov.save_model(model, folder / f"{listed.stem}.xml")
    xml, weights = (hashlib.sha384((folder / name).read_bytes()).hexdigest() for name in listed.checksums)
    monkeypatch.setitem(zoo.ZOO, "omz_0288", replace(listed, xml_sha384=xml, bin_sha384=weights))
    monkeypatch.delenv(intel.MIRROR, raising=False)
    return folder


class BusyAtFirst(SimpleHTTPRequestHandler):
    def do_GET(self):
        if vars(self.server).setdefault("asked", set()) >= {self.path}:
            super().do_GET()
        else:
            self.server.asked.add(self.path)
            self.send_error(503)


@pytest.fixture(params=["server", "address", "folder"])
def source(request, published, monkeypatch):
    """That folder as Intel's server, or as either kind of mirror."""
    handler = functools.partial(BusyAtFirst, directory=published.parents[4])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(intel, "_SERVER", f"http://127.0.0.1:{server.server_port}")
        if request.param != "server":
            address = zoo.ZOO["omz_0288"].folder_url.replace("//", "//admin:hunter2@") + "/"
            mirror = address if request.param == "address" else published
            monkeypatch.setenv(intel.MIRROR, str(mirror))
        yield request.param
        server.shutdown()


pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")


def test_it_is_downloaded_once_and_runs_natively(source, published, cache):
    info = reidrt.ReIDModel("omz_0288").info
    assert (info.source, info.backend, str(info.preprocess)) == ("omz_0288", "native", "openvino-zoo")
    (cache / "plain").touch()
    assert {path.stat().st_mode for path in cache.glob("zoo/*")} == {(cache / "plain").stat().st_mode}
    next(cache.glob("zoo/*.bin")).write_bytes(b"damaged")
    assert reidrt.ReIDModel("omz_0288", backend="openvino").info.backend == "openvino"
    shutil.rmtree(published)
    assert reidrt.ReIDModel("omz_0288").info == info


@pytest.mark.parametrize("fault", ["changed", "missing"])
def test_a_failed_download_says_what_to_fetch_and_is_not_kept(source, published, cache, fault):
    (weights,) = published.glob("*.bin")
    weights.write_bytes(weights.read_bytes()[::-1]) if fault == "changed" else weights.unlink()
    by_hand = r"Download http\S+0288.xml and http\S+0288.bin into one folder, and set REIDRT_ZOO_MIRROR"
    with pytest.raises(reidrt.ModelError, match=f"Cannot get omz_0288 from .*{by_hand}") as raised:
        reidrt.ReIDModel("omz_0288")
    assert ("SHA" in str(raised.value)) == (fault == "changed") and "hunter2" not in str(raised.value)
    assert [path.suffix for path in cache.glob("zoo/*")] == [".xml"]


@pytest.mark.parametrize(
    "name", ["omz_0288", *(pytest.param(name, marks=pytest.mark.slow) for name in ("omz_0287", "omz_0286"))]
)
def test_the_real_files_agree_with_openvino(zoo_mirror, reference, tmp_path, name):
    def embed(model):
        return model.embed_boxes(reference["frame"], reference["boxes"])

    expected = embed(reidrt.ReIDModel(name, backend="openvino"))
    model = reidrt.ReIDModel(name)
    assert (model.info.backend, model.info.passed_over) == ("native", ())
    assert tiny.worst_cosine(embed(model), expected) > 0.99999
    for suffix in (".onnx", ".tflite") if name != "omz_0288" else (".onnx",):
        exported = reidrt.ReIDModel(reidrt.export(name, tmp_path / f"a{suffix}").path)
        assert tiny.worst_cosine(embed(exported), expected) > 0.99999


def test_the_older_files_are_right_or_refused(data, reference):
    path = data / "models/omz_0031_fp16"
    ours, theirs = (
        reidrt.ReIDModel(path, backend=backend).embed_boxes(reference["frame"], reference["boxes"])
        for backend in ("onnxruntime", "openvino")
    )
    assert tiny.worst_cosine(ours, theirs) > 0.99999
    for name, complaint in (("0031_fp16", "Elu"), ("0287_int8", "FakeQuantize"), ("0079_ir6", "IR version 6")):
        with pytest.raises(reidrt.ModelError, match=complaint):
            reidrt.ReIDModel(data / f"models/omz_{name}", backend="native")
