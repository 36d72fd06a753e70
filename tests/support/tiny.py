"""One tiny network in every format, and the same network in NumPy.

It averages each 8 x 8 block of a 32 x 16 crop and multiplies by a matrix, so its output shows the
channel order, the layout, the scaling and which crop it was given.
"""

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZE = (32, 16)
DIM = 64
ENGINE_BATCH = 8
MEAN = np.array([123.675, 116.28, 103.53], np.float32)
STD = np.array([58.395, 57.12, 57.375], np.float32)
MATRIX = np.random.default_rng(0).normal(0, 0.2, (DIM, 3, 4, 2)).astype(np.float32)
MATRIX -= MATRIX.mean(axis=(1, 2, 3), keepdims=True)  # Keeps crops apart even when every pixel is positive.


def crops(count, seed=0):
    """BGR crops that differ in content and size."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (count, 4, 2, 3), np.uint8)
    return [cv2.resize(block, (int(random.integers(9, 40)), int(random.integers(20, 90)))) for block in blocks]


def frame(seed=0):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (20, 25, 3), np.uint8), (150, 100))


def expected(bgr_crops, *, normalize=True):
    """What the network gives under the torchreid preprocessing, computed without reidrt."""
    images = np.array([cv2.resize(crop, SIZE[::-1])[:, :, ::-1] for crop in bgr_crops]).reshape(-1, *SIZE, 3)
    pooled = ((images - MEAN) / STD).reshape(-1, 4, 8, 2, 8, 3).mean(axis=(2, 4))
    rows = np.einsum("nyxc,dcyx->nd", pooled, MATRIX)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True) if normalize else rows


def assert_rows(rows, wanted, atol=1e-4):
    assert (rows.dtype, rows.shape) == (np.float32, wanted.shape)
    np.testing.assert_allclose(rows, wanted, atol=atol)


def worst_cosine(a, b):
    assert a.shape == b.shape
    return ((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min(initial=1)


def channels(values):
    return np.asarray(values, np.float32).reshape(1, 3, 1, 1)


def _pooling_by_convolutions():
    """Average the 8 x 8 blocks, with a channel for each colour and block."""
    stem, cells, halves = np.zeros((24, 3, 3, 3), "f4"), np.zeros((24, 1, 3, 3), "f4"), np.zeros((24, 1, 3, 3), "f4")
    for channel, (color, y, x) in enumerate(np.ndindex(3, 4, 2)):
        stem[channel, color, 1:, 1:] = 1 / 4
        cells[channel, 0, 1 + y % 2, 1 + x] = halves[channel, 0, 1 + y // 2, 1] = 1
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    pool = ("AveragePool", {"kernel_shape": [4, 4], "strides": [4, 4]})
    return [("Conv", stem, window), pool, *(("Conv", taps, window | {"group": 24}) for taps in (cells, halves))]


def onnx_file(path, *, batch="n", layout="nchw", dtype="float32", size=SIZE, head=(), tail=(), **options):
    """`head` and `tail` are (operator, *inputs) steps around the network.

    An input is an array, or the name of a tensor: "x" is the running value, and "features" the plain output.
    A dict gives attributes. Options: `name` of the input, `outputs` to add, `output_type`, `output_shape`, `external`,
    and `convolutional`, for the same network in the layers that the native engine has.
    """
    nodes, constants, name = [], [], options.get("name", "images")

    def add(x, steps, last=None):
        for position, (kind, *parts) in enumerate(steps, 1):
            attributes = parts.pop() if parts and isinstance(parts[-1], dict) else {}
            inputs = []
            for part in parts if any(isinstance(p, str) and p == "x" for p in parts) else ["x", *parts]:
                if not isinstance(part, str):
                    constants.append(numpy_helper.from_array(np.asarray(part), f"c{len(constants)}"))
                inputs.append(constants[-1].name if not isinstance(part, str) else x if part == "x" else part)
            x = last if last and position == len(steps) else f"t{len(nodes)}"
            nodes.append(helper.make_node(kind, inputs, [x], f"node{len(nodes)}", **attributes))
        return x

    quantised = head and head[0][0] == "DequantizeLinear"
    steps = [("Cast", {"to": onnx.TensorProto.FLOAT})] if dtype != "float32" and not quantised else []
    steps += [("Transpose", {"perm": [0, 3, 1, 2]})] if layout == "nhwc" else []
    pooling = [("AveragePool", {"kernel_shape": [8, 8], "strides": [8, 8]})]
    steps += [*head, *(_pooling_by_convolutions() if options.get("convolutional") else pooling), ("Flatten",)]
    x = add(name, [*steps, ("Gemm", MATRIX.reshape(DIM, -1), np.zeros(DIM, np.float32), {"transB": 1})], "features")
    outputs = [add(x, tail, "result"), *options.get("outputs", ())]

    def port(name, dtype, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    source = port(name, dtype, [batch, 3, *size] if layout == "nchw" else [batch, *size, 3])
    shape = options.get("output_shape", [batch, DIM])
    results = [port(output, options.get("output_type", "float32"), shape) for output in outputs]
    graph = helper.make_graph(nodes, "tiny", [source], results, constants)
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    external = options.get("external")
    onnx.save(model, str(path), "protobuf", save_as_external_data=bool(external), location=external)
    return path


def ir_file(path, *, batch="n", record=None, **options):
    """`batch` may be a (minimum, maximum) pair. `record` is Model Optimizer's conversion record."""
    import openvino as ov

    bounded = isinstance(batch, tuple)
    source = onnx_file(path.with_suffix(".source.onnx"), batch="n" if bounded else batch, **options)
    model = ov.Core().read_model(str(source))
    if bounded:
        model.reshape(ov.PartialShape([ov.Dimension(*batch), *list(model.input().partial_shape)[1:]]))
    for key, value in (record or {}).items():
        model.set_rt_info(value, ["conversion_parameters", key])
    ov.save_model(model, str(path), compress_to_fp16=False)
    source.unlink()
    return path


