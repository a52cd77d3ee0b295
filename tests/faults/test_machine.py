"""What happens to the machine, the disk and the cache must never be blamed on a revision."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from histories import alive, run
from perfbisect.lab.cache import Entry, Shelf
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import disk, machine
from perfbisect.store import Store


@pytest.fixture
def culprit(repo):
    repo.add_script(tag="v1")
    repo.notes(3, "code")
    sha = repo.add_script(tg=30)
    repo.notes(3, "code")
    return sha


def start(repo, bench, *more, **variables):
    command = [sys.executable, "-m", "perfbisect", "start", "--repo", repo.path, "--good", "v1", "--json", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, "--bench", bench, *more], env=os.environ | variables, text=True, **pipes)


def wait_for(file, job):
    while not (file.exists() and file.read_text().endswith("\n")):
        assert job.poll() is None, job.communicate()
        time.sleep(0.01)
    return file.read_text()


def culprits_of(job):
    out, err = job.communicate()
    assert job.returncode == 0, err
    return [each["commits"] for each in json.loads(out)["culprits"]]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs flock and setsid")
@pytest.mark.parametrize(("fault", "count"), [("kill", 12), ("delete", 2)])
def test_faults_at_random_moments(fault, count):
    said = subprocess.check_output([sys.executable, Path(__file__).with_name("campaign.py"), fault, str(count)])
    assert json.loads(said)["right answers"] > 0


def test_a_killed_jobs_children_are_gone_before_any_other_job_times(repo, culprit, tmp_path):
    pids = tmp_path / "pids"
    daemon = f"'{sys.executable}' -c 'import os, time; os.setsid(); print(os.getpid(), os.getppid()); time.sleep(60)'"
    with start(repo, f"PYTHONUNBUFFERED=1 {daemon} > '{pids}' & exec env -i sleep 60") as job:
        detached, unmarked = map(int, wait_for(pids, job).split())
        job.kill()
    assert not all(alive(unmarked) for _ in range(50))
    assert alive(detached)
    is_dead = f"! ps -o stat= -p {detached} | grep -qv Z"
    assert repo.start("--bench", f"{is_dead} && sh bench.sh").culprits == [[culprit]]


def test_two_jobs_take_turns_and_one_that_waits_says_so(repo, culprit, tmp_path):
    busy, began, go = (tmp_path / name for name in ("busy", "began", "go"))
    bench = f"mkdir '{busy}' || echo >> '{tmp_path}/overlaps'; echo > '{began}'\n"
    bench += f"until test -e '{go}'; do sleep 0.05; done; sleep 0.01; sh bench.sh; rmdir '{busy}'"
    with start(repo, bench) as first:
        wait_for(began, first)
        with start(repo, bench, PERFBISECT_HOME=str(tmp_path / "another home")) as second:
            assert any("Waiting for another perfbisect" in line for line in second.stderr)
            go.touch()
            assert culprits_of(first) == culprits_of(second) == [[culprit]]
    assert not (tmp_path / "overlaps").exists()


def test_a_run_that_the_machine_slept_through_is_taken_again(repo, culprit, tmp_path):
    count, pid = tmp_path / "count", tmp_path / "pid"
    slow = f"echo $$ > '{pid}'; kill -STOP $$; echo 'eval time = 9000 ms / 16 runs'; exit"
    bench = f"echo >> '{count}'; if test $(wc -l < '{count}') = 5; then {slow}; fi; sh bench.sh"
    with start(repo, bench, "--timeout", "2s") as job:
        benchmark = int(wait_for(pid, job))
        job.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        for process in (benchmark, job.pid):
            os.kill(process, signal.SIGCONT)
        assert culprits_of(job) == [[culprit]]
    with Store(Home.locate().store) as store:
        assert {round(rates["tg"]) for *_, rates in store.runs(1)} == {30, 50}
        assert not store.faults(1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device to write to")
@pytest.mark.parametrize("option", ["--build", "--bench"])
def test_a_full_disk_stops_the_job_and_skips_nothing(repo, culprit, tmp_path, option, monkeypatch):
    monkeypatch.setattr(disk, "free_bytes", lambda _: 1e8)  # the tool deleted what it could not finish
    (full := tmp_path / "full").touch()
    writing = f"if test -e '{full}' -a $(git rev-parse HEAD) = {culprit}; then cp bench.sh /dev/full || exit; fi"
    arguments = ["--bench", "sh bench.sh", option, f"{writing}; sh bench.sh"]
    ran = repo.start(*arguments)
    assert (ran.status, "No space left on device" in ran.err, "perfbisect clean" in ran.err) == (1, True, True)
    full.unlink()
    ran = repo.start(*arguments)
    assert (ran.culprits, "skip" in ran.verdicts.values()) == ([[culprit]], False)


def test_what_a_tool_wrote_to_a_full_disk_is_not_kept(repo, culprit, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "free_bytes", lambda _: 0 if (tmp_path / "full").exists() else 1e12)
    assert repo.start_script("--build", f"touch '{tmp_path}/full'").status == 1
    assert not [folder for folder in Home.locate().shelf("builds").root.iterdir() if folder.is_dir()]


def test_a_store_that_fails_in_mid_job(repo, culprit, monkeypatch):
    def add(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(Store, "add", add)
    ran = repo.start_script()
    assert (ran.status, "disk is full. Check that its disk has room" in ran.err) == (1, True)


def test_a_cache_that_cannot_be_written_is_named(repo, culprit):
    home = Home.locate()
    home.data.mkdir()
    home.cache.touch()
    ran = repo.start_script()
    assert (ran.status, "set PERFBISECT_HOME" in ran.err) == (1, True)


def test_a_cache_that_is_deleted_between_two_runs_is_made_again(repo, culprit, tmp_path):
    count, cache = tmp_path / "count", Home.locate().cache
    bench = f"sh bench.sh; s=$?; echo >> '{count}'; test $(wc -l < '{count}') = 6 && rm -r '{cache}'; exit $s"
    ran = repo.start("--bench", bench)
    assert (ran.culprits, "skip" in ran.verdicts.values()) == ([[culprit]], False)
    assert "damaged or gone" in ran.err


def test_a_file_that_is_lost_in_mid_job_makes_no_culprit(repo, tmp_path):
    repo.commit(tag="v1", tg="50", **{"bench.sh": 'test -e plugin && tg=$(cat tg) || tg=25; echo "rate $tg"'})
    repo.notes(8, "code")
    culprit = repo.commit(tg="25")
    repo.notes(2, "code")
    others = f"'{Home.locate().cache}'/builds/*/src/plugin"
    build = f"if test $(git rev-parse HEAD) = {culprit} && mkdir '{tmp_path}/once'; then rm {others}; fi; touch plugin"
    ran = repo.start_script("--build", build, "--pattern", r"rate (\d+)")
    assert (ran.culprits, "damaged or gone" in ran.err) == ([[culprit]], True)


def test_a_benchmark_may_write_in_its_checkout(repo, tmp_path):
    repo.write("results", "none")
    repo.add_script(tag="v1", before="echo $$ > results")
    culprit = repo.add_script(tg=30, before="echo $$ > results")
    for _ in range(2):
        commands = "--build", f"echo >> '{tmp_path}/builds'", "--bench", "sh bench.sh {model}"
        assert repo.start_engine("--fresh", *commands).culprits == [[culprit]]
    assert (tmp_path / "builds").read_text() == "\n\n"


def overwrite(file):
    before = file.stat()
    file.write_bytes(file.read_bytes()[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [overwrite, Path.unlink])
def test_damage_to_any_cached_file_changes_no_answer(repo, damage):
    repo.add_engine("meson")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 40.0")
    assert repo.start_engine().culprits == [[culprit]]
    cache = Home.locate().cache
    patterns = "builds/*/src/build/*bench", "objects/*/*", "models/*/model.*", "model-weights/*/*.safetensors"
    for pattern in (*patterns, "compilers/*/bin/*", "model-r*/*/.*.json"):
        assert list(map(damage, cache.glob(pattern))), pattern
    assert repo.start_engine("--fresh").culprits == [[culprit]]


def test_an_entry_is_read_again_only_if_touched_or_doubted(tmp_path):
    shelf, made = Shelf(tmp_path), []

    def make(folder):
        made.append((folder / "file").write_text("whole"))
        return {"a": (1,)}

    folder, facts = shelf.obtain("key", make)
    (folder / "added").touch()
    shutil.copy(folder / "file", tmp_path / "restored")
    (tmp_path / "restored").replace(folder / "file")
    assert (shelf.obtain("key", make)[1], Entry(folder).facts(thorough=True), len(made)) == (facts, {"a": [1]}, 1)
    (folder / "file").write_text("whale")
    assert shelf.find("key") is None


def test_every_job_keeps_the_cache_within_its_limit(repo, culprit):
    def builds():
        return len([folder for folder in Home.locate().shelf("builds").root.iterdir() if folder.is_dir()])

    build = "--build", "head -c 1000000 /dev/zero > large"
    repo.start_script(*build)
    assert builds() > 2
    ran = repo.start_script(*build, "--cache-limit", "2.5MB")
    assert (ran.culprits, builds(), "stored result" in ran.err) == ([[culprit]], 2, True)


def test_old_entries_give_way_on_a_disk_that_is_nearly_full(repo, culprit, monkeypatch):
    old, _ = Home.locate().shelf("builds").obtain("0" * 40, lambda _: {})
    os.utime(old, (0, 0))
    monkeypatch.setattr("perfbisect.lab.pruning.free_bytes", lambda _: 1e8)
    ran = repo.start_script()
    assert (ran.culprits, old.exists(), "damaged or gone" in ran.err) == ([[culprit]], False, False)


def test_only_what_perfbisect_made_is_deleted(repo, culprit, tmp_path):
    home = Home.locate()
    (tmp_path / "large disk/photos").mkdir(parents=True)
    home.cache.mkdir(parents=True)
    (home.cache / "builds").symlink_to(tmp_path / "large disk")
    names = "notes.txt", "logs/mine.log", "reports/mine.html", "models/mine.gguf", "builds/photos/a.jpg", "mine/a"
    mine = [*(home.cache / name for name in names), home.data / "perfbisect.sqlite.backup"]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert repo.start_script("--cache-limit", "0", "--build", "mkdir a; touch a/b; chmod 500 a").status == 0
    assert run("clean", "--all").status == 0
    left = {*home.data.rglob("*"), *(home.cache / "builds").rglob("*")}
    assert {file for file in left if file.is_file() and file.suffix != ".lock"} == set(mine)


def test_other_variables_tools_or_hardware_make_another_job(repo, culprit, tmp_path, monkeypatch):
    def tool(version):
        (tmp_path / "bin").mkdir(exist_ok=True)
        for name in ("runner", "maker"):
            (tmp_path / "bin" / name).write_text(f'#!/bin/sh\n# {version.get(name)}\n. ./"$1"\n')
            (tmp_path / "bin" / name).chmod(0o755)

    def job():
        ran = repo.do("compare", "v1", "main", "--build", "maker bench.sh", "--bench", "runner bench.sh $MODE")
        return ran.json["job"], len(list(Home.locate().shelf("builds").root.glob("*.lock"))) // 2

    tool({})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert job() == job() == (1, 1)
    monkeypatch.setenv("UNRELATED", "1")
    assert job() == (1, 1)
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert job() == (2, 1)
    monkeypatch.setenv("MODE", "fast")
    assert job() == (3, 1)
    tool({"runner": 2})
    assert job() == (4, 1)
    tool({"runner": 2, "maker": 2})
    assert job() == (5, 2)
    usual = machine.describe()

    def job_with(**changes):
        monkeypatch.setattr(machine, "describe", lambda: replace(usual, **changes))
        return job()

    assert job_with(cpu="another CPU") == (6, 3)
    assert job_with(gpus=("another GPU",)) == (7, 4)
    assert job_with(governor="another governor") == (8, 4)
    assert job_with(power="another source") == (9, 4)
    assert job_with() == (5, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems see to this themselves")
def test_a_benchmark_that_uses_up_the_memory_is_ended(repo, monkeypatch):
    repo.add_script(tag="v1", before="test $(cat /proc/$$/oom_score_adj) = 1000 || exit 1")
    greedy = repo.add_script(before=f"'{sys.executable}' -c 'import time; a = b\"x\" * 10**8; time.sleep(60)'")
    culprit = repo.add_script(tg=30)
    scarce = psutil.virtual_memory()._replace(total=3 * 10**8, available=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    monkeypatch.setattr(psutil, "swap_memory", lambda: scarce._replace(free=0))
    ran = repo.start_script()
    assert ran.culprits == [[greedy, culprit]]
    assert "used up the machine's memory" in ran.json["commits"][1]["reason"]
