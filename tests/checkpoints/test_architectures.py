import numpy as np
import onnx
import onnxruntime
import pytest

import reidrt
from reidrt import ModelError
from tests.support import seeded, tiny
from tests.support.torch_files import built, checkpoint_file, random_weights

REFERENCES = [
    *("osnet_x0_25", "osnet_x0_5", "osnet_x0_75", "osnet_x1_0", "osnet_ibn_x1_0", "osnet_ain_x0_25", "osnet_ain_x1_0"),
    *("resnet18", "resnet50", "resnet50_fc512", "mobilenetv2_x1_0", "mobilenetv2_x1_4"),
]


@pytest.mark.parametrize("name", REFERENCES)
def test_matches_the_authors_network(name):
    record = seeded.reference(name)
    result = built(seeded.seeded_state_dict(record["shapes"]))
    assert result.architecture == name
    session = onnxruntime.InferenceSession(bytes(result.content))
    rows, wanted = session.run(None, {"images": seeded.seeded_input()})[0], np.array(record["output"])
    assert (np.linalg.norm(rows - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max() <= 1e-4


@pytest.mark.parametrize("name", ["osnet_ibn_x0_5", "osnet_ain_x0_75", "resnet34", "resnet101", "mobilenetv2_x1_0"])
@pytest.mark.slow
def test_a_valid_graph_with_norms_folded_and_an_open_batch(name):
    result = built(random_weights(name))
    onnx.checker.check_model(bytes(result.content), full_check=True)
    graph = onnx.load_from_string(bytes(result.content)).graph
    assert result.architecture == name
    assert "BatchNormalization" not in {node.op_type for node in graph.node}
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param


@pytest.mark.parametrize(("name", "count"), [("resnet34", 21_284_672), ("resnet101", 42_500_160)])
def test_resnets_without_a_reference_have_the_published_size(name, count):
    """torchvision's parameter counts, less its classifier."""
    assert sum(value.size for key, value in random_weights(name).items() if "running" not in key) == count


def test_any_classifier_is_dropped_quietly():
    weights = random_weights("osnet_x0_25")
    with_classifier = weights | {"classifier.weight": np.full((4101, 512), np.nan), "classifier.bias": np.ones(7)}
    assert built(with_classifier).content == built(weights).content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("osnet_x0_25", "conv1.conv.weight"),
        ("osnet_x0_25", "conv1.bn.running_mean"),
        ("osnet_x0_25", "conv3.1.conv2d.3.conv2.weight"),
        ("osnet_x0_25", "fc.0.weight"),
        ("osnet_ibn_x0_25", "conv2.0.IN.weight"),
        ("osnet_ain_x0_25", "conv3.1.IN.bias"),
        ("resnet18", "layer4.1.conv2.weight"),
        ("mobilenetv2_x1_0", "conv9.bn.bias"),
    ],
)
def test_each_faulty_tensor_is_named(name, key):
    weights = random_weights(name)
    with pytest.raises(ModelError, match=rf"fit {name}\. Missing: {key}\. Use"):
        built({other: value for other, value in weights.items() if other != key})
    with pytest.raises(ModelError, match=rf"fit {name}\. Misshapen: {key} is"):
        built(weights | {key: weights[key][1:]})
    with pytest.raises(ModelError, match=rf"fit {name}\. Unexpected: {key}2\. Use"):
        built(weights | {key + "2": weights[key]})
    with pytest.raises(ModelError, match=f"'{key}' of a.pt holds non-finite"):
        built(weights | {key: weights[key] * np.nan})


def test_renamed_tensors_match_nothing():
    with pytest.raises(ModelError, match="matches no architecture.*Its tensors are x_"):
        built({f"x_{key}": value for key, value in random_weights("resnet18").items()})


def test_a_named_architecture_is_held_to():
    weights = random_weights("osnet_x0_25")
    with pytest.raises(ModelError, match="does not fit resnet18.*Check `architecture`"):
        built(weights, "resnet18")
    with pytest.raises(reidrt.InputError, match="Unknown architecture 'vit'"):
        built(weights, "vit")


def test_denormal_weights_become_zero():
    weights = random_weights("osnet_x0_25")
    weights["conv5.conv.weight"][0] = 1e-40
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(bytes(built(weights).content)).graph.initializer}
    assert not onnx.numpy_helper.to_array(stored["conv5.conv.weight"])[0].any()


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
@pytest.mark.slow
def test_a_resnet_warns_until_its_stride_is_named(tmp_path):
    path, options = checkpoint_file(tmp_path / "osnet_x1_0.pt", "resnet18"), {"input_size": (64, 32)}
    for _ in range(2):  # From the cache too.
        with pytest.warns(reidrt.ReIDWarning, match="assumed: a last stride of 2.*resnet18_stride1"):
            assumed = reidrt.ReIDModel(path, **options)
    assert (assumed.info.architecture, assumed.input_shape) == ("resnet18", (64, 32))
    usual, other = (reidrt.ReIDModel(path, architecture=a, **options) for a in ("resnet18", "resnet18_stride1"))
    crops = tiny.crops(2)
    tiny.assert_rows(usual(crops), assumed(crops))
    assert tiny.worst_cosine(other(crops), assumed(crops)) < 0.99
