"""Bisects what the nights have shown, and finds which regressions a speed-up fixes."""

from collections.abc import Mapping
from dataclasses import replace

from perfbisect.errors import UserError
from perfbisect.lab.history import Commit
from perfbisect.lab.history.fetching import patch_ids
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.lab import EndFailed
from perfbisect.redaction import redact
from perfbisect.search.nightly import Candidate, Changes, Lead, confirmed, fixed_by, is_recovered
from perfbisect.workflows.bisect import bisect
from perfbisect.workflows.duel import Duel
from perfbisect.workflows.hunt import describe
from perfbisect.workflows.job import Job
from perfbisect.workflows.nightly import ledger
from perfbisect.workflows.nightly.logbook import Logbook
from perfbisect.workflows.nightly.measuring import seconds_left
from perfbisect.workflows.nightly.outcome import Tally
from perfbisect.workflows.nightly.records import Effect, Entry, Fix, Night, Pending, publishable
from perfbisect.workflows.outcome import Bisection, Culprit
from perfbisect.workflows.privacy import anonymous
from perfbisect.workflows.request import Request
from perfbisect.workflows.runner import Side
from perfbisect.workflows.study import Study

_MOST_FAILURES = 3  # nights in which a bisection ends with an error, before the range is reported as it is
_CAUSES = {
    "model": "The model file that this revision makes is to blame, and not its program.",
    "both": "Both the program and the model file that this revision makes have a part in it.",
    "inseparable": "The model file changed too, and neither program loads the other's.",
}


