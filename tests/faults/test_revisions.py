"""Revisions that misbehave are skipped with the reason. They are never called good, and make no culprit of another."""

import sys

import pytest

from histories import alive
from perfbisect.lab.home import Home


def says(value):
    return f"echo 'prompt eval time = {value} ms / 64 tokens'; echo 'eval time = {value} ms / 16 runs'; exit"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("kill -SEGV $$", "crashed|status 139"),
        ("kill -KILL $$", "crashed|status 137"),
        ("sleep 60", "still running"),
        ("read answer < /dev/tty || read answer || exit 1", "status"),
        ("yes", "printed more than"),
        ("head -c 70000000 /dev/zero >&2", "printed more than"),
        ("echo nothing; exit", "cannot be read"),
        ("echo semget: No space left on device >&2; exit 1", "status 1"),
        ("exit", "cannot be read"),
        *((says(value), "cannot be read") for value in ("0.00", "inf", "nan", "-5")),
        (says("0.4"), "skip the work"),
        (says("1e-300"), "skip the work"),
        ("echo 'prompt eval time = 160 ms / 64 tokens'; echo 'eval time = 20 ms / 1 runs'; exit", "stops early"),
    ],
)
def test_a_revision_that_misbehaves_is_skipped(repo, fault, reason, monkeypatch):
    monkeypatch.setattr("perfbisect.lab.hosts.disk.free_bytes", lambda _: 1e12)
    repo.add_script(tag="v1")
    faulty = repo.add_script(before=fault)
    culprit = repo.add_script(tg=30)
    ran = repo.start_script("--timeout", "1s" if "sleep" in fault else "30s")
    assert ran.culprits == [[faulty, culprit]]
    assert ran.verdicts[faulty] == "skip"
    assert any(words in ran.json["commits"][1]["reason"] for words in reason.split("|"))
    assert max(log.stat().st_size for log in Home.locate().logs.iterdir()) < 1e6


def test_the_commit_that_mends_a_skipping_of_work_is_not_blamed(repo):
    repo.add_script(tag="v1")
    repo.notes(2, "code")
    culprit = repo.add_script(tg=40)
    repo.notes(1, "code")
    skipping = [repo.add_script(tg=4000), *repo.notes(8, "code")]
    repo.add_script(tg=40)
    repo.notes(3, "code")
    ran = repo.start_script()
    assert ran.culprits == [[culprit]]
    assert "good" not in map(ran.verdicts.get, skipping)


def test_a_revision_that_gives_another_answer_is_skipped_however_plausible_its_speed(repo):
    def commit(answer, rate):
        return repo.commit(**{"bench.sh": f"echo run $$; echo checksum {answer}; echo rate {rate}"})

    good = commit(42, 100)
    culprit = commit(42, 80)
    cheating = [commit(17, 105), *repo.notes(3, "code")]
    commit(42, 80)
    ran = repo.start_script("--pattern", r"rate (\d+)", good=good)
    assert ran.culprits == [[culprit]]
    assert "good" not in map(ran.verdicts.get, cheating)
    assert "lacks a line that both ends print" in ran.err


def test_output_and_speed_that_change_with_the_machine_skip_nothing(repo, tmp_path):
    later = tmp_path / "later"
    script = f"test -e middle && touch '{later}'; test -e '{later}' && day=2 || day=1; echo day $day\n"
    script += "echo rate $(($(cat rate) * day * day))"
    repo.commit(tag="v1", rate="100", **{"bench.sh": script})
    culprit = repo.commit(rate="80", middle="")
    (repo.path / "middle").unlink()
    repo.commit()
    assert repo.start_script("--pattern", r"rate (\d+)").culprits == [[culprit]]


