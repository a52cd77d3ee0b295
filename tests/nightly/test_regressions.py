"""What is announced, and how it is tracked."""

import pytest

from perfbisect.workflows.nightly import leads


def test_a_regression_is_announced_once_and_closed_by_its_fix(repo, begun):
    repo.notes(2)
    culprit = repo.add_script(pp=200, subject="slow it")
    repo.notes(2)
    ran = begun()
    assert (ran.json["outcome"], ran.culprits) == ("found", [[culprit]])
    assert ran.change("pp") == pytest.approx(-0.5)
    assert ran.verdicts[culprit] == "bad"
    assert ran.out == begun.page("summary.md")
    assert f"`{culprit[:9]}` slow it" in ran.out

    repo.notes(1)
    ran = begun("--fail-on-regression")
    assert (ran.json["outcome"], ran.culprits, ran.json["news"]) == ("no-regression", [], [])
    assert "Still open" in ran.out

    repo.add_script(pp=300)
    assert begun.news() == [("speedup", 1)]
    fix = repo.add_script()
    repo.notes(1)
    assert begun.news() == [("fixed", 1)]
    assert begun.states() == [("fixed", [culprit], [fix])]
    assert fix[:9] in begun.page("regressions/1.html")

    again = repo.add_script(pp=200)
    ran = begun("--fail-on-regression")
    assert (ran.status, ran.json["culprits"][0]["commits"], ran.json["culprits"][0]["number"]) == (4, [again], 2)


def test_a_fix_closes_its_own_regression_while_another_stands(repo, begun):
    first = repo.add_script(pp=360)
    second = repo.add_script(pp=180)
    assert begun().culprits == [[first], [second]]
    fix = repo.add_script(pp=200)
    assert begun.states() == [("fixed", [first], [fix]), ("open", [second], None)]


def test_the_fix_of_an_older_regression_is_not_credited_to_a_later_speedup(repo, begun):
    first, second = repo.add_script(pp=200), repo.add_script(pp=160)
    begun()
    first_fix, third = repo.add_script(pp=320), repo.add_script(pp=200)
    begun()
    third_fix = repo.add_script(pp=320)
    assert begun.states() == [
        ("fixed", [first], [first_fix]),
        ("open", [second], None),
        ("fixed", [third], [third_fix]),
    ]
    last_fix = repo.add_script()
    assert begun.states()[1] == ("fixed", [second], [last_fix])


def test_a_trade_is_one_regression_and_no_speedup(repo, begun):
    repo.add_script(pp=200, tg=80)
    assert begun.news() == [("regression", 1)]


def test_a_regression_behind_a_larger_speedup(repo, begun):
    repo.add_script(pp=800)
    repo.notes(1)
    culprit = repo.add_script(pp=640)
    ran = begun()
    assert ran.culprits == [[culprit]]
    assert len(ran.json["speedups"]) == 1


@pytest.mark.parametrize("start", [400, 200, 800], ids=["from the baseline", "after a regression", "after a speed-up"])
def test_creep_is_announced_once_and_blames_no_commit(repo, begun, start):
    repo.add_script(pp=start)
    begun()
    announced, commits = [], []
    for night in range(1, 5):
        commits.append(repo.add_script(pp=start * 0.98**night))
        ran = begun()
        assert ran.culprits == []
        announced += [night] * len(ran.json["slides"])
    assert announced == [2]
    creep = ran.json["regressions"][-1]
    assert (creep["gradual"], creep["commits"][-4:]) == (True, commits)
    assert creep["changes"]["pp"]["change"] == pytest.approx(0.98**4 - 1, abs=0.002)


def test_one_commit_in_two_workloads_is_one_regression(repo, night):
    night.configure('workloads.a = {}\nworkloads."b c" = { metric = "tg" }\nworkloads.d = { metric = "pp" }')
    night()
    culprit = repo.add_script(tg=25)
    ran = night()
    assert ran.culprits == [[culprit]]
    assert set(ran.json["culprits"][0]["workloads"]) == {"a", "b c"}
    repo.add_script()
    assert night.news() == [("fixed", 1)]


def test_creep_in_one_workload_is_not_put_on_the_culprit_of_another(repo, night):
    night.configure('workloads.a = { metric = "pp" }\nworkloads.b = { metric = "tg" }')
    night()
    culprit = repo.add_script(pp=200, tg=49)
    assert night().culprits == [[culprit]]
    repo.add_script(pp=200, tg=48)
    assert [list(each["workloads"]) for each in night().json["regressions"]] == [["a"], ["b"]]


def test_accepting(repo, begun):
    first = repo.add_script(pp=200)
    begun()
    refused = begun("--accept", "7")
    assert (refused.status, f"The open ones are 1 ({first[:9]})" in refused.err) == (1, True)
    assert "Regression 1 is accepted" in begun("--accept", first[:8]).out
    second = repo.add_script(pp=200, tg=25)
    begun.configure(f'accepted = ["{second[:7]}"]')
    ran = begun("--fail-on-regression")
    assert ran.culprits == []
    assert [each["state"] for each in ran.json["regressions"]] == ["accepted", "accepted"]
    assert "Still open" not in ran.out


def test_a_bisection_is_carried_over_when_the_budget_ends(repo, begun, monkeypatch):
    repo.notes(2)
    culprit = repo.add_script(pp=200)
    with monkeypatch.context() as patch:
        patch.setattr(leads, "seconds_left", lambda job: 0.001)
        ran = begun()
    assert (ran.status, ran.json["culprits"], len(ran.json["pending"])) == (3, [], 1)
    assert "Still being bisected" in ran.out
    repo.notes(1)
    assert begun().culprits == [[culprit]]


def test_a_slowdown_that_fresh_runs_do_not_show_is_no_alert(repo, begun, monkeypatch):
    def bisect_once_the_spell_is_over(*arguments, real=leads.bisect):
        monkeypatch.setenv("OVER", "1")
        return real(*arguments)

    monkeypatch.setattr(leads, "bisect", bisect_once_the_spell_is_over)
    repo.add_script(before="test -z $OVER && echo 'prompt eval time = 999 ms / 64 tokens'")
    ran = begun()
    assert (ran.json["outcome"], ran.json["news"]) == ("no-regression", [])
    assert "did not hold on fresh runs" in ran.out


def test_a_range_that_cannot_be_bisected_is_reported_as_it_is(repo, begun, monkeypatch):
    def fail(*_):
        raise leads.UserError("The disk is full.")

    monkeypatch.setattr(leads, "bisect", fail)
    commits = [*repo.notes(1), repo.add_script(pp=200)]
    assert [begun().status, begun().status] == [3, 3]
    ran = begun()
    assert (ran.culprits, "The disk is full." in ran.out) == ([commits], True)


def test_a_pinned_baseline_is_compared_at_once_and_does_not_move(repo, night):
    first = repo.git("rev-parse", "v1")
    culprit = repo.add_script(tg=25)
    assert night("--baseline", "HEAD~1").culprits == [[culprit]]
    head = repo.notes(1)[0]
    assert night("--baseline", "HEAD~1").json["readings"]["default"]["baseline"] == first
    ran = night("--baseline", head)
    assert (ran.json["readings"]["default"]["baseline"], ran.json["news"]) == (head, [])
