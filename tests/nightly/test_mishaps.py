"""Nights on which something is out of the ordinary."""

import dataclasses
import json
import subprocess
import time

import pytest

from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.pruning import prune
from perfbisect.settings import Nightly, Settings
from perfbisect.workflows.job import job_lock
from perfbisect.workflows.nightly.logbook import open_logbook


def test_no_new_commits_cost_nothing_and_a_missed_week_is_noted(begun, monkeypatch):
    week_later = time.time() + 7.1 * 86400
    monkeypatch.setattr(time, "time", lambda: week_later)
    ran = begun()
    assert (ran.status, ran.json["status"], ran.json["builds"], ran.json["runs"]) == (0, "unchanged", 0, 0)
    assert "7 days ago" in ran.out


def test_a_broken_head_is_covered_by_the_next_that_works(repo, begun):
    culprit = repo.add_script(pp=200)
    repo.notes(1)
    head = repo.add_script(before="exit 1")
    nights = [begun() for _ in range(4)]
    assert [(ran.status, ran.json["status"], ran.verdicts[head]) for ran in nights] == [(3, "broken", "skip")] * 4
    assert [len(ran.json["news"]) for ran in nights] == [0, 0, 1, 0]
    assert "exited with status 1" in nights[0].out
    repo.add_script(pp=200)
    assert begun().culprits == [[culprit]]


def test_a_broken_first_head_does_not_become_the_baseline(repo, night):
    repo.add_script(before="exit 1")
    assert night().status == 3
    head = repo.add_script()
    assert night().json["readings"]["default"]["baseline"] == head


def test_a_baseline_that_stops_working_is_left_out(repo, night, tmp_path):
    repo.add_script(before=f"test -e {tmp_path}/rot && exit 1")
    night()
    repo.add_script()
    night()
    (tmp_path / "rot").touch()
    culprit = repo.add_script(pp=200)
    ran = night()
    assert (ran.culprits, "pin another" in ran.out) == ([[culprit]], True)


def test_a_budget_too_small_to_measure_loses_nothing(repo, begun):
    culprit = repo.add_script(pp=200, before="sleep 0.01")
    ran = begun("--budget", "1ms")
    assert (ran.status, ran.json["culprits"]) == (3, [])
    assert begun().culprits == [[culprit]]


def test_force_pushes(repo, begun):
    def rewrite(*picked):
        repo.git("reset", "--quiet", "--hard", "v1")
        repo.commit(f"after {len(picked)}", other=str(picked))
        return [repo.git("cherry-pick", sha) and repo.git("rev-parse", "HEAD") for sha in picked]

    culprit = repo.add_script(pp=200)
    begun()
    [rebased] = rewrite(culprit)
    ran = begun()
    assert (ran.json["news"], ran.json["regressions"][0]["commits"]) == ([], [rebased])
    assert "rewritten" in ran.out

    fix = repo.add_script()
    assert begun.news() == [("fixed", 1)]
    culprit, fix = rewrite(rebased, fix)
    assert begun.states() == [("fixed", [culprit], [fix])]
    repo.git("reset", "--quiet", "--hard", culprit)
    assert begun.news() == [("reopened", 1)]
    rewrite()
    assert begun.news() == [("fixed", 1)]
    repo.git("reset", "--quiet", "--hard", culprit)
    assert begun.news() == [("reopened", 1)]

    repo.git("checkout", "--quiet", "--orphan", "new")
    repo.add_script(pp=100)
    repo.git("branch", "-M", "main")
    ran = begun()
    assert (ran.culprits, "new baseline" in ran.out) == ([], True)


def test_a_workload_that_was_left_out_for_a_night_loses_nothing(repo, begun):
    culprit = repo.add_script(pp=200)
    begun.configure("workloads.other = {}")
    assert begun.news() == []
    begun.configure()
    assert begun().culprits == [[culprit]]


def test_a_second_run_leaves_the_first_alone(repo, begun):
    repo.add_script(pp=200)
    summary = begun.page("summary.md")
    with open_logbook(Settings(repo=str(repo.path), nightly=Nightly(branch="main")), Home.locate()):
        ran = begun()
    assert (ran.status, ran.json["status"], begun.page("summary.md")) == (3, "busy", summary)
    assert begun.news() == [("regression", 1)]


def test_a_slower_machine_with_a_new_kernel_blames_no_commit(repo, night, tmp_path, monkeypatch):
    (tmp_path / "ms").write_text("100")
    repo.commit(**{"bench.sh": f'echo "eval time = $(cat {tmp_path}/ms) ms / 16 runs"'})
    night.configure(yardstick=True)
    night()
    (tmp_path / "ms").write_text("200")
    now = dataclasses.replace(machine.describe(), system="Linux 9.9")
    monkeypatch.setattr(machine, "describe", lambda: now)
    repo.notes(1)
    ran = night()
    assert (ran.json["outcome"], ran.json["news"]) == ("no-regression", [])
    for words in ("to Linux 9.9", "tg -50% (unpaired)", "The bundled engine, which"):
        assert words in ran.out
    monkeypatch.setenv("PERFBISECT_ENGINE_ISA", "none that exists")
    repo.notes(1)
    assert "The bundled engine did not run" in night().out


def test_new_build_tools_are_timed_against_the_kept_build(repo, night, monkeypatch):
    night.configure(top='build = "echo $CFLAGS > ms"\nbench = \'echo "eval time = $(cat ms) ms / 16 runs"\'')
    monkeypatch.setenv("CFLAGS", "100")
    night()
    monkeypatch.setenv("CFLAGS", "125")
    repo.notes(1)
    ran = night()
    assert (ran.json["outcome"], ran.json["news"]) == ("no-regression", [])
    assert "the new tools give tg -20.0% against the kept build" in ran.out


