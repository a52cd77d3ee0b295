"""The runs of several hosts, on one scale."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import TypeVar

from perfbisect.workflows.dossier import TimedRun

_ROUNDS = 20  # of median polish; each carries the scale to the hosts that share a program with one that has it

K = TypeVar("K", bound=Hashable)


def on_one_scale(runs: Sequence[TimedRun]) -> list[TimedRun]:
    """As if all had run on the first host. Otherwise a commit that only a slow host timed would look slow itself."""
    speeds = {metric: _speeds(runs, metric) for metric in {metric for run in runs for metric in run.rates}}
    return [replace(run, rates={m: rate / speeds[m][run.host] for m, rate in run.rates.items()}) for run in runs]


def _speeds(runs: Sequence[TimedRun], metric: str) -> dict[int, float]:
    timed = [(run.host, (run.series, run.position), run.rates[metric]) for run in runs if metric in run.rates]
    speeds = {timed[0][0]: 1.0}
    for _ in range(_ROUNDS):
        programs = _medians((program, rate / speeds[host]) for host, program, rate in timed if host in speeds)
        speeds = _medians((host, rate / programs[program]) for host, program, rate in timed if program in programs)
    return {host: speeds.get(host, 1.0) / speeds[timed[0][0]] for host, _, _ in timed}


def _medians(values: Iterable[tuple[K, float]]) -> dict[K, float]:
    groups = defaultdict(list)
    for key, value in values:
        groups[key].append(value)
    return {key: median(each) for key, each in groups.items()}
