"""A stand-in for TensorRT. Its plans hold an ONNX graph, which the CPU computes in stream order.

It reaches device memory through CUDA calls alone, so it works on the real driver as on the stand-in.
Like TensorRT, it fails by returning False or None and logging why. tests/vendor holds it to the real names.
"""

import ctypes
import enum
import hashlib
import json
import types
from typing import NamedTuple

import numpy as np
import onnx

from reidrt.onnx_graphs import reference_session
from tests.support import tensorrt_8

DataType = enum.Enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8")
TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
TensorFormat = enum.Enum("TensorFormat", "LINEAR CHW4")
_KINDS = {"float32": "FLOAT", "float16": "HALF", "int8": "INT8", "int32": "INT32", "uint8": "UINT8"}


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)


class Tensor(NamedTuple):
    name: str
    shape: tuple
    dtype: np.dtype


def tensors(values):
    return [
        Tensor(
            value.name,
            tuple(side.dim_value or -1 for side in value.type.tensor_type.shape.dim),
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
        )
        for value in values
    ]


class World:
    """What one stand-in module's objects share, and the faults that a test can switch on."""

    def __init__(self, driver, launch, version):
        self.driver, self.launch, self.version = driver, launch, version
        self.logger, self.misuses, self.builds, self.batches = None, [], [], []
        self.refused = set()
        """Names of methods that fail from now on."""
        self.capture = "works"
        """Or "refused", or "spoiled" by a synchronise."""
        self.distort = lambda rows: rows

    def cuda(self, function, *arguments):
        status, *results = getattr(self.driver, function)(*arguments)
        if status:
            self.misuses.append(f"{function}: {status.name}")
            raise AssertionError(self.misuses[-1])
        return results[0] if results else None

    def gpu(self):
        """The current device, of which there must be one."""
        return self.cuda("cuDeviceGetName", 64, self.cuda("cuCtxGetDevice")).partition(b"\0")[0].decode()

    def error(self, message, result=None):
        self.logger.log(ILogger.Severity.ERROR, message)
        return result

    def plan(self, model, *, profile=None, **fields):
        """Fields: name, version, gpu, host_code, format."""
        graph = model.SerializeToString()
        header = {"version": self.version, "profile": profile, "digest": hashlib.sha256(graph).hexdigest(), **fields}
        return b"ftrt" + json.dumps(header).encode() + b"\n" + graph


class Runtime:
    world = None

    def __init__(self, logger):
        self.world.logger = self.world.logger or logger
        self.world.gpu()
        self.engine_host_code_allowed = False

    def deserialize_cuda_engine(self, serialized_engine):
        world, (text, _, graph) = self.world, bytes(serialized_engine).partition(b"\n")
        if not text.startswith(b"ftrt") or not graph:
            return world.error("Serialization assertion failed. Magic tag does not match")
        header = json.loads(text[4:])
        if header["digest"] != hashlib.sha256(graph).hexdigest():
            return world.error("Serialization assertion failed. Size specified in header does not match archive size")
        if header["version"] != world.version:
            return world.error("Serialization assertion failed. Version tag does not match")
        if header.get("gpu", world.gpu()) != world.gpu():
            return world.error("The engine plan file is generated on an incompatible device")
        if header.get("host_code") and not self.engine_host_code_allowed:
            return world.error("Cannot deserialize engine with lean runtime: IRuntime::getEngineHostCodeAllowed()")
        return ICudaEngine(world, header, graph)


