"""Time the choice of the next step on 100,000 commits with 2,000 runs recorded.

Run it as `python tests/benchmarks/search_step.py`. Each choice is the first after a replay, so nothing is cached.
"""

import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from search.simulation import Lab, gaussian, levels

COMMITS = 100_000
RUNS = 2_000
STATES = 20


def report(name: str, lab: Lab) -> None:
    search = lab.search()
    while len(lab.runs) < RUNS:
        before = len(lab.steps)
        lab.advance(search, 1)
        assert len(lab.steps) > before, f"the search ended after {len(lab.runs)} runs"
    replays, choices, results = [], [], []
    for _ in range(STATES):
        lab.advance(search, 7)
        resumed = lab.search()
        started = time.perf_counter()
        for observation in lab.log:
            resumed.record(observation)
        replayed = time.perf_counter()
        resumed.next()
        chosen = time.perf_counter()
        resumed.result()
        replays.append(replayed - started)
        choices.append(chosen - replayed)
        results.append(time.perf_counter() - chosen)
    print(
        f"{name}, {len(lab.builds)} builds: next() median {median(choices) * 1e3:.1f} ms,"
        f" worst {max(choices) * 1e3:.1f} ms; result() after it, worst {max(results) * 1e3:.1f} ms;"
        f" replay {median(replays) * 1e3:.0f} ms"
    )


def main() -> None:
    few = levels(COMMITS, {31_415: 0.9, 77_777: 0.88})
    report("two culprits, 12% noise", Lab({"pp": few, "tg": few}, gaussian(0.12)))
    many = levels(COMMITS, dict.fromkeys(range(3_001, COMMITS, 6_007), 0.92))
    report("17 culprits, 4% noise", Lab({"pp": many, "tg": many}, gaussian(0.04)))


if __name__ == "__main__":
    main()
