"""Two ways to make a search cheaper once the ends are known to differ: a prior, and a shorter workload."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.lab import EndFailed, Subject
from perfbisect.lab.local import LocalLab
from perfbisect.lab.prior import Prior, Weights
from perfbisect.lab.profile import kept_self_times
from perfbisect.search import Change, Goal, Timing, unexplained
from perfbisect.workflows.inquiry import Inquiry
from perfbisect.workflows.outcome import Findings
from perfbisect.workflows.study import Study

_PROFILE_SECONDS = 1.2  # of each end's tests, so that loading the model does not dominate the profile
_WORTH_SHORTENING = 0.25  # seconds; a shorter run is mostly the start of the process
_FEW_COMMITS = 4  # among so few, establishing the ends again would take more runs than it saves
_STEADY_SECONDS = 0.1  # a test shorter than this shows mostly the scheduler
_DEVIATIONS_WIDE = 6  # about the width of an interval
# Engines switch code paths at batches of 32 and 256 tokens, so there is one length to try above each.
_PROMPT_FLOORS, _GENERATION_FLOOR = (64, 256), 8


def prior_for(study: Study, line: Sequence[str], metrics: Sequence[str]) -> Weights:
    job, lab = study.job, study.lab
    ends = [Subject(line[0]), Subject(line[-1])]
    builds = [lab.ready(end).build for end in ends]
    prior = Prior(job.repository, line, builds[0].inputs | builds[1].inputs)
    complete = lab.benchmark.role is not None and all(build.inputs_complete for build in builds)
    weights = prior.by_inputs(complete, converts=job.models is not None and job.models.fixed_file is None)
    run_seconds = max(trial.seconds for trial in study.trials)
    if builds[1].inputs and builds[1].seconds > 2 * (run_seconds + _PROFILE_SECONDS):
        job.progress.step("Profiling the ends", timing=True)
        workload = for_profile(study, metrics)
        before, after = lab.on_host(_profiles, ends, workload, study.timeout)
        if before and after:
            return prior.with_profiles(weights, before, after)
    return weights


def _profiles(lab: LocalLab, ends: Sequence[Subject], workload: Workload, timeout: float) -> list[dict[str, float]]:
    return [kept_self_times(lab, end, workload, timeout, lab.home.shelf("profiles")) for end in ends]


def for_profile(study: Study, metrics: Sequence[str]) -> Workload:
    if not _resizable(study):
        return study.workload
    workload = study.workload.only(metrics)
    return replace(workload, repetitions=max(1, round(_PROFILE_SECONDS / _test_seconds(study, workload))))


def profile_seconds(study: Study, workload: Workload) -> float:
    """About how long the slower end takes for a workload of `for_profile`, at most."""
    repeated = (
        (workload.repetitions - 1) * _test_seconds(study, workload)
        if study.lab.benchmark.obeys("repetitions") and _resizable(study)
        else 0
    )
    return max(trial.seconds for trial in study.trials) + repeated


def _test_seconds(study: Study, workload: Workload) -> float:
    return max(sum(count / trial.rates[metric] for metric, count in workload.tokens.items()) for trial in study.trials)


def on_shorter_workload(study: Study, asked: Inquiry) -> Inquiry | None:
    """The same search on the shortest workload that shows the same difference at the ends."""
    seconds = max(trial.seconds for trial in study.trials)
    if not _resizable(study) or seconds < _WORTH_SHORTENING or len(asked.subjects) <= _FEW_COMMITS:
        return None
    ends = asked.search.result().ends
    metrics = [m for m in ends if m in asked.search.pursued or m in possible(ends, asked.goal)]
    for workload in dict.fromkeys(_ladder(study, metrics)):
        if workload == study.workload_for(metrics):
            return None
        with contextlib.suppress(EndFailed):  # the user did not ask for this workload
            trial = study.trial(study.ends[1], workload, metrics)
            if not isinstance(trial, Timing) or trial.seconds > seconds / 2:
                return None
            short = Inquiry(study, asked.subjects, workload, study.goal_for(metrics), f"Searching on {workload}")
            if short.settle_ends() and agree(short.search.result().ends, ends, asked.goal):
                return short
    return None


def shown(changes: Mapping[str, Change], goal: Goal) -> list[str]:
    """The metrics that moved in the sought direction."""
    return [metric for metric, change in changes.items() if change.real and goal.sign * change.change > 0]


def possible(changes: Mapping[str, Change], goal: Goal) -> list[str]:
    """The metrics in which the sought change is not ruled out."""
    return [metric for metric, change in changes.items() if _most(change, goal) >= goal.min_effect]


def _most(change: Change, goal: Goal) -> float:
    return max(goal.sign * limit for limit in change.interval)


def agree(short: Mapping[str, Change], asked: Mapping[str, Change], goal: Goal) -> bool:
    """Whether the shorter workload can be showing the changes of the one asked for, within a factor of two."""
    return all(
        _most(other[metric], goal) >= goal.sign * one[metric].change / 2
        for one, other in ((asked, short), (short, asked))
        for metric in shown(one, goal)
        if metric in other
    )


def leaves_more(findings: Findings, metric: str, rest: float, goal: Goal) -> bool:
    """Whether more of the change between the ends is unexplained than `rest`, beyond what the intervals allow."""
    left = math.log1p(unexplained(findings.ends, [metric], findings.parts)[metric]) - math.log1p(rest)
    intervals = (each[metric].interval for each in (findings.ends, *findings.parts) if metric in each)
    slack = math.hypot(*(math.log((1 + high) / (1 + low)) for low, high in intervals)) / _DEVIATIONS_WIDE
    return goal.sign * left > goal.threshold + slack


def _resizable(study: Study) -> bool:
    return study.lab.benchmark.resizable and set(study.goal.metrics) <= {"pp", "tg"}


def _ladder(study: Study, metrics: Sequence[str]) -> Iterator[Workload]:
    asked = study.workload.only(metrics)

    def length(metric: str, floor: int, most: int) -> int:
        tokens = floor
        while most and tokens < _STEADY_SECONDS * max(trial.rates[metric] for trial in study.trials):
            tokens *= 2
        return min(tokens, most)

    for floor in _PROMPT_FLOORS:
        n_prompt, n_gen = length("pp", floor, asked.n_prompt), length("tg", _GENERATION_FLOOR, asked.n_gen)
        yield replace(asked, n_prompt=n_prompt, n_gen=n_gen)
