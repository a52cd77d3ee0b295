"""What is built and run: priors, identities, ready builds and relative costs."""

import numpy as np
import pytest

from perfbisect.search import Build, Built
from search.simulation import blamed, gaussian, lab


def solve_with_prior(world, weights):
    search = world.search()
    search.set_prior(weights)
    return world.solve(search)


def test_a_threefold_slowdown_needs_few_runs():
    world = lab(256, {77: 1 / 3}, noise=gaussian(0.03), run_seconds=60, build_seconds=60)
    assert blamed(world.solve()) == [[77]]
    assert len(world.builds) == 10
    assert len(world.runs) <= 40


def test_only_the_ratio_of_the_costs_matters():
    quick, slow = (lab(256, {77: 0.9}, run_seconds=unit, build_seconds=8 * unit) for unit in (2**-8, 2**8))
    assert blamed(quick.solve()) == blamed(slow.solve()) == [[77]]
    assert quick.steps == slow.steps


def test_dear_builds_buy_more_runs_and_none_is_wasted():
    totals = {}
    for seconds in (0.01, 100):
        worlds = [lab(256, {77: 0.88}, noise=gaussian(0.05), build_seconds=seconds, seed=seed) for seed in range(5)]
        assert all(blamed(world.solve()) == [[77]] for world in worlds)
        totals[seconds] = sum(len(world.builds) for world in worlds), sum(len(world.runs) for world in worlds)
    assert totals[100][0] <= min(52, totals[0.01][0])
    assert totals[100][1] > totals[0.01][1]


def test_a_prime_suspect_is_built_with_its_parent_at_once():
    world, weights = lab(1000, {600: 0.7}), np.ones(1000)
    weights[600] = 3000
    assert blamed(solve_with_prior(world, weights)) == [[600]]
    assert [step.commits for step in world.steps if isinstance(step, Build)] == [(0, 999), (599, 600)]


def test_a_probe_doubles_as_one_side_of_a_likely_confirmation():
    world, weights = lab(25, {4: 0.5}), np.ones(25)
    weights[[4, 15]] = 24, 19
    assert blamed(solve_with_prior(world, weights)) == [[4]]
    assert world.builds == [0, 24, 4, 3]


@pytest.mark.parametrize("weight", [1e-3, 0])
def test_a_misleading_prior_costs_only_time(weight):
    weights = np.ones(256)
    weights[[30, 200]], weights[77] = 1000, weight
    assert blamed(solve_with_prior(lab(256, {77: 0.85}), weights)) == [[77]]


def test_probes_halve_the_prior_and_name_a_likely_next():
    world, weights = lab(1000, {950: 0.7}), np.full(1000, 1e-6)
    weights[900:] = 1
    solve_with_prior(world, 1e9 * weights)
    first = [step for step in world.steps if isinstance(step, Build)][1]
    assert first.commits[0] in (949, 950)
    assert len(first.likely_next) == 1
    assert first.likely_next[0] in range(920, 980)


def test_identical_programs_share_their_runs():
    world = lab(256, {130: 0.8}, identity=lambda commit: commit // 130)
    assert blamed(world.solve()) == [[130]]
    assert {129, 130} <= set(world.builds)
    assert set(world.runs) == {0, 255}


def test_commits_that_change_no_input_are_passed_over():
    world = lab(256, {128: 0.8}, identity=lambda commit: commit // 16)
    assert blamed(solve_with_prior(world, np.where(np.arange(256) % 16, 1e-3, 1))) == [[128]]
    assert len(world.builds) <= 8


def test_a_revert_restores_the_program():
    world = lab(64, {20: 0.5, 40: 2, 42: 0.8}, identity=lambda commit: (20 <= commit < 40) + 2 * (commit >= 42))
    assert blamed(world.solve()) == [[42]]


@pytest.mark.parametrize(("ready", "builds"), [(range(256), 0), (range(0, 256, 4), 2), ([1, 2, 254], 8)])
def test_commits_that_are_built_already_are_preferred(ready, builds):
    world = lab(256, {77: 0.8})
    search = world.search()
    while not search.ends_differ():
        world.advance(search, 1)
    for commit in ready:
        search.record(Built(commit, str(commit), 0.0))
    assert blamed(world.solve(search)) == [[77]]
    assert len(world.builds) == 2 + builds
    assert len(set(world.runs)) <= 13


@pytest.mark.parametrize("weights", [np.ones(8), np.full(9, -1.0), np.full(9, np.nan)])
def test_a_bad_prior_is_refused(weights):
    with pytest.raises(ValueError, match="prior"):
        lab(9, {}).search().set_prior(weights)
