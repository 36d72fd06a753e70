"""Against real PyTorch and boxmot. These run in the environment that benchmarks/peer_env.sh makes."""

import numpy as np
import pytest
import safetensors.torch
import torch

import reidrt
from reidrt.checkpoints.reader import read_weights
from reidrt.images.figures import first_views
from reidrt.loading.sources import locate
from tests.support.tiny import MEAN, STD, worst_cosine


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("protocol", [2, 5])
def test_reads_what_torch_saves(tmp_path, zipped, dtype, protocol):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.rand(2, 3, 8, 8)).sum().backward()
    optimizer.step()
    network.to(dtype, memory_format=torch.channels_last)
    checkpoint = {
        "state_dict": torch.nn.DataParallel(network).state_dict(keep_vars=True),
        "optimizer": optimizer.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [20, 40]).state_dict(),
        "extras": [np.float64(0.9), np.arange(3), torch.Size([1]), dtype, torch.device("cpu"), torch.__version__],
    }
    torch.save(checkpoint, tmp_path / "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    weights = read_weights((tmp_path / "a.pt").read_bytes(), "a.pt")
    assert {k: v.tolist() for k, v in weights.items()} == {k: v.tolist() for k, v in network.state_dict().items()}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_module_is_refused(tmp_path, zipped):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(reidrt.ModelError, match=r"refers to torch.nn.*model.state_dict\(\)"):
        reidrt.ReIDModel(tmp_path / "a.pt")


def test_boxmot_users_get_the_same_vectors(data, reference):
    from boxmot.reid.core.runtime import ReID

    path, frame = data / "checkpoints/osnet_x0_25_msmt17.pt", reference["frame"]
    edges = [[-20.5, -3, 60.5, 150.5], [1880.5, 900.5, 1990, 1200], [100.5, 201.5, 151.5, 330.5]]
    boxes = np.vstack([reference["boxes"], edges]).astype(np.float32)
    ours = reidrt.ReIDModel(path).get_features(torch.from_numpy(boxes), frame)
    assert worst_cosine(ours, ReID(path).model.get_features(boxes, frame)) >= 0.9999


@pytest.mark.usefixtures("resnet18_from_hub")
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_timm_weights_give_what_pytorch_gives(name):
    from boxmot.reid.backbones import resnet

    network = getattr(resnet, name)(num_classes=1, pretrained=False).eval()
    unused = network.load_state_dict(safetensors.torch.load_file(locate(f"{name}_imagenet").path), strict=False)
    assert set(unused.unexpected_keys) == {"fc.weight", "fc.bias"}
    rgb = np.stack([figure.pixels for figure in first_views()])
    with torch.no_grad():
        wanted = network(torch.from_numpy((rgb - MEAN) / STD).permute(0, 3, 1, 2)).numpy()
    assert worst_cosine(reidrt.ReIDModel(f"{name}_imagenet")(rgb, color="rgb"), wanted) >= 0.9999
