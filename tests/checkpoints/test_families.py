"""The families beyond torchreid's usual three, against their authors' networks under seeded weights."""

import numpy as np
import onnx
import onnxruntime
import pytest

import reidrt
from reidrt import InputError, ModelError, ReIDWarning
from tests.support import seeded, tiny
from tests.support.command import reidrt_command
from tests.support.processes import output_of
from tests.support.torch_files import built, family_file, family_weights, saved, small_vit, tensors

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")

JPM = "transreid_vit_jpm_sie_stride12"
CLIP_SIE = "clipreid_vit_b16_sie_stride12"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def raw_embeddings(result):
    session = onnxruntime.InferenceSession(bytes(result.content))
    return session.run(None, {"images": seeded.seeded_input(result.input_size)})[0]


def assert_close(rows, wanted):
    assert (np.linalg.norm(rows - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max() <= 2e-5


@pytest.mark.parametrize(
    ("name", "architecture", "variant"),
    [
        ("deepsort_net", None, None),
        ("lmbn_n", None, None),
        ("mlfn", None, None),
        ("hacnn", None, None),
        ("hacnn", "hacnn_aligned", "align_corners"),
        ("fastreid_sbs_R50-ibn", None, "code_2020"),
        slow("fastreid_sbs_R50-ibn", "fastreid_r50_ibn_nl_ceil", None),
        slow("fastreid_bot_R50", None, "code_2020"),
        slow("fastreid_bot_R50", "fastreid_r50_ceil", None),
        slow("fastreid_agw_R50_today", None, None),
        slow("fastreid_sbs_S50", None, None),
        slow("fastreid_sbs_S50_2020", None, None),
        slow("clipreid_vit_b16", None, None),
        slow(CLIP_SIE, None, "no_camera"),
        slow(CLIP_SIE, "clipreid_vit_b16_camera0", None),
        slow(CLIP_SIE, "clipreid_vit_b16_camera0_afterneck", "after_neck"),
        slow("transreid_vit_base", None, None),
        slow(JPM, None, "no_camera"),
        slow(JPM, "transreid_vit_b16_jpm_camera0", None),
        slow(JPM, "transreid_vit_b16_jpm_afterneck_camera0", "after_neck"),
    ],
)
def test_matches_the_authors_network(name, architecture, variant):
    record = seeded.reference(name)
    result = built(family_weights(name), architecture)
    assert list(result.input_size) == record["input_size"]
    assert_close(raw_embeddings(result), np.array(record["variants"][variant] if variant else record["output"]))


@pytest.mark.slow
def test_lmbn_in_the_authors_spelling_runs_on_the_native_engine(tmp_path):
    weights = {key.replace("backbone.", "backone."): value for key, value in family_weights("lmbn_n").items()}
    (tmp_path / "a.pt").write_bytes(saved(tensors(weights)))
    model = reidrt.ReIDModel(tmp_path / "a.pt", input_size=(80, 32), precision="fp32")
    assert (model.info.backend, model.info.architecture, model.embedding_dim) == ("native", "lmbn_n", 3584)
    plain = reidrt.ReIDModel(tmp_path / "a.pt", input_size=(80, 32), backend="onnxruntime", max_batch=2)
    tiny.assert_rows(model(tiny.crops(3)), plain(tiny.crops(3)), atol=1e-5)
    default = reidrt.ReIDModel(tmp_path / "a.pt", input_size=(80, 32))
    assert (default(tiny.crops(3)) * plain(tiny.crops(3))).sum(axis=1).min() >= 0.99999


def small_fastreid(rename=str, **more):
    """A ResNet-18 under FastReID's oldest names."""
    shapes = {f"backbone.{k}": v for k, v in seeded.reference("resnet18")["shapes"].items() if "classifier" not in k}
    shapes |= {f"heads.bnneck.{part}": [512] for part in ("weight", "bias", "running_mean", "running_var")}
    return {rename(key): value for key, value in seeded.seeded_state_dict(shapes).items()} | more


@pytest.mark.slow
def test_fastreids_three_heads():
    def renamed(key):
        return key.replace("bnneck", "bottleneck.0")

    old = built(small_fastreid(), size=(64, 32))
    stray = built(small_fastreid(renamed, **{"heads.bnneck.num_batches_tracked": np.array(1)}), size=(64, 32))
    todays = small_fastreid(renamed, **{"heads.weight": np.ones((487, 512), "f4")})
    assert_close(raw_embeddings(stray), raw_embeddings(old))
    assert_close(raw_embeddings(built(todays, "fastreid_r18_padded", (64, 32))), raw_embeddings(old))
    assert "rounds up" in " ".join(built(todays).assumptions)


def test_fastreids_vehicles_and_own_pixel_values():
    pixels = {"pixel_mean": tiny.channels([1, 2, 3.3]), "pixel_std": tiny.channels([50, 60, 70])}
    result = built(small_fastreid(**pixels, **{"heads.classifier.weight": np.ones((575, 512), "f4")}))
    assert result.input_size == (256, 256) and "GeM" in " ".join(result.assumptions)
    assert result.evidence.preprocessing == reidrt.Preprocess(mean=(1, 2, 3.3), std=(50, 60, 70), resize="pillow-cubic")


def test_a_wide_non_local_block_is_the_papers_formula():
    shapes = {f"backbone.NL_4.0.{part}.weight": [256, 512, 1, 1] for part in ("g", "theta", "phi")}
    shapes |= {f"backbone.NL_4.0.{part}.bias": [256] for part in ("g", "theta", "phi")}
    shapes |= {"backbone.NL_4.0.W.0.weight": [512, 256, 1, 1], "backbone.NL_4.0.W.0.bias": [512]}
    shapes |= {f"backbone.NL_4.0.W.1.{part}": [512] for part in ("weight", "bias", "running_mean", "running_var")}
    wide = seeded.seeded_state_dict(shapes)
    narrow = {
        key: value[:1] if len(value) == 256 else value[:, :1] if value.ndim > 1 else value
        for key, value in wide.items()
    }
    for key in ("theta.weight", "theta.bias", "g.weight", "g.bias"):  # With one live channel, the two must agree.
        wide[f"backbone.NL_4.0.{key}"][1:] = 0
    assert_close(*(raw_embeddings(built(small_fastreid(**more), size=(64, 32))) for more in (wide, narrow)))


@pytest.mark.slow
def test_all_that_is_assumed_is_said_once_and_can_be_settled(tmp_path, capsys):
    path = tmp_path / "a.pth"
    path.write_bytes(saved({"model": tensors(small_fastreid())}))
    with pytest.warns(ReIDWarning) as caught:
        model = reidrt.ReIDModel(path, max_batch=1)
    (message,) = (str(found.message) for found in caught if "alike" not in str(found.message))
    for part in ("last stride of 1", "'fastreid_r18_gem'", "'fastreid_r18_ceil'", "input_size=(256, 128)"):
        assert part in message and part in " ".join(model.info.assumptions)
    assert "fastreid_r18_gem" in reidrt_command(capsys, "inspect", path).out
    settled = reidrt.ReIDModel(path, architecture="fastreid_r18_gem", input_size=(64, 32), max_batch=1).info
    assert (settled.assumptions, settled.architecture) == ((), "fastreid_r18_gem")
    assert settled.preprocess.resize == "pillow-cubic"


@pytest.mark.parametrize(
    ("positions", "size"),
    [(129, (256, 128)), (211, (256, 128)), (257, (256, 256)), (442, (256, 256)), (193, (384, 128))],
)
@pytest.mark.parametrize("name", [CLIP_SIE, JPM])
@pytest.mark.slow
def test_a_transformers_size_and_stride_follow_from_its_positions(name, positions, size):
    result = built(small_vit(name, positions))
    onnx.checker.check_model(bytes(result.content), full_check=True)
    assert result.input_size == size and np.isfinite(raw_embeddings(result)).all()
    assert "its embedding is left out" in " ".join(result.assumptions)
    assert result.evidence.preprocessing.mean == result.evidence.preprocessing.std == (127.5,) * 3


def test_a_size_or_camera_that_cannot_be():
    weights = small_vit(JPM, 129)
    with pytest.raises(InputError, match="positions for 128 patches.*64 x 32"):
        built(weights, size=(64, 32))
    with pytest.raises(InputError, match="knows camera0 to camera14"):
        built(weights, built(weights).architecture + "_camera15")
    with pytest.raises(InputError, match="160 x 64 alone"):
        built(family_weights("hacnn"), size=(256, 128))


def test_an_unknown_network_is_told_how_to_export():
    with pytest.raises(ModelError, match=r"matches no architecture.*stages.0.weight.*reidrt.export\(module"):
        built({"stages.0.weight": np.ones((3, 3), "f4")})


SMALL = {
    "clip": lambda: small_vit(CLIP_SIE, 129),
    "transreid": lambda: small_vit(JPM, 211),
    "deepsort": lambda: family_weights("deepsort_net"),
    "hacnn": lambda: family_weights("hacnn"),
    "lmbn": lambda: family_weights("lmbn_n"),
    "mlfn": lambda: family_weights("mlfn"),
    "ibn": lambda: family_weights("fastreid_sbs_R50-ibn"),
    "resnest": lambda: family_weights("fastreid_sbs_S50_2020"),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*so this is assumed")
@pytest.mark.parametrize("family", SMALL)
def test_exports_to_every_format(tmp_path, family):
    path = tmp_path / "a.pt"
    path.write_bytes(saved(tensors(SMALL[family]())))
    size = None if family in ("clip", "transreid", "hacnn") else (64, 32)
    for name, precision, batch in (
        ("a.onnx", "fp16", "dynamic"),
        ("a.xml", "fp32", 3),
        ("a.tflite", "fp16", "dynamic"),
    ):
        assert reidrt.export(path, tmp_path / name, precision=precision, batch=batch, input_size=size).parity.ok


@pytest.mark.filterwarnings("ignore:.*so this is assumed")
@pytest.mark.parametrize(
    ("weights", "operators"),
    [
        (lambda: small_vit(JPM, 129), {"Pow", "ReduceMean", "Sqrt"}),
        (lambda: small_fastreid(**{"heads.pool_layer.p": np.float32([3])}), {"Pow", "Clip", "GlobalAveragePool"}),
    ],
)
@pytest.mark.slow
def test_norms_and_gem_stay_in_fp32(tmp_path, weights, operators):
    (tmp_path / "a.pt").write_bytes(saved(tensors(weights())))
    graph = onnx.load(reidrt.export(tmp_path / "a.pt", tmp_path / "a.onnx", precision="fp16", check=False).path).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    in_fp32 = {node.op_type for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT}
    in_fp16 = {node.op_type for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT16}
    assert operators <= in_fp32 - in_fp16 and not {"Conv", "MatMul"} & in_fp32


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*so this is assumed")
@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite"])
def test_int8_covers_a_transformers_products(tmp_path, suffix):
    (tmp_path / "a.pt").write_bytes(saved(tensors(small_vit("transreid_vit_base", 129, width=256))))
    report = reidrt.export(tmp_path / "a.pt", tmp_path / f"a{suffix}", precision="int8", calibration=tiny.crops(40))
    assert report.int8_share > 0.55 and report.size_bytes < 0.6 * report.source_bytes


@pytest.mark.slow
def test_clip_reid_loads_in_bounded_memory(tmp_path, cache):
    code = """if True:
        import sys, reidrt
        reidrt.ReIDModel(sys.argv[1], architecture="clipreid_vit_b16")
        print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])"""
    path = family_file(tmp_path / "a.pt", "clipreid_vit_b16")
    assert path.stat().st_size > 490e6
    assert int(output_of(code, path)) * 1024 < 1.5e9


@pytest.mark.filterwarnings("ignore:.*sees everyone alike", "ignore:.*so this is assumed")
@pytest.mark.slow
def test_what_has_two_published_values_is_asked(tmp_path):
    (tmp_path / "agw.pt").write_bytes(saved(tensors(family_weights("fastreid_sbs_R50-ibn"))))
    with pytest.raises(InputError, match=r"AGW.*SBS.*input_size=\(256, 128\)"):
        reidrt.ReIDModel(tmp_path / "agw.pt")
    (tmp_path / "veri.pt").write_bytes(saved(tensors(small_vit(JPM, 257))))
    with pytest.raises(InputError, match="DeiT.*preprocess='signed' or 'torchreid'"):
        reidrt.ReIDModel(tmp_path / "veri.pt")
    assert reidrt.ReIDModel(tmp_path / "veri.pt", preprocess="torchreid").input_shape == (256, 256)
