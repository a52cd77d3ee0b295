"""Profiles of a commit and its parent, and the functions that gained time."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance

from perfbisect.lab.commands import programs_of
from perfbisect.lab.history import Hunk, hunks
from perfbisect.lab.lab import Subject
from perfbisect.lab.profile import Perf, Profiler, PySpy, Stack, self_times
from perfbisect.progress import counted
from perfbisect.workflows import shortcuts
from perfbisect.workflows.study import Study
from perfbisect.workflows.triage.excerpts import excerpts
from perfbisect.workflows.triage.results import Function, Trace

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 12  # a round is one profile of each side
_TRIES = 3  # py-spy can miss the start of a process
_PATIENCE = 60  # seconds of profiled runs, beyond which no further round is worth the wait
_CLEAR = 4  # standard errors; there are few runs and many functions
_SAMPLES = 1200  # for each run; unwinding the stacks takes longer than the run beyond this
_LEAST_SHARE, _LEAST_STACK = 0.001, 0.003  # of the time, for a function and for a stack to be kept
_WITH_EXCERPTS = 4
_NATIVE_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|cu|h|hpp|pyx|pxd|pxi|rs|go|zig|s|S)")

Profile = Mapping[Stack, float]


@dataclass(frozen=True)
class Hotspots:
    method: str | None = None
    functions: Sequence[Function] = ()
    stacks: Sequence[Trace] = ()
    note: str | None = None


def hotspots(study: Study, metrics: Sequence[str]) -> Hotspots:
    """Of the study's second end against its first, on the tests of `metrics`."""
    changes = list(hunks(study.job.repository.diff(*study.ends)))
    profilers = _profilers(study, changes)
    if not (profiler := next((each for each in profilers if each.path), None)):
        return Hotspots(
            note=f"There is no profile, because {profilers[0].name} is not on PATH. {profilers[0].to_install}"
        )
    workload = shortcuts.for_profile(study, metrics)
    seconds = shortcuts.profile_seconds(study, workload)
    frequency = max(round(_SAMPLES / seconds / workload.threads), 10)
    profiles: tuple[list[Profile], list[Profile]] = [], []
    remedy = f"{profiler.to_permit} Then add --fresh."
    nothing = Hotspots(note=f"There is no profile, because {profiler.name} recorded nothing. {remedy}")
    for done in range(1, _MOST_ROUNDS + 1):
        study.job.progress.step(f"Profiling with {profiler.name}: round {done}", timing=True)
        for side in (0, 1) if done % 2 else (1, 0):
            subject, limit = Subject(study.ends[side]), study.timeout + 10 * seconds
            tries = (profiler.record(study.lab, subject, workload, limit, frequency) for _ in range(_TRIES))
            if (profile := next((each for each in tries if each is not None), None)) is None:
                return nothing
            profiles[side].append(profile)
        functions = _functions(*profiles)
        if done >= _FEWEST_ROUNDS and (not functions or functions[0].clear or 2 * done * seconds > _PATIENCE):
            break
    if not functions:
        return nothing
    stacks = _stacks(*profiles)
    for rank, function in enumerate(functions[:_WITH_EXCERPTS]):
        if function.after > function.before and (function.clear or not rank):
            functions[rank] = replace(function, excerpts=excerpts(study, function.name, stacks, changes))
    what = f" of {workload}" * study.lab.benchmark.resizable
    method = f"CPU seconds in one process{what}; the mean of {counted(done, 'profile')} of each side by {profiler.name}"
    note = None if profiler is profilers[0] else f"{profilers[0].name} would say more here. {profilers[0].to_install}"
    return Hotspots(method, functions, stacks, note)


def _profilers(study: Study, changes: Sequence[Hunk]) -> list[Profiler]:
    """The better one first. py-spy sees Python's functions, and perf those that are compiled."""
    programs = programs_of(study.job.settings.bench or "")
    if not ("python" in study.setup["builder"] or any("python" in name or name.endswith(".py") for name in programs)):
        return [Perf()]
    return [Perf(), PySpy()] if any(_NATIVE_SOURCE.fullmatch(hunk.path) for hunk in changes) else [PySpy(), Perf()]


def _functions(before: Sequence[Profile], after: Sequence[Profile]) -> list[Function]:
    """Most added time first."""
    sides = [list(map(self_times, profiles)) for profiles in (before, after)]
    least = _LEAST_SHARE * max(sum(times.values()) for side in sides for times in side)
    functions = []
    for name in {name for side in sides for times in side for name in times}:
        old, new = ([times.get(name, 0) for times in side] for side in sides)
        if max(fmean(old), fmean(new)) >= least:
            error = math.sqrt((variance(old) + variance(new)) / len(old)) if len(old) > 1 else math.inf
            clear = abs(fmean(new) - fmean(old)) > _CLEAR * (error + least)
            functions.append(Function(name, round(fmean(old), 5), round(fmean(new), 5), clear))
    return sorted(functions, key=lambda function: (function.before - function.after, function.name))


def _stacks(before: Sequence[Profile], after: Sequence[Profile]) -> list[Trace]:
    """A rare stack is cut back to its callers, so the sum stays the same."""
    means: list[dict[Stack, float]] = [defaultdict(float), defaultdict(float)]
    inclusive: dict[Stack, float] = defaultdict(float)
    for mean, profiles in zip(means, (before, after), strict=True):
        for profile in profiles:
            for stack, seconds in profile.items():
                mean[stack] += seconds / len(profiles)
                for depth in range(len(stack) + 1):
                    inclusive[stack[:depth]] += seconds
    traces: dict[Stack, list[float]] = {}
    for side, mean in enumerate(means):
        for stack, seconds in mean.items():
            depth = max(d for d in range(len(stack) + 1) if inclusive[stack[:d]] >= _LEAST_STACK * inclusive[()])
            traces.setdefault(stack[:depth], [0, 0])[side] += seconds
    return [Trace(stack, round(old, 5), round(new, 5)) for stack, (old, new) in sorted(traces.items())]
