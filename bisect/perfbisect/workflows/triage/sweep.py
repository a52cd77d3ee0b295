"""`perfbisect sweep`: one revision, or a good and a bad one, over a grid of settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.cluster.groups import only_group
from perfbisect.lab.history import Commit
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed
from perfbisect.progress import Progress
from perfbisect.redaction import redact
from perfbisect.search import Verdict
from perfbisect.settings import Settings
from perfbisect.workflows import failures
from perfbisect.workflows.duel import Duel, Match, overall, settle, shared
from perfbisect.workflows.hunt import describe as describe_changes
from perfbisect.workflows.job import Job, find_commit, open_job
from perfbisect.workflows.outcome import Judged
from perfbisect.workflows.record import circumstances, conclude, out_of_budget
from perfbisect.workflows.request import Options, Request
from perfbisect.workflows.runner import Side
from perfbisect.workflows.study import Study
from perfbisect.workflows.triage import summary
from perfbisect.workflows.triage.compare import VERDICTS
from perfbisect.workflows.triage.extent import Point, describe
from perfbisect.workflows.triage.results import Cell, Clearest, Swept
from perfbisect.workflows.triage.sides import WORKING_TREE, Variant, check_obeyed, open_repository

_NOMINEES = 2  # cells that get fresh runs against the affected one, which they are to replace
_WITHIN_DRIFT = 0.75  # cells are timed at different moments, so one that seems this much slower may still be faster
_FOLLOW_UPS = _NOMINEES + 1  # duels beyond one for each cell


@dataclass(frozen=True)
class Grid:
    """`axes` has the options that vary, and `cells` each combination with its whole settings."""

    axes: Options
    cells: Sequence[tuple[Point, Settings]]


def thread_counts(settings: Settings) -> list[int]:
    """Powers of two, the physical performance cores, and every CPU."""
    if settings.cluster:
        profile = only_group(settings.cluster, settings.group, lambda _: None).profile
        most = len(settings.cpus or range(profile.cpus))
        usual = min(most, profile.machine.physical_cores)
    else:
        most, usual = machine.most_threads(settings.cpus), machine.default_threads(settings.cpus)
    return sorted({*(1 << power for power in range(most.bit_length())), usual, most})


def sweep(grid: Grid, settings: Settings, home: Home, progress: Progress, fresh: bool = False) -> Swept:
    """Without a good revision, the cells of the bad one are compared with each other."""
    repository = open_repository(settings, home, progress)
    pinned, bad = Variant(settings.bad, settings.bad, settings).build_from(repository, progress)
    ends, names = [bad], {"bad": [pinned]}
    if settings.good:
        ends.insert(0, find_commit(repository, settings.good, progress, "--good", bad.sha))
        names = {"good": [ends[0].lasting_name], **names}
    shas = [end.sha for end in ends]
    kits = Kit.assemble_each([each for _, each in grid.cells], home, repository, shas, progress)
    check_obeyed(kits)
    request = Request.of("sweep", settings, **names, **grid.axes)
    key = key_of("sweep", shas, [kit.traits for kit in kits], settings.threads)
    with open_job(key, kits[0], fresh, (settings.good, settings.bad)) as job:
        return conclude(job, Swept, _Sweep(job, ends, grid, kits, settings, request).run)


class _Sweep:
    def __init__(
        self, job: Job, ends: Sequence[Commit], grid: Grid, kits: Sequence[Kit], usual: Settings, request: Request
    ) -> None:
        self._job, self._ends, self._kits, self._usual, self._request = job, ends, kits, usual, request
        self._points = [_without_secrets(point) for point, _ in grid.cells]
        self._is_pair = len(ends) == 2
        self._studies: dict[int, Study] = {}
        self._duels: dict[int, Duel] = {}
        self._failures: dict[int, EndFailed] = {}
        self._best: Cell | None = None
        self._advice: str | None = None

    def run(self) -> Swept:
        try:
            self._open_cells()
            if self._is_pair:
                self._time_pairs()
                self._find_workaround()
            else:
                self._time_against_first()
                self._best, self._advice = summary.fastest(self._cells())
        except Cancelled:
            return self._result(complete=False)
        return self._result(complete=True)

    def _open_cells(self) -> None:
        for index, kit in enumerate(self._kits):
            self._job.progress.event(f"Cell {index + 1} of {len(self._kits)}: {describe(self._points[index])}")
            try:
                self._studies[index] = Study(self._job.using(kit), *self._ends)
            except EndFailed as failed:
                self._fail(index, failed)

    def _time_pairs(self) -> None:
        self._duels = {index: self._duel(self._good(index), index, "Sweeping") for index in self._studies}
        cell_of = {duel: index for index, duel in self._duels.items()}
        settle(list(cell_of), lambda duel, failed: self._fail(cell_of[duel], failed))

    def _time_against_first(self) -> None:
        """If the first cell turns out not to work, the next takes its place."""
        first, *others = self._studies

        def give_up(duel: Duel, failed: EndFailed) -> None:
            if failed.lab is duel.sides[0].study.lab:
                raise failed
            self._fail(cell_of[duel], failed)

        self._duels = {index: self._duel(self._bad(first), index, "Sweeping") for index in others}
        cell_of = {duel: index for index, duel in self._duels.items()}
        try:
            settle(list(cell_of), give_up)
        except EndFailed as failed:
            self._fail(first, failed)
            self._time_against_first()

    def _fail(self, index: int, failed: EndFailed) -> None:
        self._failures[index] = failed
        self._studies.pop(index, None)
        if len(self._failures) == len(self._kits):
            raise failures.end_failed(self._failures[0], self._kits[0])
        self._job.progress.event(f"Leaving out {describe(self._points[index])}: {self._failure(index)}")

    def _failure(self, index: int) -> str | None:
        if not (failed := self._failures.get(index)):
            return None
        names = {end.sha: f" at {end.short_name}" for end in self._ends if self._is_pair}
        return failed.failure.reason.rstrip(".") + names.get(failed.sha, "")

    def _good(self, index: int) -> Side:
        return Side.of(self._studies[index], self._ends[0].sha)

    def _bad(self, index: int) -> Side:
        return Side.of(self._studies[index], self._ends[-1].sha)

    def _duel(self, before: Side, index: int, activity: str) -> Duel:
        """`before` against the bad revision in one cell."""
        after = self._bad(index)
        metrics = [metric for metric in after.study.goal.metrics if metric in before.study.goal.metrics]
        if not metrics:
            raise UserError("Two cells have no metric in common. Leave the length 0 out of the sweep.")
        goal = shared(after.study.goal_for(metrics), len(self._kits) + _FOLLOW_UPS * self._is_pair)
        both_ways = before.subject == after.subject  # of two revisions, only a regression is sought
        return Duel(before, after, goal, f"{activity} {describe(self._points[index])}", both_ways=both_ways)

    def _cells(self) -> list[Cell]:
        matches = {index: duel.match() for index, duel in self._duels.items() if index in self._studies}
        if not self._is_pair and self._studies:
            first = min(self._studies)
            matches[first] = Match.of_reference(self._studies[first].goal, list(matches.values()))
        return [self._cell(index, matches.get(index, Match())) for index in range(len(self._kits))]

    def _cell(self, index: int, match: Match) -> Cell:
        point = self._points[index]
        return Cell(**vars(match), settings=point, label=describe(point), failure=self._failure(index))

    def _clearest(self, cells: Sequence[Cell]) -> tuple[int, str] | None:
        """The cell and the metric whose interval lies furthest below zero."""
        slower = [(cell.changes[m].interval[1], i, m) for i, cell in enumerate(cells) for m in cell.metrics("slower")]
        return min(slower)[1:] if slower and self._is_pair else None

    def _find_workaround(self) -> None:
        cells = self._cells()
        if not (clearest := self._clearest(cells)):
            return
        affected, metric = clearest
        # What the user runs with matters most, if the regression is there too.
        for index, cell in enumerate(cells):
            if cell.outcome == "found" and _spelt_out(self._kits[index].settings) == _spelt_out(self._usual):
                affected, metric = index, metric if metric in cell.metrics("slower") else cell.metrics("slower")[0]
        name, instead = self._ends[-1].short_name, cells[affected].label
        rates = {i: cells[i].rates[metric][1] for i in self._same_job(affected) if metric in cells[i].rates}
        floor = _WITHIN_DRIFT * rates.pop(affected, 0)
        nominees = sorted((i for i in rates if rates[i] > floor), key=lambda i: -rates[i])[:_NOMINEES]
        if metric in cells[affected].rates:
            duels = {i: self._duel(self._bad(affected), i, "Trying as a workaround") for i in nominees}
            settle(list(duels.values()), lambda duel, failed: None)
            gains = {i: duel.match() for i, duel in duels.items() if metric in duel.score.metrics("faster")}
        else:  # it never finished there, so whatever finishes is faster
            gains = dict.fromkeys(nominees[:1], Match())
        if not gains:
            self._advice = f"No workaround: nothing that was tried makes {name}'s {metric} faster than with {instead}."
            return
        index = max(gains, key=lambda i: gains[i].changes[metric].change if gains[i].changes else 0)
        self._best = best = self._cell(index, gains[index])
        gain = (
            f"which gives {name} {describe_changes(best.changes)}" if best.changes else f"with which {name} timed out"
        )
        self._advice = f"Best workaround: {best.label} instead of {instead}, {gain}."
        left = self._duel(self._good(affected), index, "Comparing the good revision with the workaround")
        settle([left], lambda duel, failed: None)
        if (rest := left.match()).outcome == "no-regression":
            self._advice += " That wins back all that was lost."
        elif rest.outcome == "found":
            good = self._ends[0].short_name
            self._advice += f" Against {good} with {instead}, that leaves {describe_changes(rest.changes)}."

    def _same_job(self, index: int) -> list[int]:
        """The cells that evaluate as many tokens: a shorter prompt is no workaround."""
        lengths = {i: (study.workload.n_prompt, study.workload.n_gen) for i, study in self._studies.items()}
        return [other for other in lengths if lengths[other] == lengths[index]]

    def _result(self, complete: bool) -> Swept:
        job, cells = self._job, self._cells()
        outcome = overall(cell for cell in cells if not cell.failure)
        clearest = None
        if place := self._clearest(cells):
            names = {end: self._request.options[end] for end in ("good", "bad")}
            start = Request.of("start", self._kits[place[0]].settings, **names)
            is_range = job.repository.is_ancestor(*(end.sha for end in self._ends)) and WORKING_TREE not in names["bad"]
            clearest = Clearest(place[0], start.options, str(start) if is_range else None)
        setups = [study.setup for study in self._studies.values()]
        setup = {
            name: text for each in setups[:1] for name, text in each.items() if all(s.get(name) == text for s in setups)
        }
        verdicts: list[Verdict] = ["good", VERDICTS[outcome]] if self._is_pair else ["unknown"]
        result = Swept(
            **circumstances(job, self._request, setup, complete),
            outcome=outcome,
            advice=None if complete else out_of_budget(job),
            commits=[Judged.of(end, verdict, bool(setups)) for end, verdict in zip(self._ends, verdicts, strict=True)],
            cells=cells,
            extent=summary.where(cells, job.settings.min_effect) if self._is_pair else None,
            workaround=self._advice,
            best=self._best,
            clearest=clearest,
        )
        return replace(result, builds=len({b for study in self._studies.values() for b in study.lab.build_folders}))


def _spelt_out(settings: Settings) -> object:
    cpus = settings.cpus or tuple(sorted(machine.allowed_cpus()))
    return settings.model_dump() | {"cpus": cpus, "threads": settings.threads or machine.default_threads(cpus)}


def _without_secrets(point: Point) -> Point:
    return {
        axis: redact(f"{axis}={value}").removeprefix(f"{axis}=") if isinstance(value, str) else value
        for axis, value in point.items()
    }
