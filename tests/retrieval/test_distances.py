import numpy as np
import pytest

from reidrt import InputError, distances

A, B = [[3, 4], [0, 2]], [[6, 8], [-3, -4], [4, -3]]


def test_by_hand():
    np.testing.assert_allclose(distances(A, B), [[0, 2, 1], [0.2, 1.8, 1.6]], atol=1e-6)
    np.testing.assert_allclose(distances(A, B, metric="euclidean") ** 2, [[25, 100, 50], [72, 45, 41]], rtol=1e-6)
    assert distances(A[0], B).shape == (1, 3) and distances(A, B).dtype == np.float32


def test_close_rows_keep_their_precision():
    rows = np.random.default_rng(0).normal(5, 1, (20, 512)).astype(np.float32)
    before = rows.copy()
    assert distances(rows, rows, metric="euclidean").diagonal().max() < 1e-5
    assert distances(rows, rows).min() >= 0
    assert np.array_equal(rows, before)


def test_more_rows_than_one_block():
    a, b = np.arange(3000.0)[:, None], np.arange(2000.0)[:, None]
    assert np.array_equal(distances(a, b, metric="euclidean"), np.abs(a - b.T))


def test_invalid_rows_are_no_evidence():
    result = distances([[3, 4], [np.nan, 0]], B, valid_a=[True, False], valid_b=np.array([True, False, True]))
    np.testing.assert_allclose(result, [[0, np.nan, 1], [np.nan] * 3], atol=1e-6)


def test_nothing():
    assert distances(np.empty((0, 2)), B, valid_a=[]).shape == (0, 3)
    assert distances(A, []).shape == (2, 0)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ([[1, 2, 3]], {}, "hold 3 values and rows of b hold 2"),
        ([[1, 2], [0, 0]], {}, "Row 1 of a is non-finite or all zero"),
        ([[np.inf, 2]], {"metric": "euclidean"}, "Row 0 of a"),
        ([A], {}, "has shape"),
        (None, {}, "array of numbers"),
        (A, {"metric": "l1"}, "Unknown metric"),
        (A, {"valid_a": [True]}, "must be 2 booleans"),
        (A, {"valid_a": [0, 1]}, "must be 2 booleans"),
    ],
)
def test_refused(a, options, message):
    with pytest.raises(InputError, match=message):
        distances(a, B, **options)