class Leads:
    def __init__(self, book: Logbook, night: Night, jobs: Mapping[str, Job], tally: Tally) -> None:
        self._book, self._night, self._jobs, self._tally = book, night, jobs, tally
        self._state, self._repository = book.state, book.repository

    def follow(self) -> None:
        """Until the budget ends. A lead leaves the list in the same transaction that stores what came of it."""
        failed: list[Pending] = []
        while pending := self._next(failed):
            pending.attempts += 1
            try:
                self._conclude(pending, self._bisect(pending))
            except UserError as error:
                failed.append(pending)
                self._fail(pending, str(error).splitlines()[0])
            self._book.save(self._night)

    def _next(self, failed: list[Pending]) -> Pending | None:
        """Slowdowns first, and the least tried of them, so that a hard one holds up no other.

        A speed-up waits for the slowdowns in its workload, since it may be the fix of one.
        """
        slowed = {each.workload for each in self._state.pending if each.lead.find == "slowdown"}
        ready = [each for each in self._state.pending if each.lead.find == "slowdown" or each.workload not in slowed]
        ready = [each for each in ready if each not in failed]
        return min(ready, key=lambda p: (0, p.attempts) if p.lead.find == "slowdown" else (1, 0), default=None)

    def _bisect(self, pending: Pending) -> Bisection:
        job, lead = self._jobs[pending.workload], pending.lead
        if (budget := seconds_left(job)) <= 0:
            raise Cancelled
        job.progress.event(f"Bisecting {describe(lead.changes)} in {pending.workload}")
        question = {"good": lead.good, "bad": lead.bad, "find": lead.find, "budget": budget}
        metrics = {"metric": tuple(lead.changes)} if lead.creep else {}  # the others may have known changes
        result = bisect(job.settings.model_copy(update=question | metrics), job.home, job.progress)
        self._tally.add_bisection(result)
        if not result.complete:
            raise Cancelled
        return result

    def _conclude(self, pending: Pending, result: Bisection) -> None:
        lead, state = pending.lead, self._state
        found = [self._entry(pending, culprit, gradual=False) for culprit in result.culprits]
        found += [self._entry(pending, slide, gradual=True) for slide in result.slides]
        if lead.creep and lead.find == "slowdown":  # a regression that was fixed cannot be what is left
            found = [entry for entry in found if not ledger.is_fixed(state, entry, pending.workload)]
        if not found and (changes := confirmed(lead, result.ends)):
            found = [self._entry(pending, Culprit(self._range(lead), changes), gradual=True)]
        if not found and lead.find == "slowdown":
            self._night.notice(f"{describe(lead.changes)} in {pending.workload} did not hold on fresh runs.")

        for entry in found:
            closed = lead.find == "speedup" and self._close_fixed(pending, entry)
            ledger.enter(state, lead, entry, quietly=closed)
        # A change the other way can hide behind a larger one: a regression behind a speed-up, or a fix.
        for offset in result.offsets:
            good = self._repository.commit(offset.commits[0]).parents[0]
            other = Lead("speedup" if lead.find == "slowdown" else "slowdown", good, offset.commits[-1], offset.changes)
            state.pending.append(Pending(pending.workload, other, pending.seen))
        self._finish(pending, moves_anchor=bool(found))

    def _fail(self, pending: Pending, reason: str) -> None:
        pending.failures += 1
        lead, reason = pending.lead, publishable(redact(reason))
        self._night.notice(f"The bisection of {lead.good[:9]}..{lead.bad[:9]} in {pending.workload} failed. {reason}")
        if pending.failures >= _MOST_FAILURES:
            whole = Culprit(self._range(lead), lead.changes, note=f"It could not be bisected. {reason}")
            ledger.enter(self._state, lead, self._entry(pending, whole, gradual=False))
            self._finish(pending, moves_anchor=True)

    def _finish(self, pending: Pending, moves_anchor: bool) -> None:
        self._state.pending.remove(pending)
        track = self._state.tracks[pending.workload]
        if moves_anchor and self._repository.is_ancestor(track.references.anchor, pending.lead.bad):
            track.references = replace(track.references, anchor=pending.lead.bad)

    def _range(self, lead: Lead) -> list[str]:
        return [commit.sha for commit in self._repository.line(lead.good, lead.bad)[1:]]

    def _entry(self, pending: Pending, culprit: Culprit, gradual: bool) -> Entry:
        repository, shas = self._repository, culprit.commits
        commits = repository.line(shas[0], shas[-1])
        patch = next(iter(patch_ids(repository, f"{shas[0]}^!")), None) if len(shas) == 1 else None
        effect = Effect(dict(culprit.changes), pending.seen, pending.lead.bad, request=self._request(pending))
        note = culprit.note or _CAUSES.get(culprit.cause or "")
        return Entry(0, commits, gradual and len(shas) > 1, {pending.workload: effect}, patch, culprit.merge, note)

    def _request(self, pending: Pending) -> Request:
        options = Request.of("start", self._jobs[pending.workload].settings).options
        valid = {name: [*map(publishable, values)] for name, values in options.items()}
        return anonymous(Request(options=valid), self._repository.name)

    def _close_fixed(self, pending: Pending, speedup: Entry) -> bool:
        """Whether it fixes any."""
        gains = speedup.effects[pending.workload].moved(1)
        landed = speedup.merge or speedup.shas[-1]
        standing = [
            (entry, effect)
            for entry, effect in self._state.standing(pending.workload)
            if gains.keys() & effect.moved(-1).keys()
            and entry.shas[-1] not in speedup.shas
            and self._repository.is_ancestor(entry.shas[-1], landed)
        ]
        job, files = self._jobs[pending.workload], self._files(speedup)
        candidates = [
            Candidate(
                effect.moved(-1),
                self._is_recovered(pending.workload, entry, self._repository.commit(landed)),
                related=bool(files & self._files(entry)),
            )
            for entry, effect in standing
        ]
        closed = fixed_by(gains, candidates, job.settings.min_effect)
        for index in closed:
            ledger.close(self._state, *standing[index], Fix(speedup.commits, pending.seen, speedup.patch))
        return bool(closed)

    def _is_recovered(self, workload: str, regression: Entry, after: Commit) -> bool | None:
        """On fresh runs against the commit before the regression. None if that one no longer runs, or cannot tell."""
        job, losses = self._jobs[workload], regression.effects[workload].moved(-1)
        before = self._repository.commit(self._repository.commit(regression.merge or regression.shas[0]).parents[0])
        try:
            study = Study(job, before, after)
            goal = study.goal_for([metric for metric in study.goal.metrics if metric in losses] or study.goal.metrics)
            activity = f"Checking whether regression {regression.number} is fixed"
            score = Duel(Side.of(study, before.sha), Side.of(study, after.sha), goal, activity).run()
        except EndFailed:
            return None
        return is_recovered(score, self._mended_between(workload, before.sha, after.sha), job.settings.min_effect)

    def _mended_between(self, workload: str, before: str, after: str) -> list[Changes]:
        """The losses of the regressions that slow `before` and are fixed in `after`."""
        is_in = self._repository.is_ancestor
        mended: list[Changes] = []
        for entry in self._state.regressions:
            if (effect := entry.effects.get(workload)) and effect.fix and effect.fix.commits:
                fix = effect.fix.commits[-1].sha
                if not is_in(fix, before) and is_in(entry.shas[-1], before) and is_in(fix, after):
                    mended.append(effect.moved(-1))
        return mended

    def _files(self, entry: Entry) -> set[str]:
        first = entry.commits[0]
        changed = self._repository.changed_paths([first.parents[0], entry.shas[-1]]) if first.parents else {}
        return {path for paths in changed.values() for path in paths}
