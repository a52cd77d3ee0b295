"""`perfbisect start`: from two names to an answer."""

from dataclasses import replace

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Commit, Repository
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed
from perfbisect.progress import Progress, counted
from perfbisect.search import Verdict, evenly
from perfbisect.settings import Settings
from perfbisect.workflows import failures
from perfbisect.workflows.hunt import Hunt
from perfbisect.workflows.job import Job, find_commit, open_job
from perfbisect.workflows.lookback import LookBack
from perfbisect.workflows.outcome import Bisection, Findings, Judged
from perfbisect.workflows.record import circumstances, conclude, out_of_budget
from perfbisect.workflows.request import Request
from perfbisect.workflows.shortcuts import leaves_more, shown
from perfbisect.workflows.study import Study


def bisect(settings: Settings, home: Home, progress: Progress, fresh: bool = False) -> Bisection:
    progress.step("Reading the history")
    repository = Repository.open(settings.repo, home.shelf("repositories"))
    good, bad = _ends(repository, settings, progress)
    kit = Kit.assemble(settings, home, repository, [end.sha for end in (good, bad) if end], progress)
    with open_job(key_of(good and good.sha, bad.sha, *kit.traits), kit, fresh) as job:
        return conclude(job, Bisection, lambda: _Attempts(job, bad).run(good))


def _ends(repository: Repository, settings: Settings, progress: Progress) -> tuple[Commit | None, Commit]:
    bad = find_commit(repository, settings.bad, progress, "--bad")
    if settings.good is None:
        if not bad.parents:
            raise UserError(f"{bad.name} has no parent to compare it with.{repository.shallow_hint}")
        return None, bad
    good = find_commit(repository, settings.good, progress, "--good", bad.sha)
    if good.sha == bad.sha:
        raise UserError(f"--good and --bad are the same commit, {bad.name}. Give an older revision as --good.")
    if not repository.is_ancestor(good.sha, bad.sha):
        raise UserError(failures.not_a_range(repository, settings, good, bad))
    return good, bad


class _Attempts:
    """Hunts from one good end after another. Its result tells of the latest, wherever the budget may have ended."""

    def __init__(self, job: Job, bad: Commit) -> None:
        self._job, self._bad = job, bad
        self._hunt: Hunt | None = None
        self._line: list[Commit] = []
        self._setup: dict[str, str] = {}

    def run(self, good: Commit | None) -> Bisection:
        try:
            if good is None:
                return self._look_back()
            self._hunt_on(self._job.repository.line(good.sha, self._bad.sha))
        except Cancelled:
            return self._result(complete=False)
        except EndFailed as failed:
            raise failures.end_failed(failed, self._job, "bad" if failed.sha == self._bad.sha else "good") from None
        return self._result()

    def _look_back(self) -> Bisection:
        repository, tell = self._job.repository, self._job.progress.event
        back, failure = LookBack(repository.first_parents(self._bad.sha)), None
        for oldest in back:
            line = repository.line(oldest, self._bad.sha)
            tell(f"Looking {counted(len(line) - 1, 'commit')} back, at {line[0].name}")
            try:
                hunt = self._hunt_on(line, guessed=oldest)
            except EndFailed as failed:
                if (failure := failed).sha == self._bad.sha:
                    raise
                tell(f"Skipping {line[0].name}: {failed.failure.reason}")
                back.saw("failed")
                continue
            if (findings := hunt.findings()).outcome != "no-regression":
                return self._result()
            back.saw("worse" if shown(findings.ends, hunt.inquiry.goal.opposite) else "same")
        if self._hunt is None and failure:
            raise failure
        advice = f"Nothing showed against the commits {', '.join(map(str, back.measured))} back from --bad."
        if back.reached_the_root:
            advice += f" If you suspect another, name it with --good.{repository.shallow_hint}"
            return replace(self._result(), advice=advice)
        advice += " The older ones that were tried cannot be measured: name one with --good, and --patch it if need be."
        return replace(self._result(), outcome="inconclusive", advice=advice)

    def _hunt_on(self, line: list[Commit], guessed: str | None = None) -> Hunt:
        job, self._line = self._job, line
        job.progress.outlook(len(line) - 1, None)
        spare = evenly(len(line), max(len(job.group.workers()) - 2, 0)) if job.group else []
        study = Study(job, line[0], self._bad, spare=[line[position].sha for position in spare], guessed=guessed)
        self._setup = study.announce(self._setup)
        self._hunt = hunt = Hunt(study, line, study.goal)
        hunt.run()
        _check_ends(study, hunt)
        return hunt

    def _result(self, complete: bool = True) -> Bisection:
        return _conclude(self._job, self._hunt, self._line, self._setup, complete)


