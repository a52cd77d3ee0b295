"""Brings the stored commits into line with tonight's head: a first night, a new baseline, a rewritten branch."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from perfbisect.errors import UserError
from perfbisect.lab.history import Commit, Repository, resolve
from perfbisect.lab.history.fetching import common_ancestor, patch_ids
from perfbisect.progress import Progress
from perfbisect.search.nightly import References
from perfbisect.workflows.nightly import ledger
from perfbisect.workflows.nightly.logbook import Logbook
from perfbisect.workflows.nightly.records import Entry, Fix, News, Night, State, Track


def known(state: State) -> set[str]:
    """The commits that tonight may have to build."""
    return {sha for track in state.tracks.values() for sha in (track.references.baseline, track.references.last)}


def follow(book: Logbook, night: Night, workloads: Collection[str], progress: Progress) -> None:
    state, repository, head = book.state, book.repository, night.head.sha
    _select(state, repository, workloads)
    if repository.shallow_hint and not all(common_ancestor(repository, sha, head) for sha in known(state)):
        raise UserError(f"The commits of earlier nights are missing.{repository.shallow_hint}")
    behind = {sha for track in state.tracks.values() for sha in (track.references.anchor, track.references.last)}
    behind |= {pending.lead.bad for pending in state.pending}
    if not all(repository.is_ancestor(sha, head) for sha in behind) or not all(map(repository.find, known(state))):
        _Rewrite(state, repository, night).run()
    _pin(book, head, workloads, progress)


def _select(state: State, repository: Repository, workloads: Collection[str]) -> None:
    tracks = state.retired | state.tracks
    state.tracks = {name: track for name, track in tracks.items() if name in workloads}
    state.retired = {name: track for name, track in tracks.items() if name not in workloads}
    for pending in state.pending:
        if track := state.retired.get(pending.workload):  # so that it shows again
            last = common_ancestor(repository, track.references.last, pending.lead.good)
            track.references, track.rates = replace(track.references, last=last or track.references.last), {}
    state.pending = [pending for pending in state.pending if pending.workload in workloads]


def _pin(book: Logbook, head: str, workloads: Collection[str], progress: Progress) -> None:
    state, repository = book.state, book.repository
    wanted = book.settings.nightly.baseline
    pinned = next((track.references.baseline for track in state.tracks.values() if state.pinned_as), None)
    if wanted and (wanted != state.pinned_as or not pinned):
        pinned = resolve(repository, wanted, head).sha
        if not (fork := common_ancestor(repository, pinned, head)):
            raise UserError(f"--baseline {wanted} shares no history with {state.branch}.{repository.shallow_hint}")
        progress.event(f"--baseline {wanted} is {repository.commit(pinned).name}")
        state.pinned_as = wanted
        for track in state.tracks.values():
            if track.references.baseline != pinned:
                track.references = replace(track.references, baseline=pinned, anchor=fork)
                track.is_repinned = True
    start = (pinned and common_ancestor(repository, pinned, head)) or head
    for name in workloads:
        # Until a workload has been measured, its baseline is a head that may never build.
        if name not in state.tracks or not (state.tracks[name].conditions or pinned):
            state.tracks[name] = Track(References(pinned or head, start, start))


class _Rewrite:
    """After a force-push, the night starts from the last commit that the old and the new branch share."""

    def __init__(self, state: State, repository: Repository, night: Night) -> None:
        self._state, self._repository, self._night = state, repository, night
        self._head = night.head.sha
        self._forks: list[str] = []

    def run(self) -> None:
        state = self._state
        for name, track in state.tracks.items():
            dropped = [p for p in state.pending if p.workload == name and not self._is_on_branch(p.lead.bad)]
            state.pending = [pending for pending in state.pending if pending not in dropped]
            track.references = self._references(track.references, [pending.lead.good for pending in dropped])
            track.rates = {}
        for entry in state.speedups:
            self._move(entry)
        for entry in state.regressions:
            self._revise(entry)

    def _references(self, old: References, unsearched: list[str]) -> References:
        repository, head = self._repository, self._head
        anchor = common_ancestor(repository, head, old.anchor) or common_ancestor(repository, head, old.baseline)
        last = common_ancestor(repository, head, old.last, *unsearched) or anchor
        if not last:
            self._night.notice("The branch has nothing left of the earlier nights. Its head is the new baseline.")
            return References(head, head, head)
        self._forks.append(last)
        self._night.notice(f"The branch was rewritten, so tonight starts from {last[:9]}, which is still on it.")
        fork = common_ancestor(repository, head, old.baseline)
        baseline = old.baseline if fork and self._state.pinned_as else fork or anchor or last
        return References(baseline, anchor or last, last)

    def _revise(self, entry: Entry) -> None:
        is_there = self._move(entry)
        if not is_there:
            for effect in entry.effects.values():
                if not effect.fix:
                    ledger.close(self._state, entry, effect, Fix([], self._night.started))
            return
        was_fixed = entry.state == "fixed"
        for effect in entry.effects.values():
            if (fix := effect.fix) and not (fix.commits and self._is_on_branch(fix.commits[-1].sha)):
                twin = self._twin(fix.patch)
                effect.fix = replace(fix, commits=[twin]) if twin else None
        if was_fixed and entry.state != "fixed":
            self._state.news.append(News("reopened", entry.number))

    def _move(self, entry: Entry) -> bool:
        """Follow a commit that was rebased. False if it has left the branch."""
        if self._is_on_branch(entry.shas[-1]):
            return True
        if twin := self._twin(entry.patch):
            entry.commits, entry.merge = [twin], None
        return twin is not None

    def _twin(self, patch: str | None) -> Commit | None:
        sha = patch and self._rewritten.get(patch)
        return self._repository.commit(sha) if sha else None

    @cached_property
    def _rewritten(self) -> dict[str, str]:
        fork = self._forks and common_ancestor(self._repository, *self._forks)
        return patch_ids(self._repository, f"{fork}..{self._head}") if fork else {}

    def _is_on_branch(self, sha: str) -> bool:
        return self._repository.is_ancestor(sha, self._head)
