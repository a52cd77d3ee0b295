"""Whole bisections over histories of many shapes. The project is a shell script, so nothing is compiled."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from histories import alive, run


@pytest.fixture
def one_step(repo):
    repo.add_script(tag="v1")
    repo.notes(7, "code")
    culprit = repo.add_script(pp=200, tg=80, subject="[bold]trade[/] \x1b[31mpp for tg")
    repo.notes(7, "code")
    return culprit


def test_a_trade_reports_both_directions_and_the_subject_stays_text(repo, one_step):
    ran = repo.start_script()
    assert ran.culprits == [[one_step]]
    assert (ran.change("pp"), ran.change("tg")) == pytest.approx((-0.5, 0.6))
    assert "[bold]trade[/] pp for tg" in ran.out
    assert "-50.0% slower" in ran.out
    assert "+60.0% faster" in ran.out
    assert "\x1b" not in ran.out + ran.err


def test_json_on_standard_output_stands_alone(repo, one_step):
    ran = repo.start_script("--json", "-")
    assert json.loads(ran.out)["culprits"][0]["commits"] == [one_step]


def test_no_regression(repo):
    repo.add_script(tag="v1")
    repo.add_script(pp=396, tg=70)
    ran = repo.start_script()
    assert (ran.status, ran.json["outcome"], ran.culprits) == (0, "no-regression", [])


def test_each_metric_has_its_own_culprit_and_a_detour_is_not_one(repo):
    repo.add_script(tag="v1")
    repo.add_script(pp=100)
    repo.notes(5, "code")
    repo.add_script()
    first = repo.add_script(tg=40)
    repo.notes(3, "code")
    second = repo.add_script(pp=300, tg=40)
    assert repo.start_script().culprits == [[first], [second]]
    assert repo.start_script("--metric", "pp").culprits == [[second]]


def test_find_speedup(repo, one_step):
    ran = repo.start_script("--find", "speedup")
    assert ran.culprits == [[one_step]]
    assert "Speed-up" in ran.out


def test_without_good_it_looks_backwards(repo, one_step):
    repo.notes(12, "code")
    assert repo.start_script(good=None).culprits == [[one_step]]
    assert repo.start_script("--metric", "tg", good=None).json["outcome"] == "no-regression"


def test_the_search_goes_inside_a_merge_and_the_merge_within_it(repo):
    repo.add_script(tag="v1")
    repo.git("switch", "--quiet", "--create", "inner")
    repo.notes(2, "inner")
    culprit = repo.add_script(tg=30)
    last = repo.notes(2, "inner")[-1]
    repo.git("switch", "--quiet", "--create", "outer", "v1")
    repo.notes(2, "outer")
    repo.git("merge", "--quiet", "--no-edit", "inner")
    repo.git("switch", "--quiet", "main")
    repo.notes(2, "main")
    repo.git("merge", "--quiet", "--no-edit", "outer")
    merge = repo.git("rev-parse", "HEAD")
    repo.notes(2, "main")
    ran = repo.start_script()
    assert ran.culprits == [[culprit]]
    assert ran.json["culprits"][0]["merge"] == merge
    assert ran.verdicts[last] == "bad"


def test_a_merge_is_blamed_when_only_the_combination_is_slow(repo):
    repo.add_script(tag="v1", before="test -e a -a -e b && echo 'eval time = 9000 ms / 16 runs'")
    repo.git("switch", "--quiet", "--create", "side")
    repo.notes(2, "a")
    repo.git("switch", "--quiet", "main")
    repo.notes(2, "b")
    repo.git("merge", "--quiet", "--no-edit", "side")
    ran = repo.start_script()
    assert ran.culprits == [[repo.git("rev-parse", "HEAD")]]
    assert "combining the two sides" in ran.out


def test_timeouts_up_to_the_bad_end_count_as_slow(repo):
    repo.add_script(tag="v1")
    repo.notes(1, "code")
    culprit = repo.add_script(before="sleep 60")
    ran = repo.start_script("--timeout", "0.3s")
    assert ran.culprits == [[culprit]]
    assert ran.json["culprits"][0]["changes"]["tg"]["bound"]


def test_a_good_end_that_hangs_stops_the_job(repo):
    repo.add_script(tag="v1", before="sleep 60")
    repo.add_script()
    ran = repo.start_script("--timeout", "0.2s")
    assert ran.status == 1
    assert "raise --timeout" in ran.err


def test_unreadable_output_is_shown_until_a_pattern_reads_it(repo):
    repo.commit(tag="v1", **{"bench.sh": "echo it took 20 ms"})
    culprit = repo.edit("bench.sh", "20", "40")
    ran = repo.start_script()
    assert (ran.status, ran.json) == (1, None)
    assert "it took 20 ms" in ran.err
    assert "--pattern" in ran.err
    ran = repo.start_script("--pattern", r"took (?P<step_ms>\d+)")
    assert ran.culprits == [[culprit]]
    assert ran.change("step") == pytest.approx(-0.5)


def test_a_command_can_be_timed_whole(repo):
    repo.commit(tag="v1", **{"bench.sh": "true"})
    repo.commit(**{"bench.sh": "sleep 0.2"})
    assert list(repo.start_script("--metric", "wall", "--budget", "20s").json["ends"]) == ["wall"]


def test_environment_and_threads_reach_the_benchmark(repo):
    repo.add_script(tag="v1")
    culprit = repo.add_script(before='test "$MODE $1" = "a b 7" && echo "eval time = 9000 ms / 16 runs"')
    ran = repo.start("--bench", "sh bench.sh {threads}", "--threads", "7", "--env", "MODE=a b")
    assert ran.culprits == [[culprit]]


SIZED = "sh bench.sh {n_prompt} {n_gen}"


@pytest.fixture
def every_run_is_long(monkeypatch):
    """Makes a run's recorded time its number of tokens, so that a shorter workload is worth having."""
    from dataclasses import replace

    from perfbisect.lab.local import LocalLab

    real = LocalLab.measure

    def measure(self, errand):
        return replace(real(self, errand), seconds=sum(errand.workload.tokens.values()) / 100)

    monkeypatch.setattr(LocalLab, "measure", measure)


