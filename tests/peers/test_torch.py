"""Against real PyTorch and boxmot. These run in the environment that benchmarks/peer_env.sh makes."""

import numpy as np
import pytest
import safetensors.torch
import torch

import reidrt
from reidrt.images.figures import first_views
from reidrt.loading.sources import locate
from tests.support import seeded, tiny
from tests.support.tiny import MEAN, STD, worst_cosine
from tests.support.torch_files import read_weights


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
@pytest.mark.parametrize("protocol", [2, 5])
def test_a_whole_module_gives_its_state_dict(tmp_path, zipped, protocol):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
    network.register_buffer("scratch", torch.ones(1), persistent=False)
    scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.Adam(network.parameters()), 3)
    root = {"scheduler": scheduler, "model": torch.nn.DataParallel(network)}
    torch.save(root, tmp_path / "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    weights = read_weights((tmp_path / "a.pt").read_bytes(), "a.pt")
    assert {k: v.tolist() for k, v in weights.items()} == {k: v.tolist() for k, v in network.state_dict().items()}


@pytest.mark.filterwarnings("ignore:.*(sees everyone alike|so this is assumed)")
@pytest.mark.parametrize("name", ["lmbn_n", "mlfn", "hacnn"])
def test_boxmots_own_networks_give_the_same_rows(tmp_path, name):
    from boxmot.reid.core.runtime import ReID

    record = seeded.reference(name)
    weights = seeded.seeded_state_dict(record["shapes"] | record["unused"])
    path = tmp_path / f"{name}_market1501.pt"
    torch.save({key: torch.from_numpy(value) for key, value in weights.items()}, path)
    frame, boxes = tiny.frame(), np.float32([[5, 5, 40, 90], [60.5, 10, 95, 70], [100, 30, 149, 99]])
    theirs = ReID(path).model.get_features(boxes, frame)
    tiny.assert_rows(reidrt.ReIDModel(path, precision="fp32").get_features(boxes, frame), theirs, 1e-5)
    assert worst_cosine(reidrt.ReIDModel(path).get_features(boxes, frame), theirs) >= 0.99999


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