def _check_ends(study: Study, hunt: Hunt) -> None:
    """An end that the search took for a hang."""
    for commit, verdict in hunt.verdicts():
        if verdict == "skip" and commit.sha in study.ends:
            study.job.store.forget_hangs(study.job.row.id, commit.sha)
            raise EndFailed(commit.sha, study.too_slow(commit.sha))


def _conclude(job: Job, hunt: Hunt | None, line: list[Commit], setup: dict[str, str], complete: bool) -> Bisection:
    findings = hunt.findings() if hunt else Findings("inconclusive")
    if not complete and findings.outcome == "no-regression":  # the budget ended while looking further back
        findings, hunt = Findings("inconclusive"), None
    unknown: Verdict = "unknown"
    verdicts = list(hunt.verdicts()) if hunt else [(commit, unknown) for commit in line]
    totals, faults = job.store.totals(job.row.id), job.store.faults(job.row.id)
    curve, commits = hunt.curve() if hunt else {}, {}
    for commit, verdict in verdicts:
        judged = Judged.of(commit, verdict, commit.sha in totals.timed)
        if verdict == "skip" and (skip := faults.get(commit.sha)):
            judged = replace(judged, reason=skip.reason, log=skip.log)
        commits[commit.sha] = replace(judged, changes=curve[commit.sha]) if commit.sha in curve else judged
    good, bad = verdicts[0][0], line[-1]
    request = Request.of("start", job.settings, good=[good.lasting_name], bad=[bad.lasting_name])
    if hunt and hunt.inquiry.workload != hunt.workload:
        setup = setup | {"searched on": str(hunt.inquiry.workload)}
    return Bisection(
        **vars(findings),
        **circumstances(job, request, setup, complete),
        advice=_advice(job, hunt, findings, complete),
        find=job.settings.find,
        good=good.sha,
        bad=bad.sha,
        commits=list(commits.values()),
    )


def _advice(job: Job, hunt: Hunt | None, findings: Findings, complete: bool) -> str | None:
    if not complete:
        return out_of_budget(job, hunt.inquiry.seconds_left(hunt.inquiry.search.result()) if hunt else None)
    if hunt and (stalling := hunt.inquiry.search.result().stalling):
        return (
            f"Typical runs of the two ends are alike, but only one has runs with much lower {' and '.join(stalling)}."
            " To bisect that, make each run an average: --bench 'for i in 1 2 3 4 5 6 7 8; do COMMAND; done'."
        )
    if findings.outcome == "inconclusive":
        return (
            f"The ends differ, but no commit changes the speed by --min-effect ({job.settings.min_effect:.1%})."
            " A smaller --min-effect finds smaller steps, and a quieter machine or a longer workload shows them sooner."
        )
    if any(len(culprit.commits) > 1 for culprit in findings.culprits):
        return "Skipped commits hide which one it is. --patch can mend them, and --fresh tries them again."
    if hunt and any(leaves_more(findings, metric, 0, hunt.inquiry.goal) for metric in findings.unexplained):
        return (
            "The unexplained part lies in steps that each seem to be under --min-effect."
            " A smaller --min-effect looks for such steps."
        )
    return None
