"""OpenVINO on an Intel GPU or NPU. A stand-in lists the devices, and the CPU computes."""

import pytest

from reidrt import BackendUnavailableError, ReIDModel, ReIDWarning
from tests.support import tiny


@pytest.fixture
def compiled(monkeypatch):
    """The device and batch size of each compilation."""
    import openvino

    seen = []
    products = {"CPU": "Any", "GPU.0": "NVIDIA T4", "GPU.1": "Intel(R) Arc", "NPU": "Intel(R) AI Boost"}

    class Core(openvino.Core):
        available_devices = tuple(products)

        def get_property(self, device, key):
            return products[device]

        def compile_model(self, model, device, config):
            assert device == "CPU" or list(config) == ["INFERENCE_PRECISION_HINT"]
            seen.append((device, model.input().shape[0]))
            return super().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    monkeypatch.setattr(openvino, "Core", Core)
    return seen


def test_an_intel_gpu_gets_a_few_static_shapes(compiled, tiny_onnx):
    model = ReIDModel(tiny_onnx, device="intel-gpu")
    assert (model.info.backend, model.info.device) == ("openvino", "intel-gpu")
    tiny.assert_rows(model.embed(tiny.crops(37)), tiny.expected(tiny.crops(37)))
    assert compiled == [("GPU.1", 1), ("GPU.1", 8), ("GPU.1", 32)]


def test_an_npu_does_not_lower_the_precision_silently(compiled, tiny_onnx):
    with pytest.warns(ReIDWarning, match="NPU has no FP32"):
        ReIDModel(tiny_onnx, device="npu")
    assert ReIDModel(tiny_onnx, device="npu", precision="fp16").info.precision == "fp16"
    assert set(compiled) == {("NPU", 1)}


@pytest.mark.parametrize("device", ["intel-gpu", "npu"])
def test_a_missing_device_is_an_error(monkeypatch, tiny_onnx, device):
    monkeypatch.setattr("openvino.Core.available_devices", ["CPU"])
    with pytest.raises(BackendUnavailableError, match="finds no Intel .PU, only: CPU"):
        ReIDModel(tiny_onnx, device=device)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_type_that_the_processor_lacks_is_never_emulated(monkeypatch, tiny_onnx, precision):
    import openvino

    class Core(openvino.Core):
        def get_property(self, device, key):
            return ["FP32", "INT8", "WINOGRAD"]

    monkeypatch.setattr(openvino, "Core", Core)
    model = ReIDModel(tiny_onnx, backend="openvino", precision=precision)
    assert model.info.precision == "fp32"
    tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))