class ICudaEngine:
    def __init__(self, world, header, graph):
        self._world, self._header, self._gpu = world, header, world.gpu()
        model = onnx.load_from_string(graph)
        self._run = reference_session(model)
        self._inputs, self._outputs = tensors(model.graph.input), tensors(model.graph.output)
        self._tensors = {tensor.name: tensor for tensor in self._outputs + self._inputs}  # The order means nothing.
        self.name, self.num_io_tensors = header.get("name", "Unnamed Network 0"), len(self._tensors)
        self._weights = world.cuda("cuMemAlloc", len(graph))

    def __del__(self):
        self._world.cuda("cuMemFree", self._weights)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._tensors[name] in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType[_KINDS[self._tensors[name].dtype.name]]

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_format(self, name):
        return TensorFormat[self._header.get("format", "LINEAR")]

    def get_tensor_profile_shape(self, name, profile_index):
        return self._header["profile"] or [self._tensors[name].shape] * 3

    def create_execution_context(self):
        if "create_execution_context" in self._world.refused:
            return self._world.error("Cuda Runtime (out of memory)")
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._world, (self._input,) = engine, engine._world, engine._inputs
        self._shape, self._addresses, self._staging = self._input.shape, {}, {}

    def __del__(self):
        for address, _ in self._staging.values():
            self._world.cuda("cuMemFreeHost", address)

    def set_input_shape(self, name, shape):
        least, _, most = self._engine.get_tensor_profile_shape(name, 0)
        fits = len(shape) == len(least) and all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True))
        if not fits or "set_input_shape" in self._world.refused:
            return self._world.error(f"Dimensions {shape} do not satisfy any optimization profile", False)
        self._shape = tuple(shape)
        return True

    def get_tensor_shape(self, name):
        declared = self._engine.get_tensor_shape(name)
        if name == self._input.name:
            return self._shape
        return (self._shape[0] if declared[0] < 0 else declared[0], *declared[1:])

    def set_tensor_address(self, name, memory):
        if type(memory) is not int or memory % 256 or "set_tensor_address" in self._world.refused:
            return self._world.error(f"The address of {name} is not aligned", False)
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        world, engine = self._world, self._engine
        if type(stream_handle) is not int or not stream_handle or world.gpu() != engine._gpu:
            world.misuses.append("The default stream, or another device")
        if -1 in self._shape or set(self._addresses) != set(engine._tensors) or "execute_async_v3" in world.refused:
            return world.error("Not all shapes and addresses are set", False)
        if world.capture != "works" and world.cuda("cuStreamIsCapturing", stream_handle):
            if world.capture == "spoiled":
                world.driver.cuStreamSynchronize(stream_handle)
            return world.error("This engine cannot be captured", False)
        source, results = self._stage(self._input), [self._stage(tensor) for tensor in engine._outputs]
        run, name = engine._run, self._input.name

        def kernel():
            world.batches.append(len(source))
            for result, values in zip(results, run({name: source}), strict=True):
                result[...] = world.distort(values)

        world.cuda("cuMemcpyDtoHAsync", source.ctypes.data, self._addresses[name], source.nbytes, stream_handle)
        world.launch(stream_handle, kernel)
        for tensor, result in zip(engine._outputs, results, strict=True):
            address = self._addresses[tensor.name]
            world.cuda("cuMemcpyHtoDAsync", address, result.ctypes.data, result.nbytes, stream_handle)
        return True

    def _stage(self, tensor):
        """Pinned memory, allocated when a shape first runs, which a capture would not allow."""
        shape = self.get_tensor_shape(tensor.name)
        if (tensor.name, shape) not in self._staging:
            size = int(np.prod(shape)) * tensor.dtype.itemsize
            address = int(self._world.cuda("cuMemHostAlloc", size, 0))
            view = np.frombuffer((ctypes.c_byte * size).from_address(address), tensor.dtype).reshape(shape)
            self._staging[tensor.name, shape] = address, view
        return self._staging[tensor.name, shape][1]


class INetworkDefinition:
    def __init__(self, flags):
        self._flags, self._model, self.name = flags, None, "Unnamed Network 0"

    def get_input(self, index):
        return tensors(self._model.graph.input)[index]

    @property
    def num_layers(self):
        return len(self._layers)

    def get_layer(self, index):
        return self._layers[index]


class Version8Layer:
    """One for each node. Later versions take a layer's precision from the graph."""

    def __init__(self, node):
        self.kind, self.precision, self.output_type = node.op_type, None, None
        self._output = types.SimpleNamespace(name=node.output[0], dtype=DataType.FLOAT)

    def get_output(self, index):
        return self._output

    def set_output_type(self, index, dtype):
        self.output_type = dtype


