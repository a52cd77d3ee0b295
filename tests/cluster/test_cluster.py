import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import dask
import pytest

import perfbisect
from histories import SHAPE, Repo, run
from perfbisect.lab.home import Home
from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.generate import generate


def timed_runs():
    return (
        sqlite3.connect(Home.locate().store)
        .execute("SELECT tag, started, seconds FROM observations WHERE kind = 'timed'")
        .fetchall()
    )


def when(condition, action):
    def wait():
        while not condition():
            time.sleep(0.01)
        action()

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread


@pytest.fixture
def culprit(repo):
    """Each worker has a speed of its own, which differs by more than the regression does."""
    rates = 'echo "eval time = $((TIME * ${SLOWNESS:-1})) ms / 16 runs"'
    repo.commit(tag="v1", **{"bench.sh": f"TIME=100\n{rates}"})
    repo.notes(13)
    sha = repo.edit("bench.sh", "TIME=100", "TIME=120")
    repo.notes(9)
    return sha


def test_workers_of_different_speeds_find_the_culprit_and_share_builds_and_models(repo, cluster):
    library = Repo(repo.path.with_name("library"))
    library.commit(**{"tg.h": "#define TG 50.0\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(library.path), "library")
    shutil.rmtree(library.path)
    repo.add_engine()
    repo.edit(
        "engine.c", "#define TG 50.0", '#include "library/tg.h"\n#define HOST atof(getenv("SLOWNESS"))', commit=False
    )
    repo.edit("engine.c", "rate / weight", "rate / HOST / weight")
    repo.git("tag", "good")
    repo.notes(3)
    sha = repo.edit("engine.c", "PP 400.0", "PP 340.0")
    repo.notes(3)
    cluster.start_scheduler().add("a", SLOWNESS="1").add("b", "c", SLOWNESS="3")
    ran = repo.start_engine("--cluster", cluster.address, good="good")
    assert ran.culprits == [[sha]]
    assert ran.change("pp") == pytest.approx(-0.15, abs=0.01)
    logs = [log.name for name in "abc" for log in cluster.home(name).glob("perfbisect-cache/logs/*.log")]
    made = Counter(name for name in logs if not name.endswith("-run.log"))
    assert made and set(made.values()) == {1}
    assert len({tag.split("@")[1].split()[0] for tag, *_ in timed_runs() if "@" in tag}) == 3
    assert not (Home.locate().cache / "builds").exists()


def test_a_worker_that_dies_and_one_that_joins_lose_no_run_and_count_none_twice(repo, culprit, cluster, tmp_path):
    tally = tmp_path / "tally"
    tally.touch()
    bench = f"""echo $WORKER >> '{tally}'; test $WORKER = a -a $(grep -c a '{tally}') -eq 7 && sleep 60; sh bench.sh"""
    cluster.start_scheduler().add("a")
    swap = when(lambda: tally.read_text().count("a") >= 7, lambda: (cluster.kill("a"), cluster.add("b", SLOWNESS="2")))
    ran = repo.start("--bench", bench, "--cluster", cluster.address)
    swap.join()
    assert ran.culprits == [[culprit]]
    assert "The worker a was lost" in ran.err
    assert "The worker b has joined" in ran.err
    starts = [started for _, started, _ in timed_runs()]
    assert len(set(starts)) == len(starts) == ran.json["runs"] < len(tally.read_text().split())


def test_a_lost_scheduler_is_one_error_and_the_job_resumes_on_a_new_one(repo, culprit, cluster):
    cluster.start_scheduler().add("a")
    bench = ("--bench", "sleep 0.03; sh bench.sh")
    when(
        lambda: (
            Home.locate().store.with_suffix(".sqlite-wal").exists()
            and list(cluster.home("a").glob("perfbisect-cache/logs/*-run.log"))
            and len(timed_runs()) > 8
        ),
        lambda: cluster.kill("scheduler"),
    )
    ran = repo.start(*bench, "--cluster", cluster.address)
    assert (ran.status, "is gone. What was measured is kept" in ran.err) == (1, True), ran.err
    before = timed_runs()
    cluster.kill("a")
    cluster.start_scheduler().add("b", SLOWNESS="2")
    ran = repo.start(*bench, "--cluster", cluster.address)
    assert ran.culprits == [[culprit]]
    assert f"Resuming after {len(before)} runs" in ran.err
    assert timed_runs()[: len(before)] == before


def test_workers_on_one_host_take_turns_and_benchmarks_do_not_get_dasks_variables(repo, culprit, cluster, tmp_path):
    cluster.start_scheduler().add("a", "b", nanny=True, PERFBISECT_LOCK=str(tmp_path / "one host"))
    log = tmp_path / "activity"
    marked = f"echo begin >> '{log}'; sleep 0.02; %s; echo end >> '{log}'"
    bench = marked % 'test -z "$MALLOC_TRIM_THRESHOLD_" || exit 1; sh bench.sh'
    assert repo.start("--build", marked % "true", "--bench", bench, "--cluster", cluster.address).culprits == [
        [culprit]
    ]
    assert all(one != other for one, other in pairwise(log.read_text().split()))


def test_the_matrix_shows_on_which_hardware_it_exists_and_the_search_runs_there(repo, cluster):
    rates = 'echo "eval time = $time ms / 16 runs"'
    repo.commit(tag="v1", **{"bench.sh": f"time=100\n{rates}"})
    repo.notes(2)
    sha = repo.edit("bench.sh", "\necho", '\ntest "$PERFBISECT_GROUP" = laptop && time=300\necho')
    repo.notes(2)
    cluster.start_scheduler().add("a", "b", PERFBISECT_GROUP="server").add("c", PERFBISECT_GROUP="laptop")
    options = ("--bench", "sh bench.sh", "--cluster", cluster.address)
    ran = repo.start(*options)
    assert ran.culprits == [[sha]]
    rows = [(row["label"].split(",")[0], row["workers"], row["outcome"]) for row in ran.json["hardware"]]
    assert rows == [("server", 2, "no-regression"), ("laptop", 1, "found")]
    assert "On which hardware" in ran.out
    assert "On which hardware" in run("report", ran.json["job"]).out

    repo.write("bench.sh", f"time=$(test $WORKER = c && echo 100 || echo 200)\n{rates}")
    ran = repo.do("compare", "v1", ".", "--fail-on-regression", *options)
    assert (ran.status, [row["outcome"] for row in ran.json["hardware"]]) == (4, ["found", "no-regression"])

    ran = repo.do("sweep", "--good", "v1", "--env", "A=1", "--env", "A=2", *options)
    assert [cell["outcome"] for cell in ran.json["cells"]] == ["found", "found"]
    assert repo.start(*options, "--group", "server").json["outcome"] == "no-regression"
    assert "There are: " in repo.start(*options, "--group", "phone").err
    assert "choose one kind with --group" in repo.start(*options, good=None).err


def test_nightly_measures_and_bisects_on_the_workers(repo, cluster, tmp_path):
    repo.add_script(before='test -n "$WORKER" || exit 1')
    cluster.start_scheduler().add("a", "b")
    options = ("--site", tmp_path / "site", "--no-fetch", "--bench", "sh bench.sh", "--cluster", cluster.address)
    repo.write("perfbisect.toml", "[nightly]\nyardstick = false")
    assert repo.do("nightly", *options).json["outcome"] == "no-regression"
    repo.notes(3)
    sha = repo.add_script(tg=40, before='test -n "$WORKER" || exit 1')
    repo.notes(3)
    assert repo.do("nightly", *options).culprits == [[sha]]


def test_a_failure_on_a_worker_comes_with_its_log(repo, culprit, cluster):
    cluster.start_scheduler().add("a")
    ran = repo.start_script("--build", "echo error: no such header; exit 2", "--cluster", cluster.address)
    assert ran.status == 1
    assert "The good end" in ran.err
    assert "error: no such header" in Path(ran.err.split("The whole log: ")[1].splitlines()[0]).read_text()


def test_a_worker_with_other_code_is_one_clear_error(repo, culprit, cluster, tmp_path):
    other = shutil.copytree(Path(perfbisect.__file__).parent, tmp_path / "other/perfbisect")
    (other / "errors.py").write_text("raise ImportError")
    cluster.start_scheduler(PYTHONPATH=str(other.parent)).add("old", PYTHONPATH=str(other.parent))
    ran = repo.start_script("--cluster", cluster.address)
    assert (ran.status, "The worker old has perfbisect" in ran.err, "Traceback" in ran.err) == (1, True, False), ran.err


def test_an_address_where_nothing_listens_is_one_clear_error(repo, culprit, monkeypatch):
    monkeypatch.setattr("perfbisect.lab.cluster.connection._CONNECTING", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{reserved.getsockname()[1]}", "nonsense://127.0.0.1:x"):
            ran = repo.start_script("--cluster", address)
            assert (ran.status, f"Cannot reach a Dask scheduler at {address}" in ran.err) == (1, True), ran.err


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes its certificate with openssl")
def test_dasks_tls_settings_are_honoured(repo, culprit, cluster, tmp_path, monkeypatch):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, "-subj", "/CN=test"]
    subprocess.run(["openssl", "req", "-x509", *request], check=True, capture_output=True)
    settings = {"require-encryption": True, "tls.ca-file": certificate}
    for role in ("scheduler", "worker", "client"):
        settings |= {f"tls.{role}.cert": certificate, f"tls.{role}.key": key}
    for name, value in settings.items():
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__" + name.upper().replace(".", "__").replace("-", "_"), str(value))
    monkeypatch.setattr("perfbisect.lab.cluster.connection._CONNECTING", 3)
    with dask.config.set({f"distributed.comm.{name}": value for name, value in settings.items()}):
        cluster.start_scheduler("--protocol", "tls").add("a")
    assert cluster.address.startswith("tls://")
    assert "Cannot reach" in repo.start_script("--cluster", cluster.address).err
    with dask.config.set({f"distributed.comm.{name}": value for name, value in settings.items()}):
        assert repo.start_script("--cluster", cluster.address).culprits == [[culprit]]


def test_a_patch_and_a_folder_of_weights_reach_the_workers(repo, cluster, tmp_path):
    (weights := tmp_path / "my weights").mkdir()
    generate(Config.model_validate(SHAPE), weights)
    repo.add_engine()
    repo.edit("engine.c", "TG 50.0", "TG 40.0")
    repo.edit("engine.h", "const char", "cannot compile const char")
    (tmp_path / "fix.diff").write_text(repo.git("diff", "HEAD", "HEAD~") + "\n")
    cluster.start_scheduler().add("a", "b")
    ran = repo.do("compare", "v1", "HEAD", "--patch", "fix.diff", "--model", weights, "--cluster", cluster.address)
    assert ran.change("tg") == pytest.approx(-0.2, abs=0.01)
    assert "my weights" in ran.json["setup"]["model"]


def test_only_the_option_needs_dask(repo, culprit, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setitem(sys.modules, "dask", None)
    assert repo.start_script().culprits == [[culprit]]
    assert "--cluster needs Dask" in repo.start_script("--cluster", "tcp://127.0.0.1:1").err