def test_news_is_offered_until_the_command_takes_it(repo, begun, tmp_path):
    repo.add_script(pp=200, subject="$(touch pwned) `touch pwned`")
    failed = begun("--notify", "exit 5 # hunter2")
    assert (failed.status, failed.json["outcome"], "status 5" in failed.err) == (1, "found", True)
    take = "--notify", '{ echo "$PERFBISECT_TITLE"; cat; } >> mail'
    assert begun(*take).culprits == []
    begun(*take)
    mail = (tmp_path / "mail").read_text()
    assert mail.startswith("main: 1 new regression")
    assert mail.count("## Regression 1 (offered again)") == 1
    assert not list(tmp_path.rglob("pwned"))
    assert b"hunter2" not in Home.locate().store.read_bytes()


def test_pruning_keeps_the_references_and_the_measurements(repo, night):
    def built():
        return {folder.name[:40] for folder in Home.locate().shelf("builds").root.iterdir() if folder.is_dir()}

    shas = [repo.git("rev-parse", "HEAD")]
    for _ in range(2):
        night()
        shas += repo.notes(1)
    with job_lock(Home.locate(), "another job"):
        night("--cache-limit", "0")
    assert built() == set(shas)
    page = Home.locate().report("1")
    page.parent.mkdir()
    page.write_text("a report")
    night("--cache-limit", "0")
    assert built() == {shas[0], shas[-1]}
    assert ({log.name[:12] for log in Home.locate().logs.iterdir()}, page.exists()) == ({shas[-1][:12]}, False)
    assert len(json.loads(night.page("history.json"))["machines"][0]["nights"]) == 4


def test_pruning_many_files_seldom_looks_for_other_jobs():
    home, questions = Home.locate(), []
    home.logs.mkdir(parents=True)
    for number in range(100):
        (home.logs / f"worker-{number:012}.log").write_text("x")
    assert prune(home, 0, is_busy=lambda: True) == 100
    assert (prune(home, 0, is_busy=lambda: questions.append(1)), questions) == (0, [1])


@pytest.fixture
def clone(repo, night, tmp_path):
    subprocess.check_call(["git", "clone", "--quiet", repo.path.as_uri(), tmp_path / "clone"])
    return tmp_path / "clone"


def test_fetching_adds_objects_and_nothing_else(repo, night, clone):
    def files():
        found = (file for file in clone.rglob("*") if file.is_file() and "objects" not in file.parts)
        return {file: file.read_bytes() for file in found}

    before = files()
    night(repo=clone)
    repo.notes(1)
    night(repo=clone)
    culprit = repo.add_script(pp=200, tag="v2")
    assert night(repo=clone).culprits == [[culprit]]
    assert files() == before


def test_a_clone_that_fell_behind_is_no_force_push(repo, night, clone):
    night(repo=clone)
    culprit = repo.add_script(pp=200)
    assert night(repo=clone).culprits == [[culprit]]
    ran = night("--no-fetch", repo=clone)
    assert (ran.status, f"git merge {culprit[:9]}" in ran.err) == (1, True)
    repo.git("branch", "--move", "main", "trunk")
    assert night(repo=clone).status == 1

    subprocess.check_call(["git", "merge", "--quiet", culprit[:9]], cwd=clone)
    after = night("--no-fetch", repo=clone).json
    assert (after["status"], after["news"], after["regressions"][0]["state"]) == ("unchanged", [], "open")


def test_unpushed_commits_are_pointed_out(night, clone):
    assert "unpushed" not in night(repo=clone).err
    subprocess.check_call(["git", "commit", "--quiet", "--allow-empty", "--message=mine"], cwd=clone)
    assert "1 unpushed commit" in night(repo=clone).err


def test_a_repository_given_by_its_url(repo, night):
    url = repo.path.as_uri().replace("://", "://me:hunter2@")
    night(repo=url)
    fork = repo.notes(1)[0]
    culprit = repo.add_script(pp=200)
    assert night(repo=url).culprits == [[culprit]]
    assert night(repo=url).json["status"] == "unchanged"
    repo.git("reset", "--quiet", "--hard", fork)
    assert night(repo=url).json["news"] == [{"kind": "fixed", "number": 1, "again": False}]
    for file in (*night.site.rglob("*.*"), Home.locate().store):
        assert b"hunter2" not in file.read_bytes()


def test_a_remote_that_cannot_be_reached_shows_no_credentials(night, clone, tmp_path):
    url = f"file://me:hunter2@{tmp_path}/gone"
    subprocess.check_call(["git", "remote", "set-url", "origin", url], cwd=clone)
    ran = night(repo=clone)
    assert (ran.status, "--no-fetch" in ran.err, "hunter2" in ran.err) == (1, True, False)
    assert night("--no-fetch", repo=clone).status == 0


def test_a_shallow_clone_is_told_how_to_get_the_earlier_nights(repo, night, clone):
    night(repo=clone)
    repo.notes(2)
    clone.rename(clone.with_name("old"))
    subprocess.check_call(["git", "clone", "--quiet", "--depth=1", repo.path.as_uri(), clone])
    ran = night(repo=clone)
    assert (ran.status, "--unshallow" in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--branch", "mian"], 1, "include main"),
        (["--baseline", "v2"], 1, "no tag, branch or commit 'v2'"),
        (["--cache-limit", "20"], 2, "--cache-limit is '20': write a size"),
        (["file.json"], 2, "go with --import"),
        (["--site", "perfbisect.toml"], 2, "--site cannot write"),
    ],
)
def test_mistakes_are_named(night, arguments, status, message):
    ran = night(*arguments)
    assert (ran.status, message in ran.err) == (status, True), ran.err
