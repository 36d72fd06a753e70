"""Our ONNX exports in NVIDIA's real parser. TensorRT-RTX has one that needs no GPU."""

import pytest
import tensorrt_rtx_bindings as trt

import reidrt
from tests.support import tiny
from tests.support.torch_files import checkpoint_file


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
@pytest.mark.parametrize(("precision", "batch"), [("fp32", "dynamic"), ("fp16", 8), ("int8", "dynamic")])
def test_parses(tmp_path, precision, batch):
    source = checkpoint_file(tmp_path / "a.pt", "osnet_ain_x0_25")
    options = {"precision": precision, "batch": batch, "calibration": tiny.crops(32), "input_size": (64, 32)}
    report = reidrt.export(source, tmp_path / "a.onnx", check=False, **options)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(str(report.path)), parser.get_error(0)
    assert tuple(network.get_output(0).shape) == (-1 if batch == "dynamic" else batch, 512)