@pytest.mark.usefixtures("every_run_is_long")
def test_a_shorter_workload_is_searched_and_the_asked_one_confirms(repo, one_step, tmp_path):
    ran = repo.start("--bench", f"echo {{n_prompt}} >> '{tmp_path}/lengths'; {SIZED}")
    assert ran.culprits == [[one_step]]
    lengths = (tmp_path / "lengths").read_text().split()
    assert set(lengths) == {"64", "512"}
    assert ran.change("tg") == pytest.approx(0.6)


@pytest.mark.usefixtures("every_run_is_long")
def test_a_slowdown_of_short_prompts_alone_is_not_blamed(repo):
    slow = "prompt eval time = 320 ms / 64 tokens\\n eval time = 320 ms / 16 runs\\n"
    slow_when = f"test $1 {{}} 512 && printf '{slow}' && exit"
    repo.add_script(tag="v1")
    repo.notes(3, "code")
    repo.add_script(before=slow_when.format("-lt"))
    repo.notes(3, "code")
    culprit = repo.add_script(before=slow_when.format("-le"))
    repo.notes(3, "code")
    assert repo.start("--bench", SIZED).culprits == [[culprit]]


def test_the_users_repository_is_not_touched(repo, one_step):
    repo.write("bench.sh", "edited")
    repo.write("staged", "new")
    repo.git("add", "staged")

    def snapshot():
        return {file: file.read_bytes() for file in repo.path.rglob("*") if file.is_file()}

    before = snapshot()
    assert repo.start_script("--build", "git status && git tag made-by-the-build").culprits == [[one_step]]
    assert snapshot() == before


@pytest.mark.parametrize("kind", ["--bare", "--depth=12", "--sparse", "--filter=blob:none"])
def test_clones_of_every_kind(repo, one_step, tmp_path, kind):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", kind, repo.path.as_uri(), str(tmp_path / "clone"))
    assert repo.start_script("--repo", "clone", good="HEAD~10").culprits == [[one_step]]


