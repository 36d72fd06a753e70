"""The kernels against NumPy, on each instruction set of this machine."""

import ctypes
import ctypes.util
from contextlib import closing

import numpy as np
import pytest

from reidrt.backends.native import catalog
from reidrt.backends.native.bounds import BoundsError
from reidrt.backends.native.layers import Layers, in_running_order, pool, stem
from reidrt.backends.native.library import usable_instruction_sets
from reidrt.backends.native.plan import MAX_PARTS, Activation, Window
from reidrt.backends.native.planner import make_plan
from reidrt.backends.native.runner import Engine, PlanRunner
from tests.support.native.networks import in_numpy, random_network, with_int16_throughout

AS_THEY_ARE = np.array([np.ones(3), np.zeros(3)])
WITH_INT16 = [found for found in usable_instruction_sets() if found.has_int16]


@pytest.fixture(params=usable_instruction_sets(), ids=lambda found: found.name)
def isa(request):
    return request.param


def run(isa, plan, crop, parts=1, scaling=AS_THEY_ARE):
    with closing(PlanRunner(Engine(isa, plan, parts, crop.shape[:2], scaling), 1)) as runner:
        for arena in runner._arenas:
            arena[:] = np.nan  # Whatever is read before it is written shows.
        runner.buffer[0] = crop
        return runner(runner.buffer)[0][0]


@pytest.mark.parametrize("seed", range(120))
def test_random_networks_match_numpy_on_any_number_of_threads(isa, seed):
    network, crop = random_network(seed, isa.lanes)
    expected = in_numpy(network, crop)
    plan = make_plan(network, isa.lanes)
    alone, *shared = (run(isa, plan, crop, parts) for parts in range(1, MAX_PARTS + 1))
    np.testing.assert_allclose(alone, expected, rtol=1e-4, atol=1e-4)
    assert all(np.array_equal(alone, rows) for rows in shared)


@pytest.mark.parametrize("isa", WITH_INT16, ids=lambda found: found.name)
@pytest.mark.parametrize("seed", range(60))
def test_so_do_they_with_integer_products(isa, seed):
    network, crop = random_network(seed, isa.lanes)
    expected = in_numpy(network, crop)
    plan = make_plan(with_int16_throughout(network, isa.lanes), isa.lanes)
    alone, *shared = (run(isa, plan, crop, parts) for parts in range(1, MAX_PARTS + 1))
    assert np.linalg.norm(alone - expected) <= 1e-3 * np.linalg.norm(expected)
    assert all(np.array_equal(alone, rows) for rows in shared)


def test_the_random_networks_use_every_kernel():
    networks = [random_network(seed, 8)[0] for seed in range(20)]
    networks += [with_int16_throughout(random_network(seed, 8)[0], 8) for seed in range(20)]
    used = {layer.kernel for found in networks for layer in in_running_order([found.features[-1][0]])}
    assert used == set(catalog.KERNELS)


@pytest.mark.parametrize("seed", range(30))
def test_nan_reaches_the_result(isa, seed):
    network, crop = random_network(seed, isa.lanes)
    if isa.has_int16 and seed % 2:
        with_int16_throughout(network, isa.lanes)
    assert np.isnan(run(isa, make_plan(network, isa.lanes), crop, scaling=AS_THEY_ARE * (1, np.nan, 1))).all()


@pytest.mark.parametrize("position", range(0, 31 * 24, 37))
def test_a_maximum_keeps_a_single_nan(isa, position):
    """One byte overflows to infinity, and the stem makes NaN of that in a few pixels."""
    first = stem(np.zeros((1, 148)), (31, 24), isa.lanes)
    first.activation = Activation.RELU6
    pooled = pool(catalog.MAX_POOL, first.output, Window(3, 3, 2, 2, 1))
    plan = make_plan(Layers([(pool(catalog.MAX_POOL, pooled.output, Window(8, 6)), 0)], AS_THEY_ARE, False), isa.lanes)
    crop = np.zeros((31, 24, 3), np.uint8)
    crop[divmod(position, 24)] = 255
    assert np.isnan(run(isa, plan, crop, scaling=AS_THEY_ARE * 1e37)).all()


def test_the_floating_point_mode_is_left_as_it_was(isa):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    network, crop = random_network(0, isa.lanes)
    plan = make_plan(network, isa.lanes)
    usual = run(isa, plan, crop)
    assert np.float32(1e-38) / np.float32(8) > 0  # Denormals are not flushed.
    towards_zero = 0xC00 if isa.cpu_features else 0xC00000
    libm.fesetround(towards_zero)
    try:
        rows = run(isa, plan, crop)
        third = np.float32(1) / np.float32(3)
    finally:
        libm.fesetround(0)
    assert third < np.float32(1) / np.float32(3)
    np.testing.assert_allclose(rows, usual, rtol=1e-4, atol=1e-5)


def with_kernel(steps, number):
    changed = steps.copy()
    changed["kernel"][-1] = number
    return changed


@pytest.mark.parametrize(
    "damage",
    [
        lambda found: found._replace(arena_vectors=found.arena_vectors // 2),
        lambda found: found._replace(features=found.features + 16 * found.arena_vectors),
        lambda found: found._replace(calls=found.calls + np.int32([0, 0, 1])),
        lambda found: found._replace(calls=found.calls.astype(np.int64)),
        lambda found: found._replace(steps=found.steps[:-1]),
        lambda found: found._replace(steps=with_kernel(found.steps, len(catalog.KERNELS))),
        lambda found: found._replace(task_starts=found.task_starts + np.int32(1)),
    ],
)
def test_a_plan_that_reaches_outside_is_refused(isa, damage):
    network, crop = random_network(1, isa.lanes)
    plan = make_plan(network, isa.lanes)
    with pytest.raises(BoundsError):
        run(isa, plan._replace(schedules=[damage(plan.schedules[0])]), crop)


def test_short_weights_and_another_size_are_refused(isa):
    network, crop = random_network(1, isa.lanes)
    plan = make_plan(network, isa.lanes)
    for faulty, pixels in ((plan._replace(weights=plan.weights[:-1]), crop), (plan, crop[:, 1:]), (plan, crop[1:])):
        with pytest.raises(BoundsError):
            run(isa, faulty, pixels)
