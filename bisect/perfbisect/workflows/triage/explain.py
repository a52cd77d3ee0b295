"""`perfbisect explain`: why one commit changed the speed, and what reverting it brings back."""

from dataclasses import replace
from typing import Any

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Commit, Repository
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.kit import Kit
from perfbisect.lab.profile import Perf, PySpy
from perfbisect.progress import Progress
from perfbisect.settings import Settings
from perfbisect.workflows import stored
from perfbisect.workflows.crosstest import cross_test
from perfbisect.workflows.duel import Duel, Match
from perfbisect.workflows.hunt import describe
from perfbisect.workflows.job import Job, find_commit, open_job
from perfbisect.workflows.outcome import Bisection, Judged
from perfbisect.workflows.record import circumstances, conclude, out_of_budget
from perfbisect.workflows.request import Request
from perfbisect.workflows.runner import Side
from perfbisect.workflows.study import Study
from perfbisect.workflows.triage.compare import VERDICTS
from perfbisect.workflows.triage.differences import differences
from perfbisect.workflows.triage.hotspots import hotspots
from perfbisect.workflows.triage.results import Explained
from perfbisect.workflows.triage.revert import revert
from perfbisect.workflows.triage.sides import explained_failure, open_repository


def explain(name: str, settings: Settings, home: Home, progress: Progress, fresh: bool = False) -> Explained:
    repository = open_repository(settings, home, progress)
    commit = find_commit(repository, name, progress)
    if not commit.parents:
        raise UserError(f"{commit.name} has no parent to compare it with.{repository.shallow_hint}")
    parent = repository.commit(commit.parents[0])
    good, bad = _ends(repository, commit, settings, home, progress)
    commits = parent, commit, good or parent, bad
    kit = Kit.assemble(settings, home, repository, [each.sha for each in commits], progress)
    # Installing a profiler makes it another job, so that the same command then has a profile.
    key = key_of("explain", [each.sha for each in commits], kit.traits, Perf().path, PySpy().path)
    ends = {"good": [good.lasting_name] if good else [], "bad": [bad.lasting_name]}
    request = Request.of("explain", settings, commit.lasting_name, **ends)
    with open_job(key, kit, fresh, (f"{name}^", name)) as job:
        return conclude(job, Explained, lambda: _explain(job, request, *commits))


def _ends(
    repository: Repository, commit: Commit, settings: Settings, home: Home, progress: Progress
) -> tuple[Commit | None, Commit]:
    """Those given, or else those of the latest bisection that blamed the commit."""
    good, bad = settings.good, settings.bad
    if "bad" not in settings.model_fields_set:
        for result in stored.latest(home, repository.name, ["start"]):
            if isinstance(result, Bisection) and any(commit.sha in culprit.commits for culprit in result.culprits):
                progress.event(f"Job {result.job or 'found earlier'} blamed this commit, so its ends are used")
                good, bad = good or result.good, result.bad
                break
    newer = find_commit(repository, bad, progress, "--bad")
    return find_commit(repository, good, progress, "--good", newer.sha) if good else None, newer


def _explain(job: Job, request: Request, parent: Commit, commit: Commit, good: Commit, bad: Commit) -> Explained:
    found: dict[str, Any] = {}
    notes: list[str | None] = []
    setup: dict[str, str] = {}
    duel, complete = None, True
    try:
        with explained_failure(job):
            study = Study(job, parent, commit)
            setup = study.announce()
            duel = Duel(
                Side.of(study, parent.sha), Side.of(study, commit.sha), study.goal, "Comparing it with its parent"
            )
            score = duel.run()
            job.progress.event(f"{commit.name} against its parent: {describe(score.changes)}")
            if duel.identical:
                notes.append(
                    "The commit changes neither the program nor the model file, so there is nothing to explain."
                )
            elif any(change.bound for change in score.changes.values()):
                notes.append("There is no profile, because the benchmark timed out. Raise --timeout to get one.")
                found["differences"] = list(differences(study))
            else:
                spots = hotspots(study, score.metrics("slower") or score.metrics("faster") or study.goal.metrics)
                found |= {"profile": spots.method, "functions": spots.functions, "stacks": spots.stacks}
                notes.append(spots.note)
                found["differences"] = list(differences(study))
            if score.metrics("slower"):
                found["cause"] = cross_test(study, parent.sha, commit.sha)
        if not score.metrics("slower"):
            notes.append(
                "The commit was not found slower than its parent under these settings, so no revert was tried."
            )
        elif not job.repository.is_ancestor(commit.sha, bad.sha):
            notes.append(
                f"No revert was tried, because {bad.name} does not contain the commit. Name one that does with --bad."
            )
        elif (good, bad) == (parent, commit):
            notes.append(
                "The commit is the bad end, so reverting it gives its parent."
                " --bad names a later revision to revert it on."
            )
        else:
            found["revert"] = revert(job, commit, good, bad)
    except Cancelled:
        complete = False
    match = duel.match() if duel else Match()
    result = Explained(
        **circumstances(job, request, setup, complete),
        **found,
        outcome=match.outcome,
        advice=None if complete else out_of_budget(job),
        commits=[Judged.of(parent, "good", bool(duel)), Judged.of(commit, VERDICTS[match.outcome], bool(duel))],
        notes=list(filter(None, notes)),
    )
    return replace(result, match=match)
