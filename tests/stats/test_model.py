import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg.lapack import dpttrf
from scipy.special import ndtr

from perfbisect.stats._gibbs import sample
from perfbisect.stats._walk import absorb
from perfbisect.stats.changepoints import Steps, infer_steps
from perfbisect.stats.levels import estimate_noise, fit_levels

RESOLUTION = 0.03
MATTERS = 1  # the row for changes of at least the resolution


def infer(programs, values, places=None, times=None, shares=None) -> Steps:
    programs = np.asarray(programs)
    places = np.arange(programs.max() + 1) if places is None else np.array(places)
    times = np.arange(len(programs), dtype=float) if times is None else np.array(times, float)
    levels = fit_levels(programs, np.array(values, float), times, places.max() + 1, RESOLUTION)
    shares = np.full(len(places) - 1, 1 / (len(places) - 1)) if shares is None else np.array(shares)
    return infer_steps(levels, places, shares, RESOLUTION)


def test_a_step_is_placed_despite_drift_a_jump_and_outliers():
    rng = np.random.default_rng(0)
    programs, time = rng.integers(5, size=150), np.arange(150)
    machine = 0.002 * time - 0.25 * (time > 70)
    noise = rng.normal(0, 0.01, 150) - 0.3 * (rng.random(150) < 0.1)
    steps = infer(programs, -0.08 * (programs >= 3) + machine + noise)
    assert steps.mean == pytest.approx([0, 0, -0.08, 0], abs=0.015)
    assert steps.falls[MATTERS] == pytest.approx([0, 0, 1, 0], abs=0.05)


def test_runs_hours_apart_do_not_show_a_step():
    programs, values = [0] * 10 + [1] * 10, [0.0] * 10 + [-0.2] * 10
    assert infer(programs, values).falls[MATTERS, 0] > 0.95
    assert infer(programs, values, times=[*range(10), *range(10_000, 10_010)]).falls[MATTERS, 0] < 0.5


def test_one_slow_run_is_doubted_on_a_machine_with_outliers():
    programs = [0, 2] * 15
    values = [-0.1 * (program == 2) - 0.12 * (run % 5 == 0) for run, program in enumerate(programs)]
    once = infer([*programs, 1], [*values, -0.1])
    often = infer([*programs, *[1, 0] * 5], [*values, *[-0.1, 0] * 5])
    assert 0.5 < once.falls[MATTERS, 0] < 0.9 < often.falls[MATTERS, 0]


def test_without_runs_the_prior_decides():
    steps = infer([0, 2] * 10, [0, -0.5] * 10, shares=[0.9, 0.1])
    assert steps.falls[MATTERS, 0] > 0.8 > 0.4 > steps.falls[MATTERS, 1]


def test_a_program_that_returns_has_its_old_level():
    steps = infer([0, 1] * 10, [0, -0.5] * 10, places=[0, 1, 0])
    assert steps.mean == pytest.approx([-0.5, 0.5], abs=0.01)


def test_noise_is_measured_within_programs():
    rng = np.random.default_rng(0)
    programs = rng.integers(2, size=1000)
    noise = estimate_noise(programs, programs + rng.normal(0, 0.05, 1000), np.arange(1000.0), RESOLUTION)
    assert np.sqrt([noise.core, noise.total]) == pytest.approx(0.05, rel=0.1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-20, 20), st.floats(1, 1e4)), min_size=2, max_size=30))
def test_any_runs_give_probabilities(runs):
    programs, values, pauses = zip(*runs, strict=True)
    steps = infer(programs, values, places=range(4), times=np.cumsum(pauses))
    assert np.isfinite([steps.mean, steps.deviation]).all()
    assert (np.minimum(steps.falls, steps.rises) >= 0).all()
    assert (steps.falls + steps.rises <= 1 + 1e-3).all()


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_the_sampler_agrees_with_enumeration(seed):
    rng, count, cuts = np.random.default_rng(seed), 4, np.array([-0.03, 0.015])
    design = rng.normal(0, 10, (6, count))
    precision, potential = design.T @ design, design.T @ (design @ [0, -0.1, 0, 0.03] + rng.normal(size=6))
    variances, odds = np.array([0.004, 0.02, 0.1, 0.6]) ** 2, rng.uniform(0.1, 1, (count, 4))
    crowding = rng.uniform(0.5, 2, count)

    weights, moments = [], []
    for kinds in map(np.array, itertools.product(range(4), repeat=count)):
        covariance = np.linalg.inv(precision + np.diag(1 / variances[kinds]))
        mean, deviation = covariance @ potential, np.sqrt(covariance.diagonal())
        prior = odds[range(count), kinds].prod() * crowding[: np.count_nonzero(kinds)].prod()
        weights.append(prior * np.sqrt(np.linalg.det(covariance / variances[kinds])) * np.exp(mean @ potential / 2))
        tails = ndtr((cuts[:, None] - mean) / deviation)
        moments.append([mean, mean**2 + deviation**2, *tails])

    covariance, sampled = np.linalg.inv(precision + np.eye(count) / variances[0]), np.zeros((4, count))
    sample(
        covariance @ potential,
        covariance,
        np.zeros(count, np.intp),
        variances,
        odds,
        crowding,
        cuts,
        5000,
        sampled,
    )
    assert sampled == pytest.approx(np.average(moments, axis=0, weights=weights), abs=0.02)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(2, 40), st.integers(1, 6))
def test_the_walk_kernel_agrees_with_dense_algebra(runs, count):
    rng = np.random.default_rng(runs)
    programs, weights, links = rng.integers(count, size=runs), rng.exponential(size=runs), rng.exponential(9, runs - 1)
    differences = np.diff(np.eye(runs), axis=0)
    tridiagonal = np.diag(weights) + differences.T * links @ differences
    design, half = np.eye(count)[programs] * weights[:, None], np.zeros((count, count))
    absorb(programs, weights, *dpttrf(tridiagonal.diagonal(), -links)[:2], half)
    assert half + half.T == pytest.approx(design.T @ np.linalg.solve(tridiagonal, design))
