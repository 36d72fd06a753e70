"""Exporting live modules and TorchScript."""

import numpy as np
import pytest
import torch

import reidrt
from tests.support import tiny


class Network(torch.nn.Module):
    """Like torchreid's, it gives class scores in training mode and features in eval mode."""

    def __init__(self, flatten=lambda x: x.view(x.size(0), -1), finish=lambda x: x):
        super().__init__()
        torch.manual_seed(0)
        layers = [torch.nn.Conv2d(3, 4, 3, 4), torch.nn.BatchNorm2d(4), torch.nn.Dropout(), torch.nn.GELU()]
        self.body, self.classifier = torch.nn.Sequential(*layers), torch.nn.Linear(128, 32)
        self.flatten, self.finish = flatten, finish

    def forward(self, x):
        features = self.flatten(self.body(x))
        return self.classifier(features) if self.training else self.finish(features)


def assert_exported(source, target, **options):
    report = reidrt.export(source, target, input_size=tiny.SIZE, **options)
    crops = np.random.default_rng(0).integers(0, 256, (17, *tiny.SIZE, 3), np.uint8)
    with torch.no_grad():
        wanted = (
            Network().eval()(torch.from_numpy((crops - tiny.MEAN) / tiny.STD).permute(0, 3, 1, 2).contiguous()).numpy()
        )
    tiny.assert_rows(reidrt.ReIDModel(report.path, max_batch=17)(crops, color="rgb", normalize=False), wanted)
    return report


@pytest.mark.parametrize("suffix", ["onnx", "xml", "tflite"])
def test_a_module_in_training_mode_is_left_as_it_was(tmp_path, capsys, suffix):
    module = Network().double()
    module.body[1].eval()
    modes, state = [part.training for part in module.modules()], {k: v.clone() for k, v in module.state_dict().items()}
    assert_exported(module, tmp_path / f"a.{suffix}")
    assert [part.training for part in module.modules()] == modes
    assert all(
        value.dtype == state[key].dtype and value.equal(state[key]) for key, value in module.state_dict().items()
    )
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.pt", "a.torchscript"])
def test_torchscript(tmp_path, name):
    torch.jit.trace(Network().eval(), torch.zeros(1, 3, *tiny.SIZE)).save(tmp_path / name)
    assert_exported(tmp_path / name, tmp_path / "a.onnx")


def test_a_module_written_for_batch_1_is_repaired(tmp_path):
    assert assert_exported(Network(flatten=lambda x: x.view(1, -1)), tmp_path / "a.onnx").repairs


def test_several_outputs(tmp_path):
    module = torch.nn.DataParallel(Network(finish=lambda x: {"scores": -x, "features": x}))
    with pytest.raises(reidrt.ModelError, match="has 2 outputs.*'scores'.*'features'"):
        reidrt.export(module, tmp_path / "a.onnx", input_size=tiny.SIZE)
    for output in (1, "features", "output_1"):
        assert_exported(module, tmp_path / "a.onnx", output=output, overwrite=True)


def test_the_newer_exporter_takes_over_where_tracing_fails(tmp_path, capfd):
    """The tracing exporter has no rule for sinc."""
    report = assert_exported(Network(finish=lambda x: x + 0 * torch.sinc(x).clamp(-1, 1)), tmp_path / "a.onnx")
    assert __file__.encode() not in report.path.read_bytes()
    assert "graph(%" not in "".join(capfd.readouterr())  # PyTorch's dump of what it could not trace.


def test_the_module_itself_is_the_reference(tmp_path):
    """This one computes something else while it is being traced."""
    module = Network(finish=lambda x: x if torch.jit.is_tracing() else -x)
    with pytest.raises(reidrt.ParityError, match="does not match the Network module"):
        reidrt.export(module, tmp_path / "a.onnx", input_size=tiny.SIZE)


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
def test_a_timm_module_gives_its_own_preprocessing_and_features(tmp_path):
    # timm imports torchvision, whose compiled operators do not load beside another build of PyTorch. None is called.
    try:
        import torchvision  # noqa: F401
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    import timm

    module = timm.create_model("vit_tiny_patch16_224", img_size=(64, 32), depth=1)
    info = reidrt.ReIDModel(reidrt.export(module, tmp_path / "a.onnx").path).info
    assert (info.embedding_dim, info.input_shape, module.num_classes) == (192, (64, 32), 1000)
    assert info.preprocess == reidrt.Preprocess(mean=(127.5,) * 3, std=(127.5,) * 3, resize="pillow-cubic")
