import json
import random

import pytest

from histories import run
from perfbisect.search import Contest, Goal, Timing

SCRIPT = ("--bench", "sh bench.sh")


@pytest.fixture
def history(repo):
    repo.add_script(tag="v1")
    repo.add_script(pp=800, tg=25, subject="trade tg for pp", tag="v2")
    repo.commit("notes", "v3", **{"NOTES.md": "x"})
    return repo


def changes(ran, side=0):
    return {metric: round(each["change"], 2) for metric, each in ran.json["sides"][side]["changes"].items()}


def test_each_side_is_compared_with_the_first_in_both_directions(history):
    ran = history.do("compare", "v1", "v2", "v3 --revert v2", *SCRIPT)
    assert (ran.status, ran.json["outcome"]) == (0, "found")
    assert [changes(ran, side) for side in (0, 1)] == [{"pp": 1, "tg": -0.5}, {"pp": 0, "tg": 0}]
    assert ran.json["sides"][0]["standings"] == {"pp": "faster", "tg": "slower"}
    assert ran.culprits == [[history.git("rev-parse", "v2")]]
    assert [commit["verdict"] for commit in ran.json["commits"]] == ["good", "bad", "good"]
    assert "v3 --revert v2 against v1" in ran.out


def test_the_gate_fails_only_on_a_slowdown(history):
    assert history.do("compare", "v1", "v2", "--fail-on-regression", *SCRIPT).status == 4
    assert history.do("compare", "v1", "v2", "--fail-on-regression", "--metric", "pp", *SCRIPT).status == 0
    assert history.do("compare", "v2", "v3", "--fail-on-regression", *SCRIPT).status == 0


def test_the_working_tree_is_measured_and_nothing_in_the_repository_changes(history):
    history.write("bench.sh", "sh new.sh; test ! -e out/stale.txt -a ! -e stale.o")
    history.write("new.sh", history.git("show", "v1:bench.sh"))
    history.write("out/CMakeCache.txt", "")
    history.write("out/stale.txt", "")
    history.write("stale.o", "\0")
    before = history.git("status", "--porcelain"), sorted(map(str, (history.path / ".git").rglob("*")))
    ran = history.do("compare", "v3", *SCRIPT)
    assert changes(ran) == {"pp": -0.5, "tg": 1}
    assert before == (history.git("status", "--porcelain"), sorted(map(str, (history.path / ".git").rglob("*"))))
    history.write("new.sh", history.git("show", "v2:bench.sh"))
    assert changes(history.do("compare", "v3", *SCRIPT)) == {"pp": 0, "tg": 0}


def test_a_clean_working_tree_needs_no_runs_but_one_name_twice_gets_them(history):
    assert history.do("compare", "HEAD", ".", *SCRIPT).json["sides"][0]["runs"] == 0
    assert history.do("compare", "v1", "v1", *SCRIPT).json["sides"][0]["runs"] > 8


def test_a_patch_saved_on_windows_is_applied(history, tmp_path):
    (tmp_path / "my fix.diff").write_text(history.git("diff", "v2", "v1").replace("\n", "\r\n"), encoding="utf-16")
    assert changes(history.do("compare", "v3", "v3 --patch 'my fix.diff'", *SCRIPT)) == {"pp": -0.5, "tg": 1}
    assert "does not apply" in history.do("compare", "v3", "v1 --patch 'my fix.diff'", *SCRIPT).err


def test_one_revision_under_two_sets_of_build_flags(repo):
    repo.add_engine()
    ran = repo.do("compare", "v1", "v1 --build-flags=-DTOY_SLOW_PATH=ON", *repo.tiny_model())
    assert changes(ran) == {"pp": -0.5, "tg": -0.5}
    assert ran.json["builds"] == 2


def test_a_spent_budget_is_inconclusive_and_the_same_command_goes_on(history, tmp_path):
    bench = ("--bench", f"(cd '{tmp_path}'; test -e go) || sleep 0.2; sh bench.sh")
    ran = history.do("compare", "v1", "v2", *bench, "--budget", "1s", "--fail-on-regression")
    assert (ran.status, ran.json["complete"]) == (3, False)
    (tmp_path / "go").touch()
    assert history.do("compare", "v1", "v2", *bench).json["job"] == ran.json["job"]
    assert "v2 against v1" in run("status", ran.json["job"]).out


@pytest.mark.parametrize(
    ("side", "status", "message"),
    [
        ("v2 --metric pp", 2, "No such option"),
        ("v2 --patch 'open", 2, "cannot be read"),
        ("v2 -t 7", 2, "--bench does not use --threads"),
        ("v2 --quant Q8_0", 2, "--quant changes nothing"),
        ("v1 --revert v2", 1, "not a change that led there"),
        ("v4 --revert v2", 1, "conflicts in bench.sh"),
        ("v5", 1, "v5 cannot be measured"),
    ],
)
def test_a_side_that_makes_no_sense_is_explained(history, side, status, message):
    history.add_script(pp=7, tag="v4")
    history.commit(tag="v5", **{"bench.sh": "exit 1"})
    ran = history.do("compare", "v1", side, *SCRIPT)
    assert (ran.status, message in ran.err) == (status, True), ran.err


def test_secrets_stay_out_of_the_result(history):
    ran = history.do("compare", "v1", "v2 --env API_KEY=hunter2", "--env", "HF_TOKEN=hunter2", *SCRIPT)
    assert "hunter2" not in json.dumps(ran.json) + run("status").out
    assert ran.json["request"]["options"]["env"] == ["HF_TOKEN=..."]


def test_a_decided_metric_is_left_out_of_the_further_runs():
    contest, noise, asked = Contest(Goal(("pp", "tg"))), random.Random(1), []
    while step := contest.next():
        rates = {"pp": 100 * (1 + step.commit), "tg": noise.lognormvariate(-0.08 * step.commit, 0.05)}
        contest.record(Timing(step.commit, step.tag, len(asked), 1, {name: rates[name] for name in step.metrics}))
        asked.append(step.metrics)
    assert contest.score().standings == {"pp": "faster", "tg": "slower"}
    assert (asked[0], asked[-1]) == (("pp", "tg"), ("tg",))


def test_the_command_names_a_revert_so_that_it_lasts(history):
    ran = history.do("compare", "HEAD", "HEAD --revert HEAD~1", *SCRIPT)
    assert ran.json["request"]["arguments"] == ["v3", "v3 --revert v2"]
    assert "has no parent" in history.do("compare", "v3", "v3 --revert v1", *SCRIPT).err


def test_its_own_output_is_no_part_of_the_working_tree(history):
    arguments = ("compare", "v1", "--repo", history.path, "--json", history.path / "out.json", *SCRIPT)
    run(*arguments)
    assert "stored result follows" in run(*arguments).err


def test_a_budget_that_ends_before_any_run_says_so(history):
    ran = history.do("compare", "v1", "v2", "--bench", "sleep 0.2; sh bench.sh", "--budget", "1ms")
    assert (ran.status, "Not measured yet." in ran.out) == (3, True)