def test_the_budget_ends_with_suspects_and_the_same_command_goes_on(repo, one_step, tmp_path):
    gate = tmp_path / "closed"
    gate.touch()
    build = f"git describe --exact-match --tags || git diff --quiet {repo.git('rev-parse', 'HEAD')} || "
    build += f"while test -e '{gate}'; do sleep 0.1; done"
    ran = repo.start_script("--build", build, "--budget", "4s")
    assert (ran.status, ran.json["outcome"], ran.json["complete"]) == (3, "inconclusive", False)
    assert one_step in ran.json["suspects"][0]["commits"]
    assert "--budget" in ran.json["advice"]
    gate.unlink()
    assert repo.start_script("--build", build).culprits == [[one_step]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_job_loses_no_run(repo, one_step, tmp_path, how):
    tally, waiting = tmp_path / "tally", tmp_path / "waiting"
    bench = f"""marks='{tmp_path}'; if test "$(cat '{tally}' | wc -l)" -eq 10 -a ! -e "$marks/waiting"
        then echo $$ > '{waiting}'; exec sleep 60; fi
        sh bench.sh; echo >> '{tally}'"""
    arguments = ["start", "--repo", repo.path, "--good", "v1", "--bench", bench]
    with subprocess.Popen([sys.executable, "-m", "perfbisect", *arguments], stderr=subprocess.PIPE, text=True) as job:
        while not (waiting.exists() and waiting.read_text()):
            assert job.poll() is None
            time.sleep(0.02)
        assert "running" in run("status").out
        assert "already running" in run(*arguments).err
        assert run("clean").status == 1
        job.send_signal(how)
        assert "Traceback" not in job.communicate()[1]
    assert how == signal.SIGKILL or not alive(int(waiting.read_text()))
    assert "interrupted" in run("status").out
    ran = repo.start("--bench", bench)
    assert ran.culprits == [[one_step]]
    assert not alive(int(waiting.read_text()))
    assert ran.json["runs"] == len(tally.read_text().splitlines())
    assert repo.start("--bench", bench).json == ran.json
    assert ran.json["runs"] == len(tally.read_text().splitlines())
    assert (
        repo.start("--bench", bench, "--fresh").json["runs"] == len(tally.read_text().splitlines()) - ran.json["runs"]
    )


def test_a_merge_that_adds_its_own_slowdown_is_blamed_and_not_a_small_one_in_its_branch(repo):
    repo.add_script(tag="v1")
    repo.git("switch", "--quiet", "--create", "side")
    small = repo.add_script(tg=46)
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--no-ff", "--no-commit", "side")
    merge = repo.add_script(tg=25)
    ran = repo.start_script()
    assert ran.culprits == [[merge]]
    assert small[:9] in ran.json["culprits"][0]["note"]


def test_a_branch_that_merged_the_main_line_back_in(repo):
    root = repo.add_script()
    good = repo.add_script(tg=75, tag="v1")
    repo.git("switch", "--quiet", "--create", "side", root)
    repo.notes(2, "side")
    repo.git("merge", "--quiet", "--no-edit", "main")
    culprit = repo.add_script(tg=60)
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--no-ff", "--no-edit", "side")
    ran = repo.start_script()
    assert ran.culprits == [[culprit]]
    assert ran.verdicts[good] == "good"
    assert root not in ran.verdicts


def test_a_branch_whose_fork_point_does_not_run(repo):
    fork = repo.add_script(before="exit 1")
    repo.add_script(tag="v1")
    repo.git("switch", "--quiet", "--create", "side", fork)
    repo.add_script(subject="the same fix")
    culprit = repo.add_script(tg=25)
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--no-edit", "--strategy-option=theirs", "side")
    assert repo.start_script().culprits == [[culprit]]


def test_looking_back_past_commits_that_do_not_run(repo):
    repo.add_script(before="exit 1")
    repo.add_script()
    repo.notes(4, "code")
    culprit = repo.add_script(tg=25)
    repo.notes(9, "code")
    assert repo.start_script(good=None).culprits == [[culprit]]
    ran = repo.start_script("--metric", "pp", good=None)
    assert (ran.status, ran.json["outcome"]) == (3, "inconclusive")
    assert "14 back" in ran.json["advice"]


def test_a_duration_is_never_read_as_a_rate(repo):
    repo.commit(tag="v1", **{"bench.sh": "echo it took 20 ms"})
    repo.edit("bench.sh", "20", "40")
    ran = repo.start_script("--pattern", r"took (\d+)")
    assert ran.status == 1
    assert "20 ms is a duration" in ran.err


def test_an_untracked_script_is_explained_and_then_imports_the_revisions_code(repo, monkeypatch):
    repo.commit(tag="v1", **{"speed.py": "RATE = 10"})
    culprit = repo.edit("speed.py", "10", "5")
    repo.write("mine.py", "import speed; print('rate', speed.RATE)")
    monkeypatch.setenv("PYTHONPATH", str(repo.path))
    python, pattern = shlex.quote(sys.executable), ("--pattern", r"rate (\d+)")
    assert "absolute path" in repo.start("--bench", f"{python} mine.py", *pattern).err
    assert repo.start("--bench", f'{python} "{repo.path}/mine.py"', *pattern).culprits == [[culprit]]


def test_an_edited_build_script_is_not_answered_from_the_cache(repo, tmp_path, monkeypatch):
    repo.add_script(tag="v1")
    culprit = repo.add_script(before="test -e slow && echo 'eval time = 9000 ms / 16 runs'")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "build.sh").write_text("true")
    assert repo.start_script("--build", "sh ~/build.sh").culprits == []
    (tmp_path / "build.sh").write_text("touch slow")
    assert repo.start_script("--build", "sh ~/build.sh").culprits == [[culprit]]


