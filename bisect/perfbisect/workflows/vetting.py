"""Tells a revision that is fast from one that skips the work.

Such a revision would pass for good, and the commit that mended it for a culprit. The ends show what the work is.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.lab import Errand, Measured

TOO_FAST = 3  # times the faster end; a true gain of that size is seldom lost again within one range
_TOO_FEW = 0.5  # of the tokens; tokenisers differ, but not by this much
_REMEMBERED = 8  # runs of each end
_LINES_COMPARED = 100  # the last ones; fewer than a run keeps, so that added lines push none out


class Vetting:
    def __init__(self, ends: Sequence[str], run_end: Callable[[str, Workload, Collection[str]], Measured]) -> None:
        self._ends, self._run_end = ends, run_end
        self._runs: dict[tuple[str, Workload], deque[Measured]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._verdicts: dict[str, str | None] = {}

    def saw_end(self, sha: str, workload: Workload, measured: Measured) -> None:
        self._runs[sha, workload].append(measured)

    def objection(self, errand: Errand, measured: Measured) -> str | None:
        """A revision between the ends is judged by the first run that it finishes."""
        sha, workload, metrics = errand.subject.sha, errand.workload, errand.metrics
        if measured.rates and sha not in self._verdicts:
            of_ends = [self._runs[end, workload] for end in self._ends]
            if not all(of_ends) or any(_doubts(measured, of_ends, metrics)):
                for end in self._ends:  # the machine, or the date in the output, may have changed since they last ran
                    self.saw_end(end, workload, self._run_end(end, workload, metrics))
            self._verdicts[sha] = next(_doubts(measured, of_ends, metrics), None)
        return self._verdicts.get(sha)


def _doubts(measured: Measured, of_ends: Sequence[Collection[Measured]], metrics: Collection[str]) -> Iterator[str]:
    runs = [run for end in of_ends for run in end if run.rates]
    if all(any(run.rates for run in end) for end in of_ends):
        for metric, tokens in measured.tokens.items():
            usual, *others = {run.tokens.get(metric, 0) for run in runs}
            if not others and tokens < _TOO_FEW * usual:
                yield f"it stops early: {metric} covers {tokens} tokens, and {usual} at both ends"
        if set.intersection(*(set(run.lines[-_LINES_COMPARED:]) for run in runs)).difference(measured.lines):
            yield "it seems to do other work: its output lacks a line that both ends print"
    for metric in metrics:
        if (ratio := _against(measured, runs, metric)) > TOO_FAST:
            yield (
                f"it seems to skip the work: its {metric} is {ratio:.3g} times that of the faster end."
                " If that speed is real, bisect from this commit"
            )


def _against(measured: Measured, others: Sequence[Measured], metric: str) -> float:
    best = max((run.rates[metric] for run in others if run.rates and metric in run.rates), default=None)
    return measured.rates[metric] / best if best and measured.rates and metric in measured.rates else 1


def shirking_end(firsts: Mapping[str, Measured], asked: Mapping[str, int]) -> tuple[str, str] | None:
    """An end that is faster than another and stops early, and how. `asked` are the tokens for each metric."""
    for metric, length in asked.items():
        whole = [run for run in firsts.values() if run.tokens.get(metric, 0) >= length]
        for sha, run in firsts.items():
            if (tokens := run.tokens.get(metric, length)) < _TOO_FEW * length and _against(run, whole, metric) > 1:
                return sha, f"it stops early: {metric} covers {tokens} of the {length} tokens asked for"
    return None


def is_suspiciously_quiet(run: Measured, others: Sequence[Measured], metrics: Collection[str]) -> bool:
    """An end cannot be skipped, and may well be that much faster, so this is only worth a warning."""
    is_quiet = any(len(run.lines) < _TOO_FEW * len(other.lines) for other in others)
    return is_quiet and any(_against(run, others, metric) > TOO_FAST for metric in metrics)
