"""Whether two revisions differ."""

import math

import pytest

from perfbisect.search import Build, Built, Goal, Result, Search, Skipped
from search.simulation import Lab, blamed, gaussian, lab, levels


def test_the_first_step_builds_both_ends():
    search = lab(50, {}).search()
    assert search.next() == Build((0, 49))
    assert search.ends_differ() is None
    assert search.result().outcome == "inconclusive"
    assert search.result().ends == {}


def test_equal_ends_are_no_regression():
    world = lab(50, {})
    search = world.search()
    result = world.solve(search)
    assert (result.outcome, result.verdicts) == ("no-regression", ((range(50), "good"),))
    assert -0.03 < result.ends["speed"].interval[0] < 0 < result.ends["speed"].interval[1]
    assert search.ends_differ() is False
    assert world.builds == [0, 49]


@pytest.mark.parametrize("factor", [0.985, 1.5])
def test_a_small_loss_or_a_gain_is_no_regression(factor):
    result = lab(50, {20: factor}).solve()
    assert result.outcome == "no-regression"
    assert result.ends["speed"].real is (factor > 1)


def test_identical_ends_need_no_runs():
    world = lab(50, {}, identity=lambda _: "same")
    assert world.solve().outcome == "no-regression"
    assert world.runs == []


def test_adjacent_ends_are_compared_once():
    world = lab(2, {1: 0.8})
    result = world.solve()
    assert blamed(result) == [[1]]
    assert result.culprits[0].changes == result.ends
    assert len({step.tag for step in world.steps[1:]}) == 1
    assert result.verdicts == ((range(1), "good"), (range(1, 2), "bad"))


@pytest.mark.parametrize(("factor", "outcome"), [(1, "no-regression"), (0.9, "found"), (1 / 3, "found")])
@pytest.mark.parametrize("noise", [0, 0.0005])
def test_ties_are_decided_in_few_runs(factor, outcome, noise):
    world = lab(2, {1: factor}, noise=gaussian(noise), digits=0)
    result = world.solve()
    assert result.outcome == outcome
    assert all(map(math.isfinite, result.ends["speed"].interval))
    assert len(world.runs) <= 12


def test_timings_that_flip_between_two_roundings_are_no_regression():
    assert Lab({"speed": levels(2, {}) / 100 * 20.5}, gaussian(0.003), digits=0).solve().outcome == "no-regression"


def test_a_trade_off_reports_both_metrics():
    world = Lab({"pp": levels(25, {9: 0.47}), "tg": levels(25, {9: 1.6})}, gaussian(0.05))
    (culprit,) = world.solve().culprits
    assert culprit.commits == range(9, 10)
    assert [change.change for change in culprit.changes.values()] == pytest.approx([-0.53, 0.6], rel=0.15)
    assert all(change.real for change in culprit.changes.values())


def test_a_metric_that_is_no_slower_at_the_end_is_not_searched():
    world = Lab({"pp": levels(64, {10: 0.7, 20: 2}), "tg": levels(64, {50: 0.8})})
    assert blamed(world.solve()) == [[50]]


def test_a_skipped_end_ends_the_search():
    search = lab(9, {}).search()
    search.record(Built(0, "a", 1))
    search.record(Skipped(8, 1))
    result = search.next()
    assert isinstance(result, Result)
    assert (result.outcome, result.verdicts[-1]) == ("inconclusive", (range(8, 9), "skip"))


def test_undecided_ends_come_with_a_forecast():
    world = lab(50, {}, noise=gaussian(0.2))
    search = world.search()
    world.advance(search, 100)
    assert search.ends_differ() is None
    assert search.result().runs_to_settle > 300


def test_ends_that_look_different_forecast_the_search_too():
    world = lab(1024, {500: 0.8})
    search = world.search()
    world.advance(search, 7)
    assert search.ends_differ() is None
    assert search.result().builds_to_settle == 10


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="two commits"):
        Search(1, Goal(("speed",)))
    with pytest.raises(ValueError, match="one metric"):
        Goal(())
    with pytest.raises(ValueError, match="between 0 and 1"):
        Goal(("speed",), confidence=1)
