"""`perfbisect compare`: each side against the first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from perfbisect.errors import SettingsError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Commit
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.kit import Kit
from perfbisect.progress import Progress
from perfbisect.redaction import redact
from perfbisect.search import Verdict
from perfbisect.settings import Settings
from perfbisect.workflows.duel import Duel, Match, overall, settle, shared
from perfbisect.workflows.job import Job, open_job
from perfbisect.workflows.outcome import Culprit, Judged
from perfbisect.workflows.record import circumstances, conclude, out_of_budget
from perfbisect.workflows.request import Request
from perfbisect.workflows.runner import Side
from perfbisect.workflows.study import Study
from perfbisect.workflows.triage.results import Compared, Contender
from perfbisect.workflows.triage.sides import Variant, check_obeyed, explained_failure, open_repository

VERDICTS: Mapping[str, Verdict] = {"found": "bad", "no-regression": "good", "inconclusive": "unknown"}


def compare(
    variants: Sequence[Variant], settings: Settings, home: Home, progress: Progress, fresh: bool = False
) -> Compared:
    """`settings` are those that the variants share."""
    repository = open_repository(settings, home, progress)
    pinned, commits = zip(*(variant.build_from(repository, progress) for variant in variants), strict=True)
    kits = Kit.assemble_each([v.settings for v in variants], home, repository, [c.sha for c in commits], progress)
    check_obeyed(kits)
    labels = [redact(variant.label) for variant in variants]
    key = key_of("compare", [(commit.sha, kit.traits) for commit, kit in zip(commits, kits, strict=True)], labels)
    request = Request.of("compare", settings, *pinned)
    with open_job(key, kits[0], fresh, (labels[0], ", ".join(labels[1:]))) as job:
        return conclude(job, Compared, lambda: _compare(job, request, labels, commits, kits))


def _compare(
    job: Job, request: Request, labels: Sequence[str], commits: Sequence[Commit], kits: Sequence[Kit]
) -> Compared:
    sides: list[Side] = []
    duels: list[Duel] = []
    complete = True
    try:
        sides = _sides(job, labels, commits, kits)
        metrics = [m for m in sides[0].study.goal.metrics if all(m in side.study.goal.metrics for side in sides)]
        if not metrics:
            raise SettingsError("The sides have no metric in common. Give them the same tests.")
        goal = shared(sides[0].study.goal_for(metrics), len(sides) - 1)
        for number, (side, label) in enumerate(zip(sides[1:], labels[1:], strict=True), 2):
            anyway = label == labels[0]  # who names one thing twice wants to see the noise
            duels.append(Duel(sides[0], side, goal, f"Comparing {label} (side {number})", even_if_identical=anyway))
        with explained_failure(job):
            settle(duels)
    except Cancelled:
        complete = False
    setups = [side.study.setup for side in sides] or [{}] * len(labels)
    matches = [duel.match() for duel in duels] or [Match()] * (len(labels) - 1)
    contenders = [
        Contender(
            **vars(match), label=label, sha=commit.sha, setup={n: t for n, t in setup.items() if setups[0].get(n) != t}
        )
        for match, label, commit, setup in zip(matches, labels[1:], commits[1:], setups[1:], strict=True)
    ]
    timed = job.store.totals(job.row.id).timed
    verdicts: list[Verdict] = ["good", *(VERDICTS[each.outcome] for each in contenders)]
    result = Compared(
        **circumstances(job, request, setups[0], complete),
        outcome=overall(contenders),
        advice=None if complete else out_of_budget(job),
        baseline=labels[0],
        sides=contenders,
        culprits=[Culprit([each.sha], each.changes) for each in contenders if each.outcome == "found"],
        commits=[Judged.of(c, verdict, c.sha in timed) for c, verdict in zip(commits, verdicts, strict=True)],
    )
    return replace(result, builds=len({folder for side in sides for folder in side.study.lab.build_folders}))


def _sides(job: Job, labels: Sequence[str], commits: Sequence[Commit], kits: Sequence[Kit]) -> list[Side]:
    """Sides with the same settings share a study, and so one builder, protocol and route to the model file."""
    studies: dict[int, Study] = {}
    said: dict[str, str] = {}
    for kit in kits:
        if id(kit) not in studies:
            members = {c: label for c, label, other in zip(commits, labels, kits, strict=True) if other is kit}
            with explained_failure(kit, {commit.sha: label for commit, label in members.items()}):
                studies[id(kit)] = Study(job.using(kit), *members)
            said = studies[id(kit)].announce(said)
    sides = [Side.of(studies[id(kit)], commit.sha) for commit, kit in zip(commits, kits, strict=True)]
    chosen = {side.study.lab.benchmark.role for side in sides if not side.study.job.settings.protocol}
    if len(chosen - {None}) > 1:
        raise SettingsError("Not every side has a llama-bench. Give --protocol cli, so that all are timed alike.")
    return sides
