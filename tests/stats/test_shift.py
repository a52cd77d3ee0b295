import math
import random
from collections.abc import Callable

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.stats.change import Change
from perfbisect.stats.shift import Shift, forced_side

RESOLUTION = 0.03
NOISES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "gaussian": lambda rng, n: rng.normal(0, 0.03, n),
    "outliers": lambda rng, n: rng.normal(0, 0.01, n) - rng.exponential(0.2, n) * (rng.random(n) < 0.3),
    "two-valued": lambda rng, n: -0.2 * rng.integers(2, size=n),
    "alternating": lambda _, n: 0.1 * (np.arange(n) % 2),
    "trend": lambda _, n: 0.01 * np.arange(n),
    "jumps": lambda rng, n: (rng.normal(0, 0.2, n) * (rng.random(n) < 0.1)).cumsum(),
}


def measure(noise: list[float], theta: float, alpha: float = 0.01, seed: int = 0) -> Shift:
    shift, sides, coin = Shift(alpha, RESOLUTION), [], random.Random(seed)
    for value in noise:
        forced = forced_side(sides, 0)
        sides.append(coin.getrandbits(1) if forced is None else forced)
        shift.add(sides[-1], value + theta * sides[-1], tossed=forced is None)
    return shift


@pytest.mark.parametrize("kind", NOISES)
def test_the_truth_is_seldom_rejected_at_any_time(kind):
    # The interval never widens, so the last one misses if any did.
    rng, trials, alpha = np.random.default_rng(0), 120, 0.2
    intervals = [measure(NOISES[kind](rng, 40).tolist(), -0.07, alpha, seed).interval for seed in range(trials)]
    assert sum(not low <= -0.07 <= high for low, high in intervals) <= alpha * trials


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.floats(-1, 1), min_size=8, max_size=8))
def test_the_error_bound_holds_exactly_over_all_falls_of_the_coin(noise):
    alpha, missed = 0.25, 0.0
    for falls in range(2**6):
        shift, sides = Shift(alpha, RESOLUTION), []
        for run, value in enumerate(noise):
            forced = forced_side(sides, 0)
            sides.append(falls >> (run - 2) & 1 if forced is None else forced)
            shift.add(sides[-1], value, tossed=forced is None)
        missed += (not shift.interval[0] <= 0 <= shift.interval[1]) / 2**6
    assert missed <= alpha


@pytest.mark.parametrize("kind", NOISES)
def test_a_large_shift_is_found_under_every_noise(kind):
    shift = measure(NOISES[kind](np.random.default_rng(1), 60).tolist(), -0.7)
    assert shift.interval[0] <= -0.7 <= shift.interval[1] < -0.4


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(-5, 5), st.integers(0, 1000))
def test_without_noise_the_estimate_is_exact_and_the_interval_narrow(theta, seed):
    shift = measure([4.0] * 16, theta, seed=seed)
    low, high = shift.interval
    assert shift.estimate == pytest.approx(theta, abs=1e-9)
    assert low <= theta <= high
    assert high - low < 0.01 + 0.6 * abs(theta)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(-25, 25), max_size=30), st.integers(0, 1000))
def test_any_values_give_a_finite_interval_around_the_estimate(noise, seed):
    shift = measure(noise, 0, seed=seed)
    assert all(map(math.isfinite, shift.interval))
    assert shift.interval[0] <= shift.estimate <= shift.interval[1]


def test_both_sides_open_and_no_streak_is_long():
    assert [forced_side(sides, 1) for sides in ([], [1], [1, 0], [1, 0, 0, 0])] == [1, 0, None, None]
    assert forced_side([1, 0, 0, 0, 0], 1) == 1


@pytest.mark.parametrize(
    ("estimate", "interval", "real"),
    [
        (-0.1, (-0.2, -0.05), True),
        (0.1, (0.05, 0.2), True),
        (-0.1, (-0.2, 0.01), False),
        (-0.02, (-0.03, -0.01), False),
    ],
)
def test_a_change_is_real_when_it_is_sure_and_matters(estimate, interval, real):
    change = Change.from_logs(estimate, interval, 0.03)
    assert change.real is real
    assert change.change == pytest.approx(math.exp(estimate) - 1)