def tflite_file(path, *, batch="n", quantised=None, normalises=False, reshape_batch=-1):
    """`quantised` is the input's (dtype, scale, zero point), and makes the output int8 too."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    graph, model = schema.SubGraphT(), schema.ModelT()
    graph.tensors, graph.operators = [], []
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []

    def tensor(shape, dtype="float32", scale=None, zero_point=0, values=None):
        item = schema.TensorT()
        item.name, item.type = f"t{len(graph.tensors)}", getattr(schema.TensorType, dtype.upper())
        item.shape = [1 if side == "n" else side for side in shape]
        item.shapeSignature = [-1 if side == "n" else side for side in shape]
        if scale:
            item.quantization = schema.QuantizationParametersT()
            item.quantization.scale, item.quantization.zeroPoint = [scale], [zero_point]
        if values is not None:
            item.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        graph.tensors.append(item)
        return len(graph.tensors) - 1

    def constant(values):
        return tensor(values.shape, values.dtype.name, values=values)

    def op(kind, inputs, output, options=None, **values):
        code, node = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, kind)
        node.opcodeIndex, node.inputs, node.outputs = len(model.operatorCodes), inputs, [output]
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            node.builtinOptions = getattr(schema, options + "T")()
            vars(node.builtinOptions).update(values)
        model.operatorCodes.append(code)
        graph.operators.append(node)
        return output

    image = (batch, *SIZE, 3)
    x = source = tensor(image, *(quantised or ()))
    if quantised:
        x = op("DEQUANTIZE", [x], tensor(image))
    if normalises:
        x = op("SUB", [x, constant(MEAN)], tensor(image), "SubOptions")
        x = op("MUL", [x, constant(1 / STD)], tensor(image), "MulOptions")
    window = {"strideH": 8, "strideW": 8, "filterHeight": 8, "filterWidth": 8}
    x = op("AVERAGE_POOL_2D", [x], tensor((batch, 4, 2, 3)), "Pool2DOptions", **window)
    x = op("RESHAPE", [x, constant(np.array([reshape_batch, 24], np.int32))], tensor((batch, 24)))
    matrix = constant(MATRIX.transpose(0, 2, 3, 1).reshape(DIM, -1))
    x = op("FULLY_CONNECTED", [x, matrix, -1], tensor((batch, DIM)), "FullyConnectedOptions")
    if quantised:
        x = op("QUANTIZE", [x], tensor((batch, DIM), "int8", 0.06, 9))
    graph.inputs, graph.outputs = [source], [x]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def engine_file(path, *, batch="n", **options):
    """A bare plan, as trtexec writes it. `batch` may be a (minimum, maximum) pair."""
    from reidrt.backends.tensorrt import toolkit

    bounds = (1, ENGINE_BATCH) if batch == "n" else batch if isinstance(batch, tuple) else None
    source = onnx_file(path.with_suffix(".source.onnx"), batch="n" if bounds else batch, **options)
    trt, gpu = toolkit.usable("cuda", building=True)
    with gpu.current():
        builder, flags = trt.Builder(toolkit.logger(trt)), trt.NetworkDefinitionCreationFlag
        network = builder.create_network(1 << int(getattr(flags, "STRONGLY_TYPED", 0)))
        parser, config = trt.OnnxParser(network, toolkit.logger(trt)), builder.create_builder_config()
        assert parser.parse(source.read_bytes())
        config.clear_flag(trt.BuilderFlag.TF32)
        if bounds:
            profile, port = builder.create_optimization_profile(), network.get_input(0)
            profile.set_shape(port.name, *((size, *tuple(port.shape)[1:]) for size in (*bounds, bounds[1])))
            config.add_optimization_profile(profile)
        path.write_bytes(builder.build_serialized_network(network, config))
    source.unlink()
    return path


def for_backend(backend, folder, **options):
    """The network in the format that a back end is best known for."""
    if backend == "tflite":
        return tflite_file(folder / "tiny.tflite", **options)
    if backend == "tensorrt":
        return engine_file(folder / "tiny.engine", **options)
    if backend == "openvino":
        return ir_file(folder / "tiny.xml", **options)
    return onnx_file(folder / "tiny.onnx", convolutional=backend == "native", **options)
