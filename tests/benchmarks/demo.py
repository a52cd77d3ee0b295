"""Run `perfbisect demo` from an empty cache several times: python tests/benchmarks/demo.py [TIMES]"""

import json
import os
import subprocess
import sys
import tempfile
import time

PLANTED = ["b1952", "b1966"]

for _ in range(int(sys.argv[1]) if sys.argv[1:] else 10):
    with tempfile.TemporaryDirectory() as home:
        start = time.monotonic()
        command = [sys.executable, "-m", "perfbisect", "demo", "--json", "-"]
        env = os.environ | {"PERFBISECT_HOME": home, "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
        result = json.loads(subprocess.run(command, env=env, capture_output=True, check=False).stdout)
        seconds = time.monotonic() - start
    tags = {commit["sha"]: commit["tags"][0] for commit in result["commits"]}
    blamed = [tags[sha] for culprit in result["culprits"] for sha in culprit["commits"]]
    verdict = "right" if blamed == PLANTED else "WRONG"
    print(
        f"{verdict} {' '.join(blamed)}: {seconds:.0f} s, {result['builds']} builds, {result['runs']} runs", flush=True
    )
