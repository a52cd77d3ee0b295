"""Goes inside a guilty merge."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from perfbisect.lab.history import Commit
from perfbisect.search import Verdict
from perfbisect.workflows.outcome import Culprit, Findings
from perfbisect.workflows.shortcuts import shown
from perfbisect.workflows.study import Study

_MOST_TRIMMED = 8  # commits at the ends of a branch that may fail before the branch is given up
_MOST_OF_IT = 0.5  # a commit changes speed by another share on its branch than on the main line, but not by this much


class LineSearch(Protocol):
    def run(self) -> None: ...
    def findings(self) -> Findings: ...
    def verdicts(self) -> Iterator[tuple[Commit, Verdict]]: ...


class InsideMerge:
    def __init__(self, study: Study, before: Commit, merge: Commit) -> None:
        self._study, self._before, self._merge = study, before, merge
        self._searches: list[LineSearch] = []
        self._whole, self._finished, self._is_cut_off = True, False, False

    def run(self, search: Callable[[Sequence[Commit]], LineSearch]) -> None:
        job = self._study.job
        if job.repository.cuts_off(self._before.sha, self._merge):
            self._is_cut_off = True
            return
        job.progress.event(f"{self._merge.name} is a merge, so the search goes on in the branch that it merged")
        for line in job.repository.merged_lines(self._before.sha, self._merge):
            for _ in range(_MOST_TRIMMED):
                if len(line) < 2:
                    break
                self._searches.append(search(line))
                self._searches[-1].run()
                skipped = {commit for commit, verdict in self._searches[-1].verdicts() if verdict == "skip"}
                if skipped.isdisjoint((line[0], line[-1])):
                    break
                self._whole = False
                del line[0 if line[0] in skipped else -1]
                self._searches.pop()
        self._finished = True

    def verdicts(self) -> Iterator[tuple[Commit, Verdict]]:
        """Of the branches, without the commits that they start from."""
        for search in self._searches:
            yield from list(search.verdicts())[1:]

    def attribute(self, merge: Culprit) -> list[Culprit]:
        """The branch's culprits where they account for most of what the merge did, and the merge where they do not."""
        goal, found = self._study.goal, [search.findings() for search in self._searches]
        inner = [culprit for findings in found for culprit in findings.culprits]
        metrics = shown(merge.changes, goal)
        explained = {
            metric
            for metric in metrics
            if sum(_size(culprit, metric) for culprit in inner if metric in shown(culprit.changes, goal))
            / _size(merge, metric)
            >= _MOST_OF_IT
        }
        blamed = [replace(each, merge=self._merge.sha) for each in inner if explained & {*shown(each.changes, goal)}]
        if len(explained) == len(metrics):
            return blamed
        return [*blamed, replace(merge, note=f"This is a merge. {self._why(found, inner)}")]

    def _why(self, found: Sequence[Findings], inner: Sequence[Culprit]) -> str:
        if self._is_cut_off:
            return (
                "This shallow clone lacks part of its history, so the branch that it merged was not searched."
                " Run `git fetch --unshallow`, then the same command with --fresh."
            )
        if not self._finished:
            return "The search of the branch that it merged is not finished."
        if inner:
            names = ", ".join(culprit.commits[-1][:9] for culprit in inner)
            return f"On the branch, {names} changes the speed too, but that does not account for this."
        if any(findings.slides for findings in found):
            return "The branch that it merged changes gradually, with no single commit to blame."
        if not self._whole or any(findings.outcome == "inconclusive" for findings in found):
            return "Part of the branch that it merged could not be measured, or it showed no single culprit."
        return "The branch alone does not show the change, which comes from combining the two sides."


def _size(culprit: Culprit, metric: str) -> float:
    return math.log1p(culprit.changes[metric].change)
