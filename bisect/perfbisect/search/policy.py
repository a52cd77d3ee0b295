"""The next step of a search whose ends differ."""

import math
import random

from perfbisect.search.comparison import commits_of
from perfbisect.search.evidence import Evidence
from perfbisect.search.line import Line
from perfbisect.search.steps import Run, Step
from perfbisect.search.survey import Lead, Survey

_PROBE = "probe"
_MOST_LEARNT = 0.5  # the share of a doubt that one run can remove: it may be an outlier
_REPEAT = 0.2  # strict alternation would keep time with a periodic disturbance
_LONGEST_SECOND_LOOK = 300  # runs of the ends, beyond which a metric that they have not decided is left open


def compare(evidence: Evidence, before: int, after: int) -> Run:
    return evidence.comparison_or_new(before, after).next_run(before, after)


def carry_on(evidence: Evidence) -> Run | None:
    """Another run of the comparison that the last run was for, while it is going well."""
    pair = commits_of(evidence.samples[-1].tag)
    comparison = evidence.comparison(*pair) if pair else None
    if pair is None or comparison is None or (comparison is evidence.ends and evidence.last > 1):
        return None
    if evidence.confirmed(*pair):
        wanted = comparison.wants_polish(spare_runs=evidence.build_cost)
    else:
        wanted = any(map(comparison.is_promising, evidence.pursued))
    return comparison.next_run(*pair) if wanted else None


def explore(survey: Survey, line: Line, seed: int) -> Step | None:
    """The most useful step, or None when nothing is left to learn. Likely culprits come before loose ends."""
    evidence = survey.evidence
    for metric in evidence.pursued:
        if leads := survey.losses(metric):
            lead = leads[0]
            if lead.gap.closed and lead.probability > 0.5:
                return compare(evidence, lead.gap.before, lead.gap.after)
            return _follow(lead, evidence, line, seed)
    if _ends_need_second_look(evidence):
        return compare(evidence, 0, evidence.last)
    for metric in evidence.pursued:
        if leads := survey.recoveries(metric):
            return _follow(leads[0], evidence, line, seed)
    for metric in evidence.pursued:
        if pair := survey.possible_slide(metric):
            return compare(evidence, *pair)
    return None


def runs_to_place(lead: Lead) -> float:
    """About how many runs tell on which side of a change a new build lies."""
    return 1 / _learnt_per_run(lead.size**2 / max(lead.probability, 0.5) ** 2, lead.noise)


def _learnt_per_run(squared_distance: float, noise: float) -> float:
    """The information in one run of either of two programs, about two hypotheses on their difference."""
    return min(max(squared_distance / (8 * noise), 1e-6), _MOST_LEARNT)


def _follow(lead: Lead, evidence: Evidence, line: Line, seed: int) -> Step:
    """Narrow the gap or make surer of it, whichever gives more information per second."""
    gap, p = lead.gap, min(lead.probability, 1 - 1e-6)
    if p > 0.5 and not gap.closed:
        doubt = -p * math.log2(p) - (1 - p) * math.log2(1 - p)
        bits_per_run = doubt * _learnt_per_run(lead.deviation**2 / (p * (1 - p)), lead.noise)
        if p / (evidence.build_cost + runs_to_place(lead)) > bits_per_run:  # a cut gives one bit if the gap is right
            return line.build(gap)
    ends = sorted((gap.before, gap.after), key=evidence.runs_of)
    just_ran = evidence.programs[ends[0]] == evidence.samples[-1].program
    repeat = random.Random(f"{seed} {len(evidence.samples)}").random() < _REPEAT
    return Run(ends[just_ran and not repeat], _PROBE)


def _ends_need_second_look(evidence: Evidence) -> bool:
    """The search sets out as soon as one metric differs. Another may yet, judging by the inner half of its interval."""
    ends = evidence.ends
    if ends is None or ends.runs >= _LONGEST_SECOND_LOOK:
        return False
    undecided = [metric for metric in evidence.goal.metrics if metric not in evidence.pursued and ends.is_open(metric)]
    return any(sum(ends.sought(metric)[1:]) / 2 >= evidence.goal.threshold for metric in undecided)
