import numpy as np
import pytest

from reidrt.parity.comparison import compare

RANDOM = np.random.default_rng(0)
ROWS = np.maximum(RANDOM.normal(0, 1, (20, 512)), 0).astype(np.float32)  # Half are exactly 0, as after a ReLU.
NOISE = RANDOM.normal(0, 1, ROWS.shape).astype(np.float32)


def test_a_gap_of_0_0007_fails_element_wise_and_passes_here():
    rows = ROWS + 7e-4 * NOISE / np.abs(NOISE).max()
    assert not np.allclose(rows, ROWS, rtol=1e-3, atol=1e-5)
    assert compare(rows, ROWS, "fp32").ok


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_swapped_rows_fail(precision):
    assert "the worst cosine" in compare(ROWS[[1, 0, *range(2, 20)]], ROWS, precision).shortfalls[0]


def test_a_wrong_length_fails_in_fp32():
    assert compare(2 * ROWS, ROWS, "fp32").shortfalls == ("an embedding is off by 100.0% of its length",)


def test_limits_follow_the_precision():
    assert [compare(ROWS + 0.02 * NOISE, ROWS, p).ok for p in ("fp32", "fp16", "int8")] == [False, True, True]


def test_rows_that_shrink_together_fail_though_each_cosine_passes():
    expected = ROWS + 2.5
    parity = compare(0.3 * expected + 0.7 * expected.mean(axis=0), expected, "int8")
    assert parity.worst_cosine > 0.98 and "distances between crops change" in parity.shortfalls[0]


def test_figures_by_hand():
    parity = compare(np.array([[1, 0], [0, 1], [1, 0]], "f"), np.array([[1, 0], [0, 1], [0, 1]], "f"), "int8")
    found = (
        parity.mean_cosine,
        parity.worst_cosine,
        parity.relative_error,
        parity.distance_error,
        parity.neighbours_kept,
    )
    assert found == pytest.approx((2 / 3, 0, 2**0.5, 1, 1 / 3))
