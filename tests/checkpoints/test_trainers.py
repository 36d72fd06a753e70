"""Checkpoints as trainers save them."""

import argparse
import io
import pickle

import numpy as np
import pytest

import reidrt
from reidrt.checkpoints.building import build
from reidrt.checkpoints.reader import Checkpoint
from tests.support.torch_files import Call, Name, built, module_of, random_weights, saved, tensors

WEIGHTS = random_weights("osnet_x0_25")
OTHERS = random_weights("osnet_x0_25", seed=1)
pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")


def under(prefix, weights=WEIGHTS):
    return tensors({prefix + key: value for key, value in weights.items()})


def from_bytes(content, architecture=None):
    return build(Checkpoint(io.BytesIO(content), "a.pt"), architecture, None)


SETTINGS = Call(Name("omegaconf.dictconfig", "DictConfig"), {"lr": 0.1}, state={"_content": {"a": [1]}})
ROOTS = {
    "lightning": lambda: {"state_dict": under("model.") | under("criterion.", {"centers": np.ones(3)}), "hp": SETTINGS},
    "net_dict": lambda: {"net_dict": under(""), "acc": 0.9},
    "ema alone": lambda: {"model": None, "ema": under("")},
    "averaged": lambda: under("module.") | tensors({"n_averaged": np.array(3)}),
    "deep": lambda: {"run": [{"student": under("net.backbone.module.")}, 3], "args": argparse.Namespace(a=1)},
    "attribute dict": lambda: Call(Name("lightning", "AttributeDict"), items={"weights": under("")}),
    "optimiser": lambda: {"opt": {"state": {n: under("", {"exp_avg": np.ones(2)}) for n in range(50)}}, "w": under("")},
    "numpy": lambda: {"model": {key: np.asfortranarray(value) for key, value in WEIGHTS.items()}},
    "module": lambda: module_of(WEIGHTS),
    "module inside": lambda: {"epoch": 1, "model": module_of({f"module.{k}": v for k, v in WEIGHTS.items()})},
}


@pytest.fixture(scope="module")
def plain():
    return built(WEIGHTS).content


@pytest.mark.parametrize("style", ["zip", pytest.param("legacy", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ROOTS)
def test_the_weights_are_found_quietly(plain, name, style):
    result = from_bytes(saved(ROOTS[name](), style))
    assert result.content == plain and not result.assumptions


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_plain_pickle_of_arrays(plain, protocol):
    assert from_bytes(pickle.dumps({k: v.astype(">f8") for k, v in WEIGHTS.items()}, protocol)).content == plain


@pytest.mark.parametrize("name", ["a.ckpt", "a.t7", "pytorch_model.bin", "a.zip", "checkpoint", "a.tar"])
def test_any_suffix(tmp_path, name):
    (tmp_path / name).write_bytes(saved(under("")))
    assert reidrt.ReIDModel(tmp_path / name, input_size=(32, 32)).info.architecture == "osnet_x0_25"


@pytest.mark.parametrize(
    ("root", "first", "second"),
    [
        ({"state_dict_ema": under("", OTHERS), "state_dict": under("")}, "state_dict", "state_dict_ema"),
        ({"state_dict": under("ema.", OTHERS) | under("model.")}, "state_dict/model", "state_dict/ema"),
    ],
)
@pytest.mark.slow
def test_of_two_sets_one_is_named(plain, root, first, second):
    content = saved(root)
    result = from_bytes(content)
    (said,) = result.assumptions
    assert result.content == plain and f"under '{first}' are meant" in said and f"'@{second}'" in said
    other = from_bytes(content, f"@{second}")
    assert other.content == built(OTHERS).content and not other.assumptions
    with pytest.raises(reidrt.InputError, match=f"no weights under 'x'.*{second}"):
        from_bytes(content, "osnet_x0_25@x")


def test_a_head_outside_the_prefix_is_not_dropped():
    with pytest.raises(reidrt.ModelError, match="Unexpected: neck.weight"):
        from_bytes(saved(under("backbone.") | tensors({"neck.weight": np.ones(512, "f4")})))


def test_boxmots_size_and_padding(tmp_path):
    root = {"state_dict": under(""), "model_name": "osnet_x0_25", "img_size": [96, 32], "preprocess": "resize_pad"}
    (tmp_path / "a.pt").write_bytes(saved(root))
    info = reidrt.ReIDModel(tmp_path / "a.pt").info
    assert (info.input_shape, info.preprocess.letterbox, info.preprocess_source) == ((96, 32), True, "file")
    assert reidrt.ReIDModel(tmp_path / "a.pt", input_size=(64, 32)).input_shape == (64, 32)
    with pytest.raises(reidrt.ModelError, match="boxmot's preprocessing 'warp'"):
        from_bytes(saved(root | {"preprocess": "warp"}))


def test_an_unused_tensor_is_never_read(plain):
    content = saved(under("") | tensors({"classifier.weight": np.full(64, 7, "f4")}))
    assert from_bytes(content.replace(np.full(64, 7, "f4").tobytes(), bytes(256))).content == plain  # A wrong CRC.
