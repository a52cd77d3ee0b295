"""Times each command on a new home, and on one with a million stored runs and 200 builds of 1,500 files."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from histories import Repo
from perfbisect.lab.home import Home

RUNS, RUNS_A_JOB, BUILDS, FILES = 1_000_000, 200, 200, 1500
COLUMNS = "inquiry, position, sha, kind, seconds, identity, tag, started, rates"


def enlarge(home):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    with closing(sqlite3.connect(home.store)) as store, store:
        first = store.execute("SELECT MAX(id) FROM jobs").fetchone()[0]
        copy = "SELECT NULL, 'key' || i, repository, good, bad, started, seconds, progress, result FROM n, jobs"
        store.execute(f"{numbers} INSERT INTO jobs {copy} WHERE id = 1", [RUNS // RUNS_A_JOB])
        run = f"SELECT {COLUMNS} FROM observations WHERE kind = 'timed' LIMIT 1"
        rows = f"SELECT {first} + 1 + (i - 1) / {RUNS_A_JOB}, {COLUMNS} FROM n, ({run})"
        store.execute(f"{numbers} INSERT INTO observations (job, {COLUMNS}) {rows}", [RUNS])
    for build in range(BUILDS):

        def make(folder):
            for file in range(FILES):
                (folder / str(file)).touch()
            return {}

        home.shelf("builds").obtain(f"{build:040x}-{0:012}", make)


def time_all(repo, culprit):
    job = "--repo", str(repo.path), "--bench", "sh bench.sh"
    commands = {
        "start": ["start", *job, "--good", "v1", "--fresh"],
        "start, finished": ["start", *job, "--good", "v1"],
        "compare": ["compare", "v1", "main", *job, "--fresh"],
        "explain": ["explain", culprit, *job, "--fresh"],
        "nightly": ["nightly", *job, "--site", str(repo.path.parent / "site")],
        "status": ["status"],
        "status 1": ["status", "1"],
        "report": ["report", "1"],
        "doctor": ["doctor"],
        "clean --dry-run": ["clean", "--dry-run"],
    }
    for name, arguments in commands.items():
        start = time.monotonic()
        subprocess.run([sys.executable, "-m", "perfbisect", *arguments], check=True, capture_output=True)
        yield name, time.monotonic() - start


with tempfile.TemporaryDirectory() as folder:
    os.environ["PERFBISECT_HOME"] = f"{folder}/home"
    os.environ.update({f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")})
    repo = Repo(Path(folder, "project"))
    repo.write("perfbisect.toml", "[nightly]\nyardstick = false\n")
    repo.add_script(tag="v1")
    repo.notes(10, "code")
    culprit = repo.add_script(tg=30)
    repo.notes(10, "code")
    small = dict(time_all(repo, culprit))
    enlarge(Home.locate())
    repo.notes(1, "code")
    for name, seconds in time_all(repo, culprit):
        print(f"| `{name}` | {small[name]:.1f} | {seconds:.1f} |")
