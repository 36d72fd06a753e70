"""ONNX Runtime on CUDA. Without a GPU, a stand-in plays the CUDA provider and the CPU computes."""

import gc
import sys
import threading
import types
import weakref

import onnxruntime
import pytest

from reidrt import BackendUnavailableError, ReIDModel, ReIDWarning
from reidrt.backends.onnxruntime.backend import OnnxRuntime
from tests.support import tiny

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@pytest.fixture
def gpu_build(monkeypatch, tmp_path, fake_driver):
    """Like onnxruntime-gpu, it lists CUDA whether or not that `starts`, and falls back without raising."""
    module = types.ModuleType("onnxruntime")
    vars(module).update(vars(onnxruntime), starts=True, printed="", sessions=[], preloads=0)
    module.__file__ = str(tmp_path / "site" / "onnxruntime" / "__init__.py")
    (tmp_path / "site" / "onnxruntime_gpu-1.32.0.dist-info").mkdir(parents=True)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options=None, providers=None, **settings):
            super().__init__(path, options, [CPU], **settings)
            self.cuda = dict(entry for entry in providers if isinstance(entry, tuple)).get(CUDA)
            self.shapes = set()
            self.threads = {threading.current_thread()}
            module.sessions.append(self)

        def get_providers(self):
            return [CUDA, CPU] if self.cuda and module.starts and module.preloads else [CPU]

        def run(self, names, feed, options=None):
            self.threads.add(threading.current_thread())
            self.shapes |= {len(images) for images in feed.values()}
            return super().run(names, feed, options)

    def preload_dlls():
        module.preloads += 1
        print(module.printed)  # noqa: T201

    module.InferenceSession, module.preload_dlls = Session, preload_dlls
    module.get_available_providers = lambda: ["TensorrtExecutionProvider", CUDA, CPU]
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    return module


@pytest.mark.parametrize(("device", "index"), [("auto", 0), ("cuda", 0), ("cuda:1", 1)])
def test_each_session_sees_one_shape_whatever_the_crowd(gpu_build, tiny_onnx, device, index):
    with ReIDModel(tiny_onnx, device=device) as model:
        assert (model.info.device, model.info.max_batch) == (f"cuda:{index}", 32)
        for count in (1, 2, 7, 9, 31, 33, 70):
            tiny.assert_rows(model.embed(tiny.crops(count)), tiny.expected(tiny.crops(count)))
    on_gpu = [session for session in gpu_build.sessions if session.cuda]  # The graph's front is probed on the CPU.
    assert [session.shapes for session in on_gpu] == [{1}, {1}, {8}, {32}]
    for session in on_gpu:
        assert session.cuda == {"device_id": index, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
        assert threading.current_thread() not in session.threads  # Opening and running both select a device.


def test_a_session_is_freed_on_another_thread(gpu_build, tiny_onnx):
    """Freeing selects its device for the thread."""
    model, threads = ReIDModel(tiny_onnx, device="cuda:1"), []
    for session in gpu_build.sessions[-3:]:
        weakref.finalize(session, lambda: threads.append(threading.current_thread()))
    del session, gpu_build.sessions[:]
    model.close()
    gc.collect()
    assert len(threads) == 3 and threading.current_thread() not in threads


def test_doctor_finds_a_missing_cudnn(gpu_build, monkeypatch):
    def run(session, names, feed):
        raise RuntimeError("cuDNN is unavailable")

    monkeypatch.setattr(gpu_build.InferenceSession, "run", run)
    assert "cuDNN is unavailable" in OnnxRuntime().find_devices()[1].obstacle


def test_the_cpu_can_still_be_asked_for(gpu_build, tiny_onnx):
    assert ReIDModel(tiny_onnx, device="cpu").info.device == "cpu"
    assert not gpu_build.preloads and not any(session.cuda for session in gpu_build.sessions)


def test_half_precision_is_a_checked_conversion(gpu_build, tiny_onnx):
    model = ReIDModel(tiny_onnx, precision="fp16")
    assert (model.info.device, model.info.precision) == ("cuda:0", "fp16")
    tiny.assert_rows(model.embed(tiny.crops(5)), tiny.expected(tiny.crops(5)), atol=2e-3)


@pytest.mark.parametrize(
    ("printed", "cause"),
    [("", "fell back to the CPU"), ("Failed to load libcudnn.so.9: no such file", r"libcudnn.so.9. Install .*cudnn\]")],
)
def test_a_silent_fallback_is_an_error_or_a_warning(gpu_build, tiny_onnx, capsys, printed, cause):
    gpu_build.starts, gpu_build.printed = False, printed
    with pytest.raises(BackendUnavailableError, match=f"cannot run .* on cuda.*{cause}"):
        ReIDModel(tiny_onnx, device="cuda")
    with pytest.warns(ReIDWarning, match=f"runs on the CPU.*{cause}"):
        assert ReIDModel(tiny_onnx).info.device == "cpu"
    assert capsys.readouterr().out == ""


def test_both_distributions_together_are_noticed(gpu_build, tiny_onnx, tmp_path):
    (tmp_path / "site" / "onnxruntime-1.32.0.dist-info").mkdir()
    with pytest.warns(ReIDWarning, match="both installed.*pip uninstall"):
        assert ReIDModel(tiny_onnx).info.device == "cuda:0"
    gpu_build.get_available_providers = lambda: [CPU]  # The CPU build was installed last.
    with pytest.warns(ReIDWarning, match="runs on the CPU.*both installed"):
        ReIDModel(tiny_onnx)
    with pytest.raises(BackendUnavailableError, match="both installed"):
        ReIDModel(tiny_onnx, device="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "atol"), [(None, 1e-4), ("fp16", 2e-3)])
def test_on_a_real_gpu(real_gpu, tiny_onnx, precision, atol):
    if CUDA not in onnxruntime.get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    with ReIDModel(tiny_onnx, device="cuda", precision=precision) as model:
        assert (model.info.device, model.info.precision) == ("cuda:0", precision or "fp32")
        for count in (1, 7, 33):
            tiny.assert_rows(model.embed(tiny.crops(count)), tiny.expected(tiny.crops(count)), atol)
