"""Finds the culprits on one line of history, and follows each up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfbisect.lab.history import Commit
from perfbisect.lab.lab import Subject
from perfbisect.search import Change, Finding, Goal, Result, Verdict
from perfbisect.workflows import shortcuts
from perfbisect.workflows.inquiry import Inquiry, compare
from perfbisect.workflows.outcome import Cause, Culprit, Findings, Suspects
from perfbisect.workflows.study import Study


class Hunt:
    """`run` can be cut short at any point; `findings` then tells what is known."""

    def __init__(self, study: Study, line: Sequence[Commit], goal: Goal) -> None:
        self._study, self._line, self._goal = study, line, goal
        self._repository, self._progress = study.job.checkouts.repository, study.job.progress
        self._asked = Inquiry(study, [Subject(commit.sha) for commit in line], study.workload, goal, "Searching")
        self.inquiry = self._asked
        self._confirmed: dict[range, Culprit] = {}
        self._inside: dict[range, list[Hunt]] = {}

    def run(self) -> None:
        if self._asked.settle_ends() and len(self._line) > 2:
            ends = self._asked.search.result().ends
            self._progress.event(f"{self._line[-1].name} against {self._line[0].name}: {describe(ends)}")
            shas = [commit.sha for commit in self._line]
            prior = shortcuts.prior_for(self._study, shas, shortcuts.shown(ends, self._goal))
            if short := shortcuts.on_shorter_workload(self._study, self._asked):
                self._progress.event(f"The shorter workload {short.workload} shows the same, so the search uses it")
                short.inform(prior)
                if self._follow(short) and not self._hides_more():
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
        return result.outcome == "found" and all(map(self._confirm, result.slides))

    def _hides_more(self) -> bool:
        """Whether the ends differ, on the workload asked for, in a metric that nothing found so far changes."""
        explained = {m for found in self._confirmed.values() for m in shortcuts.shown(found.changes, self._goal)}
        rest = [m for m in shortcuts.possible(self._asked.search.result().ends, self._goal) if m not in explained]
        ends = self._asked.subjects[0], self._asked.subjects[-1]
        return bool(rest) and compare(self._study, *ends, "Comparing the ends again", rest).outcome == "found"

    def _confirm(self, finding: Finding) -> bool:
        changes, holds = finding.changes, True
        before, after = self._asked.subjects[finding.commits[0] - 1], self._asked.subjects[finding.commits[-1]]
        # Leaving whole tests out changes nothing for the others, so their confirmation stands.
        if self.inquiry.workload not in (self._study.workload, self._study.workload_for(tuple(changes))):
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
        culprit = self._confirmed[commits]
        if len(commits) == 1 and len(last.parents) > 1:
            goal = self._study.goal
            self._inside[commits] = []
            for line in self._repository.merged_lines(before.sha, last):
                if len(line) > 1:
                    self._progress.event(f"{last.name} is a merge, so the search goes on in the branch that it merged")
                    self._inside[commits].append(Hunt(self._study, line, goal))
                    self._inside[commits][-1].run()
        if not self._within(commits, culprit):
            self._confirmed[commits] = replace(culprit, cause=self._cross_test(before.sha, last.sha))

    def _cross_test(self, before: str, after: str) -> Cause | None:
        """Where the model file changed too, hold one of program and file fixed while the other changes."""
        old, new = Subject(before), Subject(after)
        files = {ready.model and ready.model.digest for ready in map(self._study.lab.ready, (old, new))}
        if len(files) == 1:
            return None
        for mixed, order in (
            (Subject(after, before), ("program", "model")),
            (Subject(before, after), ("model", "program")),
        ):
            outcomes = {}
            for changed, pair in zip(order, ((old, mixed), (mixed, new)), strict=True):
                outcomes[changed] = compare(self._study, *pair, f"Changing only the {changed}").outcome
                if outcomes[changed] == "inconclusive":  # that program does not load that file
                    break
            else:
                if outcomes["program"] == outcomes["model"]:
                    return "both"
                return "program" if outcomes["program"] == "found" else "model"
        return "inseparable"

    def _within(self, commits: range, merge: Culprit) -> list[Culprit]:
        """The commits of a merged branch that account for what the merge did."""
        before, metrics = self._line[commits[0] - 1].sha, set(shortcuts.shown(merge.changes, self._goal))
        return [
            replace(culprit, merge=merge.commits[-1])
            for hunt in self._inside.get(commits, ())
            for culprit in hunt.findings().culprits
            # A branch that merged the main line back in holds commits that this merge did not bring.
            if metrics.intersection(shortcuts.shown(culprit.changes, self._goal))
            and not self._repository.is_ancestor(culprit.commits[-1], before)
        ]

    def findings(self) -> Findings:
        result = self.inquiry.search.result()
        standing = {finding.commits for finding in result.culprits}
        if not self.inquiry.finished:  # what an earlier search confirmed still counts
            standing |= self._confirmed.keys() - {finding.commits for finding in result.undone + result.slides}
        on_asked = self.inquiry is self._asked
        latest = {found.commits: self._culprit(found) for found in result.culprits + result.slides if on_asked}
        confirmed = latest | {
            commits: replace(culprit, changes=latest.get(commits, culprit).changes)
            for commits, culprit in self._confirmed.items()
        }
        culprits, unexplained = [], dict(result.unexplained)
        for commits in sorted(standing & confirmed.keys(), key=lambda commits: commits.start):
            culprit = confirmed[commits]
            within = self._within(commits, culprit)
            culprits += within or [replace(culprit, note=self._merge_note(commits))]
            for metric in [m for m in unexplained if within and all(m in each.changes for each in (culprit, *within))]:
                rest = math.prod(1 + each.changes[metric].change for each in within)
                unexplained[metric] = (1 + unexplained[metric]) * (1 + culprit.changes[metric].change) / rest - 1
        slides = [confirmed[slide.commits] for slide in result.slides if slide.commits in confirmed]
        unconfirmed = [found.commits for found in result.culprits + result.slides if found.commits not in confirmed]
        suspects = [Suspects(self._shas(commits), self._goal.confidence) for commits in unconfirmed]
        suspects += [Suspects(self._shas(suspect.commits), suspect.probability) for suspect in result.suspects]
        return Findings(
            "found" if culprits or slides else "no-regression" if result.outcome == "no-regression" else "inconclusive",
            self._asked.search.result().ends,
            culprits,
            [self._culprit(finding) for finding in result.undone],
            slides,
            [self._culprit(finding) for finding in result.offsets],
            unexplained,
            suspects,
        )

    def _merge_note(self, commits: range) -> str | None:
        if commits not in self._inside:
            return None
        hunts = self._inside[commits]
        if not all(hunt.inquiry.finished for hunt in hunts):
            return "This is a merge. The search of the branch that it merged is not finished."
        outcomes = [hunt.findings() for hunt in hunts]
        if any(findings.slides for findings in outcomes):
            return "This is a merge. The branch that it merged changes gradually, with no single commit to blame."
        if any(findings.outcome == "inconclusive" for findings in outcomes):
            return "This is a merge. The branch that it merged could not be searched, or showed no single culprit."
        return "This is a merge. The branch alone does not show the change, which comes from combining the two sides."

    def verdicts(self) -> Iterator[tuple[Commit, Verdict]]:
        """Each commit of the line, with those of a merged branch that was searched before their merge."""
        result: Result = self.inquiry.search.result()
        for commits, verdict in result.verdicts:
            for position in commits:
                for hunt in self._inside.get(range(position, position + 1), ()):
                    yield from list(hunt.verdicts())[1:]
                yield self._line[position], verdict

    def _culprit(self, finding: Finding) -> Culprit:
        return Culprit(self._shas(finding.commits), finding.changes)

    def _shas(self, commits: range) -> list[str]:
        return [self._line[position].sha for position in commits]


def describe(changes: Mapping[str, Change]) -> str:
    return ", ".join(f"{metric} {change.change:+.1%}" for metric, change in changes.items())
