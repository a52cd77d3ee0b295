"""The state follows from the observations alone, and can be read at any time."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.search import Built, Result, Search
from search.simulation import Lab, blamed, gaussian, lab, levels


def eventful(seed: int = 0) -> Lab:
    rates = {"pp": levels(128, {30: 0.8, 60: 0.6, 70: 1 / 0.6}), "tg": levels(128, {100: 0.85})}
    return Lab(rates, gaussian(0.02), seed, identity=lambda commit: commit // 2, broken=range(90, 96))


def replay(world: Lab) -> Search:
    search = world.search()
    for observation in world.log:
        search.record(observation)
    return search


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 200), st.integers(0, 100))
def test_a_replay_reaches_the_same_state(steps, seed):
    world, weights = eventful(seed), np.random.default_rng(seed).exponential(size=128)
    search = world.search()
    search.set_prior(weights)
    world.advance(search, steps)
    resumed = replay(world)
    resumed.set_prior(weights)
    assert (resumed.next(), resumed.result()) == (search.next(), search.result())


def test_a_finished_search_replays_to_its_answer():
    world = eventful()
    result = world.solve()
    assert blamed(result) == [[30], [100]]
    assert replay(world).next() == replay(world).result() == result


@pytest.mark.parametrize("steps", [2, 7, 18, 25, 40, 45])
def test_hours_may_pass_and_the_machine_may_change_between_two_runs(steps):
    world = lab(128, {77: 0.85}, noise=lambda rng, time: -0.4 * (time > 20_000) + rng.normal(0, 0.01))
    world.advance(world.search(), steps)
    world.now += 20_000
    assert blamed(world.solve(replay(world))) == [[77]]


def test_a_rebuild_with_other_bytes_keeps_the_runs():
    world = lab(128, {77: 0.85})
    result = world.solve()
    world.log.append(Built(0, "rebuilt", 10))
    assert replay(world).result().culprits == result.culprits


def test_every_intermediate_result_is_well_formed():
    world = eventful()
    search = world.search()
    while not isinstance(search.next(), Result):
        world.advance(search, 1)
        result = search.result()
        ranges = [commits for commits, _ in result.verdicts]
        assert (ranges[0].start, ranges[-1].stop) == (0, 128)
        assert all(one.stop == other.start for one, other in pairwise(ranges))
        assert (result.outcome == "found") == bool(result.culprits or result.slides)
        assert bool(result.ends) == bool(search.ends_differ())
        assert all(one.probability >= other.probability for one, other in pairwise(result.suspects))


def test_a_search_that_is_cut_short_gives_suspects_and_a_forecast():
    world = lab(1024, {700: 0.8})
    search = world.search()
    while len(world.builds) < 6:
        world.advance(search, 1)
    result = search.result()
    assert result.outcome == "inconclusive"
    assert 700 in result.suspects[0].commits
    assert result.suspects[0].probability > 0.9
    assert result.builds_to_settle in range(6, 9)
    assert result.runs_to_settle > 10
    assert [verdict for _, verdict in result.verdicts] == ["good", "unknown", "bad"]


def test_the_first_culprit_is_confirmed_before_the_second_is_narrowed():
    world = lab(1024, {200: 0.8, 900: 0.8})
    search = world.search()
    while not (result := search.result()).culprits:
        world.advance(search, 1)
    assert result.outcome == "found"
    assert len(world.builds) == 12
    assert result.unexplained["speed"] == pytest.approx(-0.2, abs=0.03)
    assert len(result.suspects[0].commits) > 500
