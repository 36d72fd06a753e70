"""Outputs that are not plain features, and graphs that were exported or edited wrongly."""

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import reidrt
from tests.support import graphs, tiny

CLASSIFIER = ("Gemm", np.random.default_rng(0).normal(size=(tiny.DIM, 751)).astype("f4"), np.zeros(751, "f4"))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_class_scores_warn_and_name_the_features(tmp_path, backend):
    path = tiny.for_backend(backend, tmp_path, tail=[CLASSIFIER], output_shape=["n", 751])
    with pytest.warns(
        reidrt.ReIDWarning, match="'result' .* classifier's scores. Its features are the tensor 'features'"
    ):
        reidrt.ReIDModel(path)
    assert reidrt.ReIDModel(path, output="result").embedding_dim == 751


def test_an_output_called_logits_warns(tmp_path):
    path = graphs.network(
        tmp_path / "a.onnx", "v = Flatten(f)\n logits = MatMul(v, w_1024x16)", outputs="float[m, d] logits"
    )
    with pytest.warns(reidrt.ReIDWarning, match="the tensor 'v' before it"):
        reidrt.ReIDModel(path)


def test_part_features_are_joined_on_request(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx", tail=[("Reshape", np.array([0, 16, 4]))], output_shape=["n", 16, 4])
    with pytest.raises(reidrt.ModelError, match="flatten=True"):
        reidrt.ReIDModel(path)
    for model in (
        reidrt.ReIDModel(path, flatten=True),
        reidrt.ReIDModel(reidrt.export(path, tmp_path / "b.xml", flatten=True).path),
    ):
        tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))


def test_of_two_signatures_one_must_be_named(tmp_path):
    path = tiny.tflite_file(tmp_path / "a.tflite")
    model, other = (schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0) for _ in range(2))
    first = other.subgraphs[0]
    first.operators.pop()
    first.outputs = first.operators[-1].outputs
    model.subgraphs.insert(0, first)
    model.signatureDefs = [schema.SignatureDefT(), schema.SignatureDefT()]
    for index, (signature, key) in enumerate(zip(model.signatureDefs, ("pool", "embed"), strict=True)):
        vars(signature).update(signatureKey=key, subgraphIndex=index, inputs=[], outputs=[])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    with pytest.raises(reidrt.ModelError, match="2 signatures. Set `output`.*'pool', 'embed'"):
        reidrt.ReIDModel(path)
    assert reidrt.ReIDModel(path, output="pool").embedding_dim == 24
    tiny.assert_rows(reidrt.ReIDModel(path, output="embed")(tiny.crops(3)), tiny.expected(tiny.crops(3)))


@pytest.mark.parametrize("batch", [8, 0])
def test_a_batch_size_edited_by_hand_is_named_and_repaired(tmp_path, batch):
    path = tiny.onnx_file(tmp_path / "a.onnx", batch=1, tail=[("Reshape", np.array([1, -1]))])
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, path)
    with pytest.warns(reidrt.ReIDWarning, match=f"declares a batch of {batch}.*edited by hand"):
        models = [reidrt.ReIDModel(path), reidrt.ReIDModel(reidrt.export(path, tmp_path / "b.onnx").path, max_batch=5)]
    assert models[1].info.batch_range == (1, None)
    for loaded in models:
        tiny.assert_rows(loaded(tiny.crops(9)), tiny.expected(tiny.crops(9)))


@pytest.mark.filterwarnings("ignore:.*right only at batch 1")
def test_batch_norms_in_training_mode_are_named(tmp_path):
    body = "b, m, v = BatchNormalization<training_mode=1>(f, p_8, w_8, w2_8, p2_8)\n y = Flatten(b)"
    with pytest.warns(reidrt.ReIDWarning, match="exported in training mode"):
        reidrt.ReIDModel(graphs.network(tmp_path / "a.onnx", body, batch="n"))
