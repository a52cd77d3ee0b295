"""Finds the culprits on one line of history, and follows each up."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfbisect.lab.history import Commit
from perfbisect.lab.lab import EndFailed, Subject
from perfbisect.search import Change, Finding, Goal, Suspect, Verdict, unexplained
from perfbisect.workflows import shortcuts
from perfbisect.workflows.crosstest import cross_test
from perfbisect.workflows.inquiry import Inquiry, compare
from perfbisect.workflows.merges import InsideMerge
from perfbisect.workflows.outcome import Culprit, Findings, Suspects
from perfbisect.workflows.study import Study


class Hunt:
    """`run` can be cut short at any point; `findings` then tells what is known."""

    def __init__(self, study: Study, line: Sequence[Commit], goal: Goal) -> None:
        self._study, self._line, self._goal = study, tuple(line), goal
        self._progress = study.job.progress
        self._asked = Inquiry(study, [Subject(commit.sha) for commit in line], study.workload, goal, "Searching")
        self.inquiry, self.workload = self._asked, study.workload
        self._confirmed: dict[range, Culprit] = {}
        self._offsets: dict[range, Finding] = {}
        self._inside: dict[range, InsideMerge] = {}

    def run(self) -> None:
        if self._asked.settle_ends() and len(self._line) > 2:
            ends = self._asked.search.result().ends
            self._progress.event(f"{self._line[-1].name} against {self._line[0].name}: {describe(ends)}")
            shas = [commit.sha for commit in self._line]
            prior = shortcuts.prior_for(self._study, shas, self._asked.search.pursued)
            if short := shortcuts.on_shorter_workload(self._study, self._asked):
                self._progress.event(f"The shorter workload {short.workload} shows the same, so the search uses it")
                short.inform(prior)
                with contextlib.suppress(EndFailed):  # if an end is really broken, the search below says so
                    if self._follow(short) and not self._hides_more(short):
                        return
                self._progress.event(f"That did not hold on {self._asked.workload}, so the search is repeated on it")
            self._asked.inform(prior)
        self._follow(self._asked)

    def _follow(self, inquiry: Inquiry) -> bool:
        """Search to the end. False if a finding on a shorter workload does not hold on the one asked for."""
        self.inquiry = inquiry
        for finding in inquiry.culprits():
            if not self._confirm(finding):
                return False
            self._examine(finding.commits)
        result = inquiry.search.result()
        for offset in result.offsets:
            self._check_offset(offset)
        return result.outcome == "found" and all(map(self._confirm, result.slides))

    def _check_offset(self, offset: Finding) -> None:
        """The search infers these from runs taken far apart, so each is reported only if fresh runs bear it out."""
        if metrics := shortcuts.shown(offset.changes, self._goal.opposite):
            goal, workload = self._study.goal_for(metrics).opposite, self._study.workload_for(metrics)
            result = Inquiry(self._study, self._around(offset), workload, goal, "Checking a change the other way").run()
            if result.outcome == "found":
                self._offsets[offset.commits] = replace(offset, changes=result.ends)

    def _around(self, finding: Finding) -> tuple[Subject, Subject]:
        return self._asked.subjects[finding.commits[0] - 1], self._asked.subjects[finding.commits[-1]]

    def _hides_more(self, short: Inquiry) -> bool:
        """Whether the ends differ, on the workload asked for, in a way that the shorter one did not show."""
        ends, again = (self._asked.subjects[0], self._asked.subjects[-1]), "Comparing the ends again"
        found = replace(self.findings(), ends=compare(self._study, *ends, again).ends)
        for metric, rest in short.search.result().unexplained.items():
            if metric in found.ends and shortcuts.leaves_more(found, metric, rest, self._goal):
                return True
        possible = shortcuts.possible(self._asked.search.result().ends, self._goal)
        others = [metric for metric in possible if metric not in short.search.pursued]
        return bool(others) and compare(self._study, *ends, again, others).outcome == "found"

    def _confirm(self, finding: Finding) -> bool:
        changes, holds = finding.changes, True
        before, after = self._around(finding)
        if self.inquiry is not self._asked:
            result = compare(self._study, before, after, "Confirming")
            if result.outcome != "found":
                return False
            changes, holds = result.ends, shortcuts.agree(finding.changes, result.ends, self._goal)
        self._confirmed[finding.commits] = self._culprit(replace(finding, changes=changes))
        first, last = self._line[finding.commits[0]], self._line[finding.commits[-1]]
        name = last.name if first is last else f"{first.name} to {last.name}"
        self._progress.event(f"Confirmed {name}: {describe(changes)}")
        if rest := [metric for metric in self._goal.metrics if metric not in changes]:
            both = {**changes, **compare(self._study, before, after, "Measuring its other effects", rest).ends}
            changes = {metric: both[metric] for metric in self._goal.metrics if metric in both}
            self._confirmed[finding.commits] = self._culprit(replace(finding, changes=changes))
        return holds

    def _examine(self, commits: range) -> None:
        before, last = self._line[commits[0] - 1], self._line[commits[-1]]
        if len(commits) == 1 and len(last.parents) > 1:
            self._inside[commits] = InsideMerge(self._study, before, last)
            self._inside[commits].run(lambda line: Hunt(self._study, line, self._goal))
        if any(last.sha in culprit.commits for culprit in self._attributed(commits, self._confirmed[commits])):
            cause = cross_test(self._study, before.sha, last.sha)
            self._confirmed[commits] = replace(self._confirmed[commits], cause=cause)

    def _attributed(self, commits: range, culprit: Culprit) -> list[Culprit]:
        return self._inside[commits].attribute(culprit) if commits in self._inside else [culprit]

    def _latest(self, found: Mapping[range, Finding]) -> dict[range, Culprit]:
        """All that is confirmed. A search on the workload asked for confirms by itself, with newer intervals."""
        confirmed = dict(self._confirmed)
        if self.inquiry is self._asked:
            for commits, finding in found.items():
                known = confirmed.get(commits) or self._culprit(finding)
                confirmed[commits] = replace(known, changes={**known.changes, **finding.changes})
        return confirmed

    def findings(self) -> Findings:
        result = self.inquiry.search.result()
        found = {finding.commits: finding for finding in result.culprits + result.slides}
        confirmed = self._latest(found)
        standing = {finding.commits for finding in result.culprits} & confirmed.keys()
        if not self.inquiry.finished:  # what the search on a shorter workload confirmed still counts
            standing = confirmed.keys() - {finding.commits for finding in result.undone + result.slides}
        culprits = [each for at in sorted(standing, key=min) for each in self._attributed(at, confirmed[at])]
        slides = [confirmed[slide.commits] for slide in result.slides if slide.commits in confirmed]
        offsets = [
            self._culprit(self._offsets[each.commits]) for each in result.offsets if each.commits in self._offsets
        ]
        ends = self._asked.search.result().ends
        unconfirmed = [Suspect(commits, self._goal.confidence) for commits in found if commits not in confirmed]
        return Findings(
            "found" if culprits or slides else "no-regression" if result.outcome == "no-regression" else "inconclusive",
            ends,
            culprits,
            [self._culprit(finding) for finding in result.undone],
            slides,
            offsets,
            unexplained(ends, result.unexplained, (each.changes for each in (*culprits, *slides, *offsets))),
            [Suspects(self._shas(each.commits), each.probability) for each in (*unconfirmed, *result.suspects)],
        )

    def verdicts(self) -> Iterator[tuple[Commit, Verdict]]:
        """Each commit of the line, with those of a merged branch that was searched before their merge."""
        result = self.inquiry.search.result()
        for commits, verdict in result.verdicts:
            for position in commits:
                if inside := self._inside.get(range(position, position + 1)):
                    yield from inside.verdicts()
                yield self._line[position], verdict

    def curve(self) -> dict[str, dict[str, Change]]:
        return {self._line[position].sha: changes for position, changes in self.inquiry.search.curve().items()}

    def _culprit(self, finding: Finding) -> Culprit:
        return Culprit(self._shas(finding.commits), finding.changes, before=self._line[finding.commits[0] - 1].sha)

    def _shas(self, commits: range) -> list[str]:
        return [self._line[position].sha for position in commits]


def describe(changes: Mapping[str, Change]) -> str:
    return ", ".join(
        f"{metric} {change.change:+.1%}{'' if change.real else ' (uncertain)'}" for metric, change in changes.items()
    )
