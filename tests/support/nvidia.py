"""Fixtures that put TensorRT and CUDA in place, as stand-ins or for real."""

import ctypes
import gc
import sys
from contextlib import contextmanager

import pytest

from reidrt import BackendUnavailableError
from reidrt.backends.cuda import Gpu
from reidrt.backends.tensorrt import toolkit

# Each value names a fixture.
ON_REAL_CUDA = pytest.param("real_cuda", marks=pytest.mark.gpu)
ON_REAL_TENSORRT = pytest.param("real_tensorrt", marks=pytest.mark.gpu)


@contextmanager
def _installed(monkeypatch, driver, launch, version):
    from tests.support import fake_tensorrt

    module = fake_tensorrt.module(driver, launch, version)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    yield module._world
    gc.collect()
    assert module._world.misuses == []


@pytest.fixture
def fake_driver(monkeypatch):
    """Afterwards, everything must have been freed, and this thread's context must be as it was."""
    from tests.support.fake_cuda import Driver

    driver = Driver()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
    yield driver
    gc.collect()
    assert (driver.misuses, [thing.kind for thing in driver.things.values()], driver.stack) == ([], [], [])


@pytest.fixture
def tensorrt_version():
    return "11.4.0"


@pytest.fixture
def stand_ins(monkeypatch, fake_driver, tensorrt_version, cache):
    """Both stand-ins. It gives TensorRT's `World`."""
    with _installed(monkeypatch, fake_driver, fake_driver.launch, tensorrt_version) as world:
        yield world


@pytest.fixture
def real_gpu():
    return Gpu("cuda")  # Whoever asks for these tests expects a GPU, so having none is a failure.


@pytest.fixture
def real_cuda(monkeypatch, real_gpu, tensorrt_version, cache):
    """The stand-in for TensorRT, on the real driver."""
    # Not through cuda-bindings, whose callbacks run only once and so cannot be part of a graph.
    native, kernels = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), []

    def launch(stream, kernel):
        kernels.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: kernel()))
        assert native.cuLaunchHostFunc(ctypes.c_void_p(stream), kernels[-1], None) == 0

    with _installed(monkeypatch, real_gpu.api, launch, tensorrt_version) as world:
        yield world


@pytest.fixture
def real_tensorrt(real_gpu):
    try:
        toolkit.usable("cuda", building=True)
    except BackendUnavailableError as error:
        pytest.skip(str(error))
