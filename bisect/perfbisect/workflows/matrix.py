"""On a cluster with several kinds of worker: on which hardware a regression exists."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from perfbisect.errors import SettingsError, UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.cluster.connection import ClusterError
from perfbisect.lab.cluster.groups import Group, groups_at, labels, matching
from perfbisect.lab.home import Home
from perfbisect.progress import Progress, counted
from perfbisect.search import Outcome, Standing
from perfbisect.settings import Settings
from perfbisect.store import Store
from perfbisect.workflows.hunt import describe
from perfbisect.workflows.job import stop_all
from perfbisect.workflows.record import OnHardware, R, to_json
from perfbisect.workflows.triage.compare import compare
from perfbisect.workflows.triage.results import Compared
from perfbisect.workflows.triage.sides import Variant

_MATRIX_SHARE = 1 / 3  # of the budget, so that one group which stays undecided leaves time for the search


def compare_everywhere(
    variants: Sequence[Variant], settings: Settings, home: Home, progress: Progress, fresh: bool
) -> Compared:
    """The result is that of the group with the clearest slowdown, with the others beside it."""
    if len(groups := _groups(settings, progress)) < 2:
        return compare(variants, settings, home, progress, fresh)
    results = _on_each(groups, variants, settings, home, progress, fresh)
    group, result = _clearest(results, "slower")
    return _with_matrix(result, group, [_row(*each, "slower") for each in results], home)


def where_it_shows(work: Callable[[Settings], R], settings: Settings, home: Home, progress: Progress, fresh: bool) -> R:
    """Compare the ends on every group, and do the `work` on that where they differ most clearly."""
    if len(groups := _groups(settings, progress)) < 2:
        return work(settings)
    if not settings.good:
        raise SettingsError(
            f"The workers differ. Give --good and --bad, or choose one kind with --group: {labels(groups)}."
        )
    start, brief = time.monotonic(), settings.model_copy(update={"budget": settings.budget * _MATRIX_SHARE})
    variants = [Variant(name, name, brief) for name in (settings.good, settings.bad)]
    results = _on_each(groups, variants, brief, home, progress, fresh)
    sought: Standing = "slower" if settings.find == "slowdown" else "faster"
    rows, group = [_row(*each, sought) for each in results], _choose(results, sought, home)
    progress.event(f"Going on with {group.profile.label}")
    rest = max(settings.budget - (time.monotonic() - start), brief.budget)
    return _with_matrix(work(settings.model_copy(update={"group": group.key, "budget": rest})), group, rows, home)


def _groups(settings: Settings, progress: Progress) -> list[Group]:
    if not settings.cluster:
        return []
    progress.step("Meeting the workers")
    groups = matching(groups_at(settings.cluster, progress.event), settings.group)
    for group in groups:
        progress.event(f"Group {group.key}: {counted(len(group.workers()), 'worker')}; {group.profile.label}")
    return groups


Results = list[tuple[Group, Compared | UserError]]


def _on_each(
    groups: Sequence[Group],
    variants: Sequence[Variant],
    settings: Settings,
    home: Home,
    progress: Progress,
    fresh: bool,
) -> Results:
    """All at once, each as a job of its own. They share the error that the confidence allows."""

    def on(group: Group, future: Future[Compared | UserError]) -> None:
        changed = {"group": group.key, "confidence": 1 - (1 - settings.confidence) / len(groups)}
        own = [replace(each, settings=each.settings.model_copy(update=changed)) for each in variants]
        try:
            future.set_result(compare(own, settings.model_copy(update=changed), home, _Of(group.key, progress), fresh))
        except ClusterError as error:
            future.set_exception(error)
        except UserError as error:
            future.set_result(error)
        except BaseException as error:
            future.set_exception(error)

    futures = [Future[Compared | UserError]() for _ in groups]
    for group, future in zip(groups, futures, strict=True):
        threading.Thread(target=on, args=(group, future), daemon=True).start()
    try:
        results = [(group, future.result()) for group, future in zip(groups, futures, strict=True)]
    except BaseException:
        stop_all()
        raise
    for group, result in results:
        said = result if isinstance(result, UserError) else "; ".join(describe(side.changes) for side in result.sides)
        progress.event(f"On {group.profile.label}: {str(said).partition(chr(10))[0] or 'not measured'}")
    return results


def _clearest(results: Results, standing: Standing) -> tuple[Group, Compared]:
    """Failing any such change, the largest group that is undecided, or else the largest."""

    def clarity(result: Compared) -> tuple[float, bool]:
        shown = (side.changes[metric].interval for side in result.sides for metric in side.metrics(standing))
        return max((min(map(abs, interval)) for interval in shown), default=-1), _outcome(
            result, standing
        ) == "inconclusive"

    measured = [(group, result) for group, result in results if isinstance(result, Compared)]
    if not measured:
        raise next(result for _, result in results if isinstance(result, UserError))
    return max(measured, key=lambda each: clarity(each[1]))


def _choose(results: Results, sought: Standing, home: Home) -> Group:
    """A group that showed the change and was chosen stays so, or resuming could abandon the search there."""
    chosen = home.shelf("chosen-groups")
    keys = {
        group.key: key_of(group.key, result.job, sought)
        for group, result in results
        if isinstance(result, Compared) and _outcome(result, sought) == "found"
    }
    earlier = [(group, result) for group, result in results if group.key in keys and chosen.find(keys[group.key])]
    group, _ = _clearest(earlier or results, sought)
    if group.key in keys:
        chosen.obtain(keys[group.key], lambda _: {"group": group.key})
    return group


def _outcome(result: Compared, sought: Standing) -> Outcome:
    """The comparison's own outcome is about slowdowns."""
    if sought == "slower":
        return result.outcome
    if any(side.metrics(sought) for side in result.sides):
        return "found"
    return (
        "no-regression"
        if all(side.decided and not side.metrics("not slower") for side in result.sides)
        else "inconclusive"
    )


def _row(group: Group, result: Compared | UserError, sought: Standing) -> OnHardware:
    about = group.key, group.profile.label, len(group.workers())
    if isinstance(result, UserError):
        return OnHardware(*about, "inconclusive", failure=str(result).splitlines()[0])
    return OnHardware(*about, _outcome(result, sought), {side.label: side.changes for side in result.sides})


def _with_matrix(result: R, chosen: Group, rows: list[OnHardware], home: Home) -> R:
    """`result` is that of the `chosen` group. It clears no other."""
    if result.complete and result.outcome != "inconclusive":  # the work settled what the brief comparison did not
        rows = [
            replace(row, outcome=result.outcome) if (row.group, row.outcome) == (chosen.key, "inconclusive") else row
            for row in rows
        ]
    result = replace(result, hardware=rows)
    with Store(home.store) as store:  # the job keeps its own outcome, which is that of its group
        store.update_job(result.job, result.seconds, result.brief, to_json(result))
    others = [row.group for row in rows if row.outcome != "no-regression" and row.group != chosen.key]
    if result.outcome == "no-regression" and others:
        advice = (
            f"That holds for {chosen.profile.label}, and not every group is cleared. Go on with --group {others[0]}."
        )
        return replace(result, outcome="inconclusive", advice=advice)
    return result


@dataclass(frozen=True)
class _Of:
    """The progress of one group among several."""

    group: str
    shared: Progress

    def step(self, text: str, timing: bool = False) -> None:
        self.shared.step("Comparing on each kind of worker", timing=True)

    def event(self, text: str) -> None:
        self.shared.event(f"Group {self.group}: {text}")

    def outlook(self, suspects: int, seconds_left: float | None) -> None:
        """A comparison has none."""
