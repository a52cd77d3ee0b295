"""Workers that are faulty, differ in ways that their group does not show, or are abandoned."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client

import perfbisect
from histories import alive


@pytest.fixture
def culprit(repo):
    repo.add_script(tag="v1")
    repo.notes(4)
    sha = repo.add_script(tg=40)
    repo.notes(4)
    return sha


def pid_in(file):
    while not (file.exists() and file.read_text().endswith("\n")):
        time.sleep(0.05)
    return int(file.read_text().split()[0])


def test_one_faulty_worker_neither_stops_the_job_nor_has_a_commit_skipped(repo, culprit, cluster, tmp_path):
    cluster.start_scheduler().add("sound", "wonky")
    build = tmp_path / "build.sh"
    build.write_text("test $WORKER = sound")
    for options in (
        ("--bench", "sh bench.sh", "--build", f"sh '{build}'"),
        ("--bench", "test $WORKER = sound && sh bench.sh"),
        ("--bench", "test $WORKER = sound || sleep 60; sh bench.sh", "--timeout", "1s"),
    ):
        ran = repo.start(*options, "--cluster", cluster.address)
        assert ran.culprits == [[culprit]]
        assert "skip" not in ran.verdicts.values()
        assert "The worker wonky failed where another did not" in ran.err
        assert "wonky" not in str(ran.json["warnings"]) + ran.out.replace(str(tmp_path), "")

    shutil.rmtree(cache := cluster.home("wonky") / "perfbisect-cache")
    cache.touch()  # nothing can be written there, as on a full disk
    ran = repo.start_script("--cluster", cluster.address)
    assert ran.culprits == [[culprit]]
    assert "It is left out" in ran.err


def test_what_fails_on_every_worker_is_skipped_and_no_worker_is_blamed(repo, cluster):
    repo.add_script(tag="v1")
    hidden = [repo.add_script(before=before) for before in ("exit 1", "sleep 60")] + [repo.add_script(tg=40)]
    cluster.start_scheduler().add("a", "b")
    ran = repo.start_script("--timeout", "1s", "--cluster", cluster.address)
    assert ran.culprits == [hidden]
    assert "where another did not" not in ran.err


def test_builds_are_not_shared_with_a_worker_whose_environment_gives_other_builds(repo, cluster):
    repo.add_engine("make")
    repo.write("Makefile", (repo.path / "Makefile").read_text() + "\nCC += $(TUNING)\n")
    repo.edit("engine.c", "rate / weight", "rate * SPEED / weight")
    repo.git("tag", "good")
    repo.edit("engine.c", "#define TG 50.0", "#define TG 50.1")
    cluster.start_scheduler().add("a", TUNING="-DSPEED=1").add("b", TUNING="-DSPEED=2")
    ran = repo.do("compare", "good", "HEAD", *repo.tiny_model(), "--cluster", cluster.address)
    assert ran.status == 0, ran.err
    (side,) = ran.json["sides"]
    assert side["changes"]["tg"]["change"] == pytest.approx(0, abs=0.01)
    assert side["rates"]["tg"][1] == pytest.approx(side["rates"]["tg"][0], rel=0.01)


def test_nothing_goes_on_after_a_killed_driver_or_worker(repo, culprit, cluster, tmp_path):
    hang, pids = tmp_path / "hang", tmp_path / "pids"
    hang.touch()
    bench = f"test -e '{hang}' && echo $$ >> '{pids}' && exec sleep 60; sh bench.sh"
    cluster.start_scheduler().add("a")
    options = ["--bench", bench, "--cluster", cluster.address]
    command = [sys.executable, "-m", "perfbisect", "start", "--repo", repo.path, "--good", "v1", *options]
    with subprocess.Popen(command) as driver:
        abandoned = pid_in(pids)
        driver.kill()
    assert not all(alive(abandoned) for _ in range(100))

    pids.unlink()
    with subprocess.Popen(command) as driver:
        orphan = pid_in(pids)
        worker = cluster.processes.pop("a")
        worker.kill()
        worker.wait()
        hang.unlink()
        cluster.workers = 0
        cluster.add("a")
    assert driver.returncode == 0
    assert not alive(orphan)


def test_a_worker_that_was_upgraded_but_not_restarted_is_one_clear_error(repo, culprit, cluster, tmp_path):
    ours = Path(perfbisect.__file__).parent
    other = shutil.copytree(ours, tmp_path / "other/perfbisect")
    (other / "errors.py").write_text((ours / "errors.py").read_text() + "# older\n")
    cluster.start_scheduler().add("old", PYTHONPATH=os.pathsep.join([str(other.parent), *sys.path]))
    assert "restart the workers" in repo.start_script("--cluster", cluster.address).err
    with Client(cluster.address, set_as_default=False) as client:
        client.run(exec, "import perfbisect.errors", {})
    shutil.copy(ours / "errors.py", other)
    assert "restart the workers" in repo.start_script("--cluster", cluster.address).err


def test_the_matrix_of_a_speedup_and_of_a_group_that_fails(repo, cluster):
    rates = 'echo "eval time = $time ms / 16 runs"'
    repo.commit(tag="v1", **{"bench.sh": f"time=100\n{rates}"})
    repo.notes(1)
    sha = repo.edit("bench.sh", "\necho", '\ntest "$PERFBISECT_GROUP" = laptop && time=50\necho')
    cluster.start_scheduler().add("a", PERFBISECT_GROUP="server").add("b", PERFBISECT_GROUP="laptop")

    def matrix(ran):
        return {row["label"].split(",")[0]: row["outcome"] for row in ran.json["hardware"]}

    ran = repo.start_script("--find", "speedup", "--cluster", cluster.address)
    assert (ran.culprits, matrix(ran)) == ([[sha]], {"server": "no-regression", "laptop": "found"})
    ran = repo.start("--bench", "test $WORKER = a && sh bench.sh", "--cluster", cluster.address)
    assert (ran.status, matrix(ran)) == (3, {"server": "no-regression", "laptop": "inconclusive"})
    assert "Go on with --group" in ran.json["advice"]
    assert "127.0.0.1" not in str(ran.json)


def test_a_search_stays_on_its_group_when_another_shows_the_change_later(repo, cluster, tmp_path):
    rates = 'echo "eval time = $time ms / 16 runs"'
    repo.commit(tag="v1", **{"bench.sh": f"time=100\n{rates}"})
    repo.edit("bench.sh", "time=100", "time=$TIME")
    cluster.start_scheduler().add("a", PERFBISECT_GROUP="a", TIME="120").add("b", PERFBISECT_GROUP="b", TIME="300")
    mended = tmp_path / "mended"
    options = "--bench", f"test $WORKER = a -o -e '{mended}' && sh bench.sh", "--cluster", cluster.address
    first = repo.start(*options)
    mended.touch()
    again = repo.start(*options)
    assert [row["outcome"] for row in again.json["hardware"]] == ["found", "found"]
    assert again.json["job"] == first.json["job"]
