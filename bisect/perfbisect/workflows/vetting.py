"""Tells a revision that is fast from one that skips the work.

Such a revision would pass for good, and the commit that mended it for a culprit. The ends show what the work is.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.lab import Errand, Measured, Subject

TOO_FAST = 3  # times the faster end; a true gain of that size is seldom lost again within one range
_TOO_FEW = 0.5  # of the tokens; tokenisers differ, but not by this much
_REMEMBERED = 8  # runs of each end
_LINES_COMPARED = 100  # the last ones; fewer than a run keeps, so that added lines push none out


class Vetting:
    def __init__(self, ends: Sequence[str], run: Callable[[Errand], Measured]) -> None:
        self._ends, self._run = ends, run
        self._runs: dict[tuple[str, Workload], deque[Measured]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._verdicts: dict[str, str | None] = {}

    def saw_end(self, sha: str, workload: Workload, measured: Measured) -> None:
        self._runs[sha, workload].append(measured)

    def objection(self, errand: Errand, measured: Measured) -> str | None:
        """A revision between the ends is judged once, when it first finishes a run."""
        if measured.rates and errand.subject.sha not in self._verdicts:
            self._verdicts[errand.subject.sha] = self._judge(errand, measured)
        return self._verdicts.get(errand.subject.sha)

    def _judge(self, errand: Errand, measured: Measured) -> str | None:
        of_ends = [self._runs[end, errand.workload] for end in self._ends]

        def doubt() -> str | None:
            return next(_doubts(measured, of_ends, errand.metrics), None) if measured.rates else None

        if not all(of_ends):
            self._run_ends(errand)
        if doubt():  # a first run may make what the later ones find
            measured = self._run(errand)
        if doubt():  # the machine, or the date in the output, may have changed since they last ran
            self._run_ends(errand)
        return doubt()

    def _run_ends(self, errand: Errand) -> None:
        for end in self._ends:
            self.saw_end(end, errand.workload, self._run(replace(errand, subject=Subject(end))))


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


def stops_early(run: Measured, others: Sequence[Measured], asked: Mapping[str, int]) -> str | None:
    """Of one end against the others. `asked` are the tokens for each metric, if the benchmark is told them.

    Otherwise their number may be left to chance, and it takes a much higher rate as well.
    """
    for metric, tokens in run.tokens.items():
        for other in others:
            whole = min(other.tokens.get(metric, 0), asked.get(metric, math.inf))
            lead = 1 if whole == asked.get(metric) else TOO_FAST
            if tokens < _TOO_FEW * whole and _against(run, [other], metric) > lead:
                return f"it stops early: {metric} covers {tokens} tokens, and {whole} at the other end"
    return None


def is_suspect(run: Measured, others: Sequence[Measured], metrics: Collection[str]) -> bool:
    """An end may well be that much faster, and later revisions may print more, so this proves nothing."""
    says_less = any(set(other.wordings).difference(run.wordings) for other in others)
    return says_less and any(_against(run, others, metric) > TOO_FAST for metric in metrics)