def test_a_program_from_the_users_tree_is_refused(repo, one_step):
    shutil.copy(shutil.which("true"), repo.path / "built")
    ran = repo.start("--bench", f'"{repo.path}/built" --fast')
    assert ran.status == 2
    assert "same program at every revision" in ran.err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: "".join(f"\x1b[1m{line}\x1b[m\n" for line in text.splitlines()).encode(),
    ],
)
def test_a_patch_as_users_save_it(repo, one_step, tmp_path, save):
    (tmp_path / "new.diff").write_bytes(save("--- /dev/null\n+++ b/run.sh\n@@ -0,0 +1 @@\n+sh bench.sh\n"))
    assert repo.start("--bench", "sh run.sh", "--patch", "new.diff").culprits == [[one_step]]


def test_looking_back_does_not_step_over_a_fast_stretch(repo):
    repo.add_script(pp=200)
    repo.add_script(pp=400)
    repo.notes(12, "code")
    culprit = repo.add_script(pp=300)
    repo.notes(9, "code")
    assert repo.start_script(good=None).culprits == [[culprit]]


def test_an_end_that_is_slow_only_now_and_then_is_not_called_good(repo, tmp_path):
    repo.add_script(tag="v1")
    count = f"echo >> '{tmp_path}/count'; test $(($(wc -l < '{tmp_path}/count') % 4)) = 0"
    repo.add_script(before=f"{count} && echo 'eval time = 9000 ms / 16 runs'")
    ran = repo.start_script()
    assert (ran.status, ran.json["outcome"]) == (3, "inconclusive")
    assert "much lower tg" in ran.json["advice"]


@pytest.mark.parametrize(("hangs", "status"), [("2", 0), ("[23]", 1)])
def test_an_end_that_hangs_for_a_while(repo, tmp_path, hangs, status):
    count = f"echo >> '{tmp_path}/count'; case $(wc -l < '{tmp_path}/count') in {hangs}) sleep 60;; esac"
    repo.add_script(tag="v1", before=count)
    culprit = repo.add_script(tg=25)
    assert repo.start_script("--timeout", "1s").status == status
    assert repo.start_script("--timeout", "1s").culprits == [[culprit]]


@pytest.mark.usefixtures("every_run_is_long")
def test_a_second_slowdown_that_only_long_prompts_show(repo):
    repo.add_script(tag="v1")
    repo.notes(3, "code")
    first = repo.add_script(pp=360)
    repo.notes(3, "code")
    slow = "prompt eval time = 202 ms / 64 tokens\\n eval time = 320 ms / 16 runs\\n"
    second = repo.add_script(pp=360, before=f"test $1 = 512 && printf '{slow}' && exit")
    assert repo.start("--bench", SIZED).culprits == [[first], [second]]


@pytest.mark.usefixtures("every_run_is_long")
def test_an_end_that_refuses_the_shorter_workload(repo):
    repo.add_script(tag="v1", before="test $1 = 512 || exit 1")
    repo.notes(5, "code")
    culprit = repo.add_script(pp=200)
    assert repo.start("--bench", SIZED).culprits == [[culprit]]
