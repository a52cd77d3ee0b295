"""Commits that do not build, crash, hang or time out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search.simulation import blamed, lab


def skipped(result):
    return [commit for commits, verdict in result.verdicts if verdict == "skip" for commit in commits]


def test_skips_elsewhere_do_not_matter():
    assert blamed(lab(256, {40: 0.8}, broken=range(100, 200)).solve()) == [[40]]


def test_a_long_broken_stretch_is_blamed_whole_without_building_it_all():
    world = lab(2000, {900: 0.8}, broken=range(700, 1300))
    assert blamed(world.solve()) == [list(range(700, 1301))]
    assert len(world.builds) < 35


def test_nothing_between_the_ends_builds():
    assert blamed(lab(6, {3: 0.8}, broken=range(1, 5)).solve()) == [[1, 2, 3, 4, 5]]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sets(st.integers(1, 38), max_size=15), st.integers(1, 39))
def test_a_culprit_reaches_back_over_skips_only(broken, commit):
    (commits,) = blamed(lab(40, {commit: 0.7}, broken=broken).solve())
    assert commit in commits
    assert set(commits[:-1]) <= broken


@pytest.mark.parametrize("runs", [0, 1, 4])
@pytest.mark.parametrize(("crashing", "culprit"), [(49, [49, 50]), (50, [50, 51])])
def test_a_commit_can_crash_after_it_was_timed(runs, crashing, culprit):
    result = lab(100, {50: 0.8}, crashes_after={crashing: runs}).solve()
    assert (blamed(result), skipped(result)) == ([culprit], [crashing])


def test_timeouts_are_slow_when_the_bad_end_times_out():
    result = lab(64, {40: 0.01}, limit=5).solve()
    assert (blamed(result), skipped(result)) == ([[40]], [])
    change = result.culprits[0].changes["speed"]
    assert change.bound
    assert change.change == pytest.approx(1 / 5 - 1, abs=0.01)


def test_timeouts_are_slow_when_the_bad_end_comes_near_the_limit():
    result = lab(64, {20: 0.19, 50: 1.1}, limit=5).solve()
    assert (blamed(result), skipped(result)) == ([[20]], [])


def test_crossing_the_limit_by_a_hair_is_not_a_second_culprit():
    assert blamed(lab(64, {20: 0.201, 50: 0.99}, limit=5).solve()) == [[20]]


def test_a_speedup_can_end_timeouts():
    result = lab(64, {40: 100}, limit=0.05).solve(find="speedup")
    assert blamed(result) == [[40]]
    assert result.culprits[0].changes["speed"].bound


def test_a_hang_is_skipped_after_one_retry():
    world = lab(65, {50: 0.8}, limit=10, hanging=[32])
    result = world.solve()
    assert (blamed(result), skipped(result)) == ([[50]], [32])
    assert world.runs.count(32) == 2
    assert not result.culprits[0].changes["speed"].bound


@pytest.mark.parametrize(("options", "end"), [({"hanging": [0], "limit": 10}, 0), ({"limit": 1.5}, 63)])
def test_an_end_that_times_out_without_being_slow_ends_the_search_after_one_retry(options, end):
    world = lab(64, {40: 0.5}, **options)
    result = world.solve()
    assert (result.outcome, skipped(result)) == ("inconclusive", [end])
    assert world.runs.count(end) == 2
