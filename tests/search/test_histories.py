"""What is blamed, in histories of every shape."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.search import Run
from search.simulation import Lab, blamed, gaussian, lab, levels


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.data(), st.integers(2, 300), st.floats(0.2, 0.9), st.sampled_from([0, 0.02]))
def test_one_step_is_found_anywhere(data, size, factor, noise):
    commit = data.draw(st.integers(1, size - 1))
    result = lab(size, {commit: factor}, noise=gaussian(noise), seed=commit).solve()
    assert blamed(result) == [[commit]]
    assert result.verdicts == ((range(commit), "good"), (range(commit, size), "bad"))
    assert result.culprits[0].changes["speed"].change == pytest.approx(factor - 1, abs=0.04)
    assert (result.suspects, result.runs_to_settle, result.builds_to_settle) == ((), 0, 0)


def test_a_culprit_is_confirmed_on_runs_of_its_own_against_its_parent():
    world = lab(100, {37: 0.8})
    world.solve()
    runs = [step for step in world.steps if isinstance(step, Run)]
    tag = [run.tag for run in runs if run.commit == 37][-1]
    confirming = [run.commit for run in runs if run.tag == tag]
    assert set(confirming) == {36, 37}
    assert len(confirming) >= 10


def test_two_steps_account_for_the_ends():
    result = lab(200, {50: 0.85, 51: 0.9}).solve()
    assert blamed(result) == [[50], [51]]
    assert abs(result.unexplained["speed"]) < 0.02


def test_each_of_five_metrics_has_its_own_culprit():
    world = Lab({name: levels(64, {10 * (index + 1): 0.8}) for index, name in enumerate("abcde")})
    assert blamed(world.solve()) == [[10], [20], [30], [40], [50]]


@pytest.mark.parametrize("lasting", [20, 120, 161, 163, 230])
def test_a_detour_is_not_blamed_wherever_the_lasting_step_is(lasting):
    result = lab(256, {100: 0.6, 160: 1 / 0.6, lasting: 0.85}).solve()
    assert blamed(result) == [[lasting]]
    assert [undone.commits for undone in result.undone] in ([], [range(100, 101)])
    assert abs(result.unexplained["speed"]) < 0.03


def test_a_confirmed_detour_is_listed_apart_and_is_bad_inside():
    result = lab(256, {100: 0.6, 160: 1 / 0.6, 163: 0.85}).solve()
    assert [undone.commits for undone in result.undone] == [range(100, 101)]
    verdicts = {commit: verdict for commits, verdict in result.verdicts for commit in commits}
    assert [verdicts[commit] for commit in (99, 100, 130, 162, 163)] == ["good", "bad", "bad", "good", "bad"]


def test_a_partial_fix_leaves_the_culprit_standing():
    result = lab(256, {100: 0.5, 200: 1.5}).solve()
    assert blamed(result) == [[100]]
    (offset,) = result.offsets
    assert 200 in offset.commits
    assert offset.changes["speed"].change == pytest.approx(0.5, abs=0.06)
    assert abs(result.unexplained["speed"]) < 0.03


def test_a_slide_is_one_range():
    result = lab(256, dict.fromkeys(range(80, 180), 0.998)).solve()
    assert (result.outcome, result.culprits) == ("found", ())
    (slide,) = result.slides
    assert len(set(slide.commits) & set(range(80, 180))) > 80
    assert slide.changes["speed"].change == pytest.approx(-0.18, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_a_step_that_is_hard_to_place_is_not_called_a_slide(seed):
    result = lab(64, {23: 0.945}, noise=gaussian(0.05), seed=seed).solve()
    assert (blamed(result), result.slides) == ([[23]], ())


def test_a_step_beside_a_slide_is_blamed():
    result = lab(256, dict.fromkeys(range(20, 70), 0.998) | {200: 0.8}).solve()
    assert blamed(result) == [[200]]
    assert [slide.commits.stop <= 200 for slide in result.slides] == [True]


@pytest.mark.parametrize("seed", range(4))
def test_small_steps_and_jitter_are_not_blamed(seed):
    rng = np.random.default_rng(seed)
    small = {int(commit): rng.choice([0.98, 0.985, 0.99, 1.01]) for commit in rng.integers(1, 500, 10)}
    rates = levels(500, small | {333: 0.9}) * np.exp(rng.normal(0, 0.002, 500))
    assert blamed(Lab({"speed": rates}, gaussian(0.02), seed).solve()) == [[333]]


@pytest.mark.parametrize("seed", range(6))
def test_a_step_at_the_edge_of_what_matters_is_named_or_dismissed(seed):
    result = lab(64, {40: 0.97}, seed=seed).solve()
    named = [found.commits for found in result.culprits + result.slides + result.suspects]
    assert result.outcome == "no-regression" or 40 in named[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_staircase_of_borderline_steps_ends_in_bounded_time(seed):
    def regimes(rng, time):  # as on a shared virtual machine
        return -0.25 * (time // 37 % 2) + rng.normal(0, 0.008) - rng.exponential(0.08) * (rng.random() < 0.3)

    steps = {150: 0.98, 300: 0.972, 452: 0.94, 640: 0.975, 800: 0.98, 990: 0.972}
    world = lab(1082, steps, noise=regimes, seed=seed, build_seconds=36)
    result = world.solve()
    assert [452] in blamed(result)
    assert all(steps.get(commit, 1) < 0.975 for (commit,) in blamed(result))
    assert result.slides
    assert len(world.builds) <= 40
    assert len(world.runs) <= 1200


def test_a_small_gain_after_a_large_culprit_is_not_narrowed():
    world = lab(256, {77: 0.4, 200: 1.05})
    assert blamed(world.solve()) == [[77]]
    assert len(world.builds) == 10


def test_speedups_mirror_slowdowns():
    result = lab(100, {20: 0.9, 70: 2}).solve(find="speedup")
    assert blamed(result) == [[70]]
    assert result.culprits[0].changes["speed"].change == pytest.approx(1, abs=0.05)
    assert result.verdicts == ((range(70), "good"), (range(70, 100), "bad"))
    assert lab(100, {20: 0.5}).solve(find="speedup").outcome == "no-regression"


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, time: -0.3 * (time % 12 < 5) + rng.normal(0, 0.01),
        lambda rng, _: -0.2 * rng.integers(2),
        lambda rng, time: -0.4 * np.exp(-time / 50) + rng.normal(0, 0.01),
        gaussian(0.3),
    ],
    ids=["throttling", "two-valued", "warm-up", "scatter"],
)
def test_hostile_noise_blames_no_innocent(noise):
    for seed in range(3):
        world = lab(64, {23: 0.6}, noise=noise, seed=seed)
        search = world.search()
        world.advance(search, 400)
        assert blamed(search.result()) in ([], [[23]])