def test_an_end_that_stops_early_is_refused_each_time(repo):
    script = 'echo "prompt eval time = 100 ms / $1 tokens"; echo "eval time = {} runs"'
    repo.commit(tag="v1", **{"bench.sh": script.format("5 ms / 1")})
    repo.commit(**{"bench.sh": script.format("2000 ms / $2")})
    for lengths in ("{n_prompt} {n_gen}", "{n_prompt} {n_gen}", "512 128"):
        ran = repo.start("--bench", f"sh bench.sh {lengths}")
        assert (ran.status, "tg covers 1 tokens, and 128" in ran.err) == (1, True)


def test_an_end_that_is_much_faster_and_quieter_gets_a_warning(repo):
    repo.commit(tag="v1", **{"bench.sh": "echo rate 1000"})
    repo.commit(**{"bench.sh": "echo checksum 42; echo rate 100"})
    assert "does the same work" in " ".join(repo.start_script("--pattern", r"rate (\d+)").json["warnings"])


def test_looking_back_takes_no_revision_that_skips_the_work_for_good(repo):
    def commit(said, rate):
        return repo.commit(
            **{"bench.sh": f"echo {said}; echo version 1.$(git rev-list --count HEAD); echo rate {rate}"}
        )

    commit("checksum 42", 100)
    commit("nothing to do", 9000)
    repo.notes(3, "code")
    commit("checksum 42", 100)
    repo.notes(5, "code")
    assert repo.start_script("--pattern", r"rate (\d+)", good=None).culprits == []
    repo.notes(20, "code")
    culprit = commit("checksum 42", 10)
    assert repo.start_script("--pattern", r"rate (\d+)", good=None).culprits == [[culprit]]


def test_a_first_run_may_print_other_lines_than_the_later_ones(repo, monkeypatch):
    monkeypatch.setattr("perfbisect.workflows.vetting._REMEMBERED", 2)
    repo.commit(
        tag="v1", rate="100", **{"bench.sh": "mkdir data && echo making || echo reusing; echo rate $(cat rate)"}
    )
    repo.notes(4, "code")
    culprit = repo.commit(rate="80")
    repo.notes(4, "code")
    assert repo.start_script("--pattern", r"rate (\d+)").culprits == [[culprit]]


def test_a_benchmark_that_leaves_daemons_behind(repo, tmp_path):
    pids = tmp_path / "pids"
    daemon = "import os, time; os.setsid(); os.fork() or (print(os.getpid(), flush=True), time.sleep(60))"
    earlier = f"for pid in $(cat '{pids}'); do ps -o stat= -p $pid | grep -qv Z && exit 1; done"
    pids.touch()
    repo.add_script(tag="v1", before=f"{earlier}; '{sys.executable}' -I -S -c '{daemon}' >> '{pids}' & sleep 0.05")
    culprit = repo.add_script(tg=30)
    assert repo.start_script().culprits == [[culprit]]
    assert pids.read_text()
    assert not any(alive(int(pid)) for pid in pids.read_text().split())


@pytest.mark.parametrize("option", ["--build", "--bench"])
def test_what_fails_only_sometimes_skips_nothing(repo, tmp_path, option):
    repo.add_script(tag="v1")
    repo.notes(5, "code")
    culprit = repo.add_script(tg=30)
    repo.notes(5, "code")
    count, period = tmp_path / "count", 3 if option == "--build" else 2
    fresh = "test ! -e litter && touch litter" if option == "--build" else "true"
    flaky = f"{fresh} && echo >> '{count}' && test $(($(wc -l < '{count}') % {period})) = 0 && sh bench.sh"
    ran = repo.start_script(option, flaky)
    assert (ran.culprits, "skip" in ran.verdicts.values()) == ([[culprit]], False)


def test_an_end_that_never_builds_stops_the_job_before_the_other_is_built(repo, tmp_path):
    good = repo.add_script(tag="v1")
    repo.add_script(tg=30)
    ran = repo.start_script("--build", f"git rev-parse HEAD >> '{tmp_path}/built'; false")
    assert (ran.status, "The good end" in ran.err, "--build-flags" in ran.err) == (1, True, False)
    assert (tmp_path / "built").read_text().split() == [good] * 3
