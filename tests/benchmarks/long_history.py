"""The driver's own time on a long history whose benchmark costs nothing: python long_history.py [COMMITS]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfbisect.lab.history import Draft, write_history

count = int(sys.argv[1]) if sys.argv[1:] else 100_000
culprit = count * 7 // 11
with tempfile.TemporaryDirectory() as scratch:
    repo = Path(scratch, "repo")
    scripts = (f"echo rate {100 if index < culprit else 80} # {index}" for index in range(count))
    write_history(repo, (Draft(f"commit {i}", f"v{i // 1000}", {"bench.sh": text}) for i, text in enumerate(scripts)))
    options = ["--good", f"HEAD~{count - 1}", "--bench", "sh bench.sh", "--pattern", r"rate (\d+)", "--json", "-"]
    for attempt in ("from cold", "again"):
        start = time.monotonic()
        output = subprocess.check_output(
            [sys.executable, "-m", "perfbisect", "start", "--repo", repo, *options],
            env=os.environ | {"PERFBISECT_HOME": f"{scratch}/home"},
            stderr=subprocess.DEVNULL,
        )
        seconds, result = time.monotonic() - start, json.loads(output)
        right = [each["commits"] for each in result["culprits"]] == [[result["commits"][culprit]["sha"]]]
        print(f"{attempt}: {seconds:.1f} s, {result['builds']} builds, {result['runs']} runs, right: {right}")
