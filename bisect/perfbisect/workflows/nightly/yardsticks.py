"""Tells what the machine and the tools did to the speed. Nothing here can blame a commit."""

from collections.abc import Mapping, Sequence

from perfbisect.errors import RevisionFailed
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed
from perfbisect.lab.yardstick import engine_rates
from perfbisect.workflows.duel import Duel
from perfbisect.workflows.hunt import describe
from perfbisect.workflows.nightly.conditions import SETTINGS, TOOLS, conditions
from perfbisect.workflows.nightly.measuring import Measuring, seconds_left
from perfbisect.workflows.nightly.records import Night, State
from perfbisect.workflows.runner import Side
from perfbisect.workflows.study import Study

_DRIFT = 0.25  # between nights; the level of an idle virtual machine jumps by a fifth


def consult(workloads: Sequence[Measuring], state: State, night: Night, with_engine: bool) -> None:
    """Before the workloads conclude, while their tracks still describe the last night."""
    workloads = [each for each in workloads if each.rates and not each.is_broken]
    changed = {each.name: _changed(each, night) for each in workloads}
    engine = {}
    if workloads and with_engine and (study := workloads[0].study) and not study.job.stop.is_set():
        study.job.progress.step("Timing the bundled engine, as a yardstick of the machine", timing=True)
        night.engine = study.lab.on_host(engine_rates)
        engine, state.engine = _ratios(state.engine, night.engine), night.engine or state.engine
        if not night.engine:
            night.notice(
                "The bundled engine did not run, so it is no yardstick tonight. `perfbisect-engine bench` shows why,"
                " and `yardstick = false` leaves it out."
            )
    said = False
    for each in workloads:
        kept = {} if SETTINGS in changed[each.name] else _ratios(each.track.rates, _kept_rates(each))
        if kept and (changed[each.name] or max(map(abs, kept.values())) > _DRIFT):
            said = True
            night.notice(
                f"In {each.name}, the same commit as last night now gives {_listed(kept)} (unpaired). No commit is"
                " blamed for that."
            )
    if engine and (said or any(names - {SETTINGS} for names in changed.values())):
        night.notice(f"The bundled engine, which no commit affects, gives {_listed(engine)} against its last run.")
    for each in workloads:
        if changed[each.name] and changed[each.name] <= {TOOLS, "compiler"}:
            _compare_tools(each, night)


def _changed(workload: Measuring, night: Night) -> set[str]:
    before, now = workload.track.conditions, conditions(workload.job)
    names = [name for name in now if before.get(name, now[name]) != now[name]]
    told = [f"{name} from {before[name]} to {now[name]}" for name in names if name not in (TOOLS, SETTINGS)]
    if told:
        night.notice(f"The machine changed: {'; '.join(told)}. Both sides of each comparison ran on the new one.")
    elif TOOLS in names:
        night.notice("The build tools or their variables changed. Both sides of each comparison were built anew.")
    if SETTINGS in names:
        night.notice(f"The settings of {workload.name} changed. Both sides of each comparison ran with the new ones.")
    return set(names)


def _kept_rates(workload: Measuring) -> dict[str, float]:
    """What the last night's commit gives tonight."""
    last = workload.track.references.last
    if workload.study and last == workload.study.ends[-1]:
        return workload.rates
    changes = workload.scores[last].changes if last in workload.scores else {}
    return {metric: rate / (1 + changes[metric].change) for metric, rate in workload.rates.items() if metric in changes}


def _ratios(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {metric: rate / before[metric] - 1 for metric, rate in after.items() if metric in before}


def _listed(changes: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {change:+z.0%}" for metric, change in changes.items())


class _FormerToolchain(Toolchain):
    """Finds the builds that were made with other tools, and makes none."""

    def __init__(self, present: Toolchain, key: str) -> None:
        vars(self).update(vars(present), key=key)

    def environment(self, *_: object, **__: object) -> dict[str, str]:
        raise RevisionFailed("its build is no longer kept")


def _compare_tools(workload: Measuring, night: Night) -> None:
    """The kept build against the same commit built tonight, interleaved."""
    job, study, last = workload.job, workload.study, workload.track.references.last
    if not study or last not in study.ends or not isinstance(job.toolchain, Toolchain):
        return
    former = _FormerToolchain(job.toolchain, workload.track.conditions[TOOLS])
    kit = Kit(job.settings, job.home, job.checkouts, former, job.models, job.build_files, job.bench_files, job.progress)
    try:
        old = Study(job.using(kit), job.repository.commit(last))
        duel = Duel(Side.of(old, last), Side.of(study, last), study.goal, "Comparing the old and the new tools")
        while seconds_left(job) > job.settings.budget / 2 and duel.step():
            pass
    except EndFailed:
        return
    if duel.score.decided:
        night.notice(
            f"In {workload.name}, the new tools give {describe(duel.score.changes)} against the kept build of the"
            " same commit, interleaved."
        )
