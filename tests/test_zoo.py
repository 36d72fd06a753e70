import pytest

import reidrt
from reidrt import zoo
from reidrt.images import figures
from tests.support import hub, tiny
from tests.support.processes import python
from tests.support.torch_files import checkpoint_file

REVISION = "a5c5cc037c24235cda3b21085b93ad77c9616224"
STEPPED = "_msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth_flip_jitter.pth"
FILES = {name: name + STEPPED for name in ("osnet_x0_25", "osnet_x0_5", "osnet_x0_75", "osnet_x1_0", "osnet_ibn_x1_0")}
FILES["osnet_ain_x1_0"] = (
    "osnet_ain_x1_0_msmt17_256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth_flip_jitter.pth"
)
LOAD = """if True:
    import logging, sys, reidrt
    logging.basicConfig()
    logging.getLogger("reidrt").setLevel(logging.INFO)
    for name in sys.argv[1:]:
        try:
            info = reidrt.ReIDModel(name).info
            print(info.source, info.architecture, info.backend)
        except reidrt.ReIDError as error:
            print(type(error).__name__, error)"""


@pytest.mark.slow
def test_osnet_comes_from_the_pinned_revision_once(tmp_path):
    files = {
        ("kaiyangzhou/osnet", REVISION, file): checkpoint_file(tmp_path / "a.pt", name).read_bytes()
        for name, file in FILES.items()
    }
    with hub.serving(files, tmp_path / "hub") as (environment, requests):
        done = python("-c", LOAD, *(f"{name}_msmt17" for name in FILES), **environment, TQDM_POSITION=-1)
        assert done.stdout.splitlines() == [f"{name}_msmt17 {name} native" for name in FILES]
        assert "research use" in done.stderr and "100%" in done.stderr
        requests.clear()
        assert python("-c", LOAD, "osnet_x0_25_msmt17", **environment).stdout.startswith("osnet_x0_25_msmt17 ")
        assert not [path for path in requests if "osnet" in path]


@pytest.mark.slow
def test_a_download_that_breaks_off_is_an_error_and_is_not_kept(tiny_onnx, tmp_path):
    broken, name = [tiny_onnx.read_bytes()], "hf://owner/repo/a.onnx"
    with hub.serving(
        {("owner/repo", revision, "a.onnx"): broken[0] for revision in ("main", "1" * 40)}, tmp_path / "hub", broken
    ) as (environment, _):
        assert python("-c", LOAD, name, **environment).stdout.startswith(f"ModelError Cannot get {name}")
        broken.clear()
        assert python("-c", LOAD, name, **environment).stdout == f"{name} None onnxruntime\n"


def test_one_model_is_never_swapped_for_another(tmp_path):
    files = {("kaiyangzhou/osnet", REVISION, FILES["osnet_x0_5"]): checkpoint_file(tmp_path / "a.pt").read_bytes()}
    with hub.serving(files, tmp_path / "hub") as (environment, requests):
        absent, wrong = python("-c", LOAD, "osnet_x0_25_msmt17", "osnet_x0_5_msmt17", **environment).stdout.splitlines()
    assert absent.startswith("ModelError Cannot get osnet_x0_25_msmt17") and FILES["osnet_x0_25"] in absent
    assert wrong.startswith("ModelError osnet_x0_5_msmt17 does not fit osnet_x0_5")
    assert not [path for path in requests if "timm" in path]


def test_addresses_bring_their_side_files(tmp_path):
    (folder := tmp_path / "repo").mkdir()
    tiny.onnx_file(folder / "a.onnx", external="a.data")
    tiny.ir_file(folder / "b.xml")
    files = {("me/reid", tag, f"sub/{f.name}"): f.read_bytes() for f in folder.iterdir() for tag in ("main", "v1")}
    names = ["hf://me/reid/sub/a.onnx", "hf://me/reid@v1/sub/b.xml"]
    with hub.serving(files, tmp_path / "hub") as (environment, _):
        lines = python("-c", LOAD, *names, **environment).stdout.splitlines()
    assert lines == [f"{names[0]} None onnxruntime", f"{names[1]} None openvino"]


@pytest.mark.usefixtures("resnet18_from_hub")
@pytest.mark.parametrize(("name", "dim"), [("resnet18", 512), pytest.param("resnet50", 2048, marks=pytest.mark.slow)])
def test_timm_for_real(name, dim):
    model = reidrt.ReIDModel(f"{name}_imagenet")  # With no warning about the stride.
    assert (model.info.architecture, model.embedding_dim) == (name, dim)
    first, second = (model([figures.draw(n, view).pixels for n in range(6)], color="rgb") for view in (0, 1))
    matrix = reidrt.distances(first, second)
    assert matrix.diagonal().mean() < matrix.mean()  # tests/peers holds the rows themselves against PyTorch.


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("hf://me/reid@refs/pr/3/sub/a.onnx", ("model", "me/reid", "refs/pr/3", "sub/a.onnx")),
        ("hf://models/me/reid/a.onnx", ("model", "me/reid", None, "a.onnx")),
        ("hf://datasets/me/reid@v1/a.onnx", ("dataset", "me/reid", "v1", "a.onnx")),
    ],
)
def test_addresses_mean_what_they_mean_to_the_hub(address, parts):
    found = zoo.remote_model(address)
    assert (found.repository_type, found.repository, found.revision, found.file) == parts
