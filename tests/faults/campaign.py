"""Bisects a small C project again and again, and breaks the job at random moments. Linux only.

    python tests/faults/campaign.py kill 200
    unshare --map-root-user --mount python tests/faults/campaign.py fill 50

The project's own scripts note any use of a half-written file, and any process that is alive while they are timed.
"""

import argparse
import json
import os
import random
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from histories import Repo
from perfbisect.cli import main as perfbisect
from perfbisect.lab import spoilers

# What perfbisect prints as it enters each phase, and for how many seconds at most the fault then waits.
PHASES = {
    "building": ("Building", 0.3),
    "converting": ("Converting|Quantising|Generating", 0.1),
    "timing": ("Taking|Searching|Trying", 0.25),
    "writing": ("^Culprit|finished, and", 0.1),
}
BUILD = """
setsid flock --shared "$WATCH/cores" sleep 600 &
make -s toy-bench quantize && { echo begun; sleep 0.05; echo whole; } > data
"""
CONVERT = """
import time
with args.outfile.open("a") as out:
    time.sleep(0.05)
    out.write(" whole")
"""
BENCH = """
data=$(cat data) && test "${data%whole}" = "$data" && echo "a half-written build was used" >> "$WATCH/wrongs"
model=$(cat "$1") && test "${model%whole Q4_0}" = "$model" && echo "a half-written model was used" >> "$WATCH/wrongs"
flock --nonblock "$WATCH/cores" true || echo "another process ran meanwhile" >> "$WATCH/wrongs"
sleep 0.01
./toy-bench -m "$1" -p "$2" -n "$3" && { test "$2" = 2 || echo "$INVOCATION" >> "$WATCH/runs"; }
"""


class Job:
    """One bisection in a home of its own, across any number of invocations."""

    def __init__(self, repo, folder):
        self.folder, self.home, self.watch = folder, folder / "home", folder / "watch"
        for place in (self.home, self.watch):
            place.mkdir(parents=True)
        commands = "--build", "sh build.sh", "--bench", "sh bench.sh {model} {n_prompt} {n_gen}"
        self.arguments = ["start", "--repo", repo.path, "--good", "v2", "--json", folder / "result.json"]
        self.arguments += [*repo.tiny_model(), *commands]
        self.said, self.invocations = "", []

    def invoke(self, phases, fault):
        """Returns the exit status, and the phase at which each fault was aimed. It forks, to save imports."""
        reading, writing = os.pipe()
        sys.stdout.flush()
        if not (pid := os.fork()):
            self._become_perfbisect(writing)
        os.close(writing)
        self.said, due, happened = "", None, []
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            while True:
                if select.select([pipe], [], [], due and max(due - time.monotonic(), 0))[0]:
                    if not (text := pipe.read(1 << 16).decode(errors="replace")):
                        break
                    self.said += text
                    entered = [name for name in phases if re.search(PHASES[name][0], text, re.MULTILINE)]
                    if entered and not due and len(happened) < (3 if fault is delete else 1) and random.random() < 0.6:
                        aim = entered[0]
                        due = time.monotonic() + random.uniform(0, PHASES[aim][1])
                else:
                    fault(self, pid)
                    due, happened = None, [*happened, aim]
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        self.invocations.append((self._stored_runs() - sum(stored for stored, _ in self.invocations), bool(happened)))
        return status, happened

    def _become_perfbisect(self, pipe):
        status = 99
        try:
            for stream in (1, 2):
                os.dup2(pipe, stream)
            os.environ.update(
                PERFBISECT_HOME=str(self.home), WATCH=str(self.watch), INVOCATION=str(len(self.invocations))
            )
            perfbisect(list(map(str, self.arguments)))
        except SystemExit as end:
            status = end.code
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)

    def _stored_runs(self):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self.home / "perfbisect.sqlite")) as store:
            return store.execute("SELECT COUNT(*) FROM observations WHERE kind = 'timed'").fetchone()[0]
        return 0

    def unstored_runs(self):
        """A fault may catch one run on its way to the store, even one that ends just after a kill. No other is lost."""
        ran = Counter(map(int, (self.watch / "runs").read_text().split()))
        for number, (stored, had_fault) in enumerate(self.invocations):
            assert 0 <= ran[number] - stored <= had_fault, (number, ran, self.invocations)
        return ran.total() - self._stored_runs()

    def check(self, culprit):
        result = json.loads((self.folder / "result.json").read_text())
        assert not (self.watch / "wrongs").exists(), (self.watch / "wrongs").read_text()
        assert [each["commits"] for each in result["culprits"]] == [[culprit]], self.said
        assert "skip" not in [commit["verdict"] for commit in result["commits"]], self.said


def kill(job, pid):
    os.kill(pid, signal.SIGKILL)


def delete(job, pid):
    shutil.rmtree(job.home / "perfbisect-cache", ignore_errors=True)


def fill(job, pid):
    """It leaves a few pages, so that writes fail at different places."""
    with suppress(OSError), (job.home / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(job.home).free - 4096 * random.randrange(8))


def history(folder):
    repo = Repo(folder / "project")
    repo.add_engine("make")
    converter = (repo.path / "convert.py").read_text() + CONVERT
    repo.commit(tag="v2", **{"build.sh": BUILD, "bench.sh": BENCH, "convert.py": converter})
    for number in range(12):
        repo.write("convert.py", f"{converter}# {number}\n")  # so that each revision converts for itself
        sha = repo.edit("engine.c", "TG 50.0", "TG 40.0") if number == 4 else repo.commit()
        if number == 4:
            culprit = sha
    return repo, culprit


def campaign(fault, count, folder):
    repo, culprit = history(folder)
    tally = Counter()
    while sum(tally[phase] for phase in PHASES) < count:
        job = Job(repo, folder / f"job {tally['right answers']}")
        if fault is fill:
            subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", job.home])
        status = None
        while status != 0:
            phases = [random.choice(list(PHASES)[:-1]), "writing"] * (sum(map(tally.__getitem__, PHASES)) < count)
            status, happened = job.invoke(phases, fault)
            tally.update(happened)
            (job.home / "ballast").unlink(missing_ok=True)
            assert status in (0, -signal.SIGKILL if fault is kill else 1), job.said
            assert "Traceback" not in job.said, job.said
            tally["stopped with a message"] += status == 1
        job.check(culprit)
        tally.update({"right answers": 1, "runs caught before they were stored": job.unstored_runs()})
        if fault is fill:
            subprocess.check_call(["umount", job.home])
        shutil.rmtree(job.folder)
        print(dict(tally), file=sys.stderr)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    faults = {fault.__name__: fault for fault in (kill, delete, fill)}
    parser.add_argument("fault", choices=faults)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    for module in (
        "workflows.bisect",
        "workflows.matrix",
        "workflows.upkeep",
        "report.dossier",
        "report.terminal",
        "report.charts",
    ):
        import_module(f"perfbisect.{module}")
    spoilers.other_load = lambda: None  # its look takes half a second on a busy machine
    os.environ.update({f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")})
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = tempfile.tempdir = folder  # for what a killed process leaves there, and for the lock
        print(json.dumps(campaign(faults[arguments.fault], arguments.count, Path(folder))))


if __name__ == "__main__":
    main()
