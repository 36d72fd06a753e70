import numpy as np

from reidrt.parity import is_tie


def ties_in(lead, spread):
    """The share of 500 seeded races of 25 turns that are called a tie."""
    races = np.random.default_rng(0).lognormal(0, spread, (500, 2, 25))
    return np.mean([is_tie(np.median(slow * lead) / np.median(fast), slow * lead, fast) for slow, fast in races])


def test_equals_tie_on_a_noisy_machine():
    assert ties_in(1.0, spread=0.2) > 0.95


def test_a_small_lead_ties_even_on_a_quiet_machine():
    assert ties_in(1.03, spread=0.001) == 1


def test_a_clear_lead_is_no_tie():
    assert ties_in(1.5, spread=0.2) < 0.05