class ParserError:
    def __init__(self, text):
        self._text = text

    def desc(self):
        return self._text


class OnnxParser:
    world = None

    def __init__(self, network, logger):
        self._network, self.num_errors = network, 0

    def parse(self, model):
        self._network._model = onnx.load_from_string(model)
        self._network._layers = list(map(Version8Layer, self._network._model.graph.node))
        self._errors = tensorrt_8.faults(self._network._model) if self.world.version.startswith("8") else []
        if "parse" in self.world.refused:
            self._errors.append("Plugin not found, are the plugin name, version, and namespace correct?")
        self.num_errors = len(self._errors)
        return not self.num_errors

    def get_error(self, index):
        return ParserError(self._errors[index])


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max):
        self._shapes = min, opt, max


class ITimingCache:
    def __init__(self, content):
        self._content = bytes(content)

    def serialize(self):
        return self._content


class IBuilderConfig:
    def __init__(self):
        self._flags, self._profile, self._timings = {"TF32"}, None, None
        self._target = None

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def add_optimization_profile(self, profile):
        self._profile = profile._shapes
        return 0

    def create_timing_cache(self, serialized_timing_cache):
        return None if serialized_timing_cache.strip(b"t") else ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache
        return True


class RtxBuilderConfig(IBuilderConfig):
    """TensorRT-RTX's configuration, which also names the GPUs to build for."""

    def set_compute_capability(self, compute_capability, index):
        self._target = compute_capability.name
        return index < self.num_compute_capabilities


class Builder:
    world = None

    def __init__(self, logger):
        self.world.logger = self.world.logger or logger
        self.world.gpu()

    def create_network(self, flags):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        world, shape, profile = self.world, network.get_input(0).shape, config._profile
        if "build_serialized_network" in world.refused:
            return world.error("Could not find any implementation for node")
        if world.version.startswith("8") and not network._flags & 1:
            return world.error("This version of TensorRT only supports networks with an explicit batch")
        if -1 in shape and not profile:
            return world.error("Network has dynamic inputs, but no optimization profile has been defined")
        if profile and any(side != -1 and len({side, *ends}) > 1 for side, *ends in zip(shape, *profile, strict=True)):
            return world.error(f"kMIN dimensions in profile 0 are {profile[0]} but input has static dimensions")
        timings = config._timings or ITimingCache(b"")
        world.builds.append(
            {"flags": config._flags, "profile": profile, "timings": timings.serialize(), "target": config._target}
        )
        world.layers = network._layers
        timings._content += b"t"
        return memoryview(world.plan(network._model, profile=profile, name=network.name, gpu=world.gpu()))


def module(driver, launch, version):
    """`launch(stream, function)` runs a Python function in stream order."""
    made, major = types.ModuleType("tensorrt"), int(version.partition(".")[0])
    made.__version__, made._world = version, World(driver, launch, version)
    creation = {"EXPLICIT_BATCH": 0} if major < 11 else {}
    made.NetworkDefinitionCreationFlag = enum.IntEnum(
        "NetworkDefinitionCreationFlag", creation | ({"STRONGLY_TYPED": 1 if major == 10 else 0} if major > 8 else {})
    )
    made.BuilderFlag = enum.Enum("BuilderFlag", "TF32" if major > 10 else "FP16 INT8 TF32 OBEY_PRECISION_CONSTRAINTS")
    for kind in (Runtime, Builder, OnnxParser):
        setattr(made, kind.__name__, type(kind.__name__, (kind,), {"world": made._world}))
    for kind in (
        *(DataType, TensorIOMode, TensorFormat, ILogger, ICudaEngine, IExecutionContext, INetworkDefinition),
        *(ParserError, IOptimizationProfile, ITimingCache, IBuilderConfig),
    ):
        setattr(made, kind.__name__, kind)
    return made
