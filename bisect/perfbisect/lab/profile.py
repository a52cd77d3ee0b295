"""Where a benchmark spends its time, by Linux's perf."""

import re
from collections import Counter
from pathlib import Path

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.builders.toolchain import find_tool
from perfbisect.lab.cache import Shelf, key_of
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.lab import Lab, Subject

# The software clock works in virtual machines, which often lack hardware counters. Its period is in nanoseconds.
_RECORD = ("record", "--event=cpu-clock:u", "--freq=1999", "--no-buildid", "--no-buildid-cache", "--no-bpf-event")
_REPORT = ("report", "--stdio", "--quiet", "--fields=period,symbol", "--sort=symbol")


def self_times(lab: Lab, subject: Subject, workload: Workload, timeout: float, shelf: Shelf) -> dict[str, float]:
    """Seconds in each function itself, over one run. Empty where perf is missing or not permitted."""
    if not (perf := find_tool("perf")):
        return {}

    def record(folder: Path) -> dict[str, float]:
        data = folder / "perf.data"
        lab.measure(subject, workload, timeout, (), under=[perf, *_RECORD, f"--output={data}", "--"])
        report = Shell(folder / "log").output([perf, *_REPORT, f"--input={data}"], folder)
        data.unlink(missing_ok=True)
        periods: Counter[str] = Counter()
        for period, symbol in re.findall(r"^\s*(\d+)\s+\[\.\] (.+?)(?:  |$)", report.text, re.MULTILINE):
            periods[symbol] += int(period)
        return {symbol: period / 1e9 for symbol, period in periods.items()}

    try:
        return shelf.obtain(key_of(lab.ready(subject).identity, workload), record)[1]
    except RevisionFailed:
        return {}
