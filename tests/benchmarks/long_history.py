"""The driver's own time on a long history whose benchmark costs nothing: python long_history.py [COMMITS]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfbisect.lab.history import Draft, write_history


def timed(label: str, home: Path, *arguments: object) -> None:
    start = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "perfbisect", *map(str, arguments)],
        env=os.environ | {"PERFBISECT_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, label
    print(f"{label}: {time.monotonic() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB")


def write(repo: Path, count: int, culprit: int) -> None:
    scripts = (f"echo rate {100 if index < culprit else 80} # {index}" for index in range(count))
    write_history(repo, (Draft(f"commit {i}", f"v{i // 1000}", {"bench.sh": text}) for i, text in enumerate(scripts)))


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        repo, home, answer, export = (Path(scratch, name) for name in ("repo", "home", "result.json", "export.json"))
        write(repo, count, culprit := count * 7 // 11)
        start = ["start", "--repo", repo, "--good", f"HEAD~{count - 1}", "--bench", "sh bench.sh"]
        start += ["--pattern", r"rate (\d+)", "--json", answer]
        timed("start", home, *start)
        timed("start again", home, *start)
        timed("status", home, "status")
        timed("report", home, "report")
        timed("report --export", home, "report", "--export", export)
        timed("report FILE", home, "report", export)
        result = json.loads(answer.read_text())
        assert [each["commits"] for each in result["culprits"]] == [[result["commits"][culprit]["sha"]]]
        print(f"{result['builds']} builds, {result['runs']} runs, an export of {export.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
