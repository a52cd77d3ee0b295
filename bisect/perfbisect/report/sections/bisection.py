"""A bisection."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from perfbisect.progress import counted
from perfbisect.report.document import Block, Cards, Heading, Line, Picture, Table, Tone, Toned, say
from perfbisect.report.sections.common import CAUSES, commit_line, effect, later, runs_picture
from perfbisect.search import Goal
from perfbisect.workflows.dossier import TimedRun
from perfbisect.workflows.outcome import Bisection, Culprit, Judged
from perfbisect.workflows.shortcuts import leaves_more

TONES: dict[str, Tone] = {"good": "good", "bad": "bad", "skip": "skip", "unknown": "muted"}
_MOST_LISTED = 6  # commits of one range


def headline(result: Bisection) -> str:
    commits = _by_sha(result)

    def blame(found: Culprit, several: str) -> str:
        first, last = (commits[found.commits[end]].name for end in (0, -1))
        return f"{several.format(first, last) if found.commits[1:] else last} made {effect(found.changes)}"

    blamed = [blame(each, "one of {} to {}") for each in result.culprits]
    if blamed := blamed + [blame(each, "{} to {} gradually") for each in result.slides]:
        return "; ".join(blamed)
    ends = f"from {commits[result.good].name} to {commits[result.bad].name}"
    return f"{_none(result)} {ends}" if result.outcome == "no-regression" else f"Inconclusive {ends}"


def section(result: Bisection, runs: Sequence[TimedRun]) -> Iterator[Block]:
    for group in findings(result):
        yield from group
    if charted := [commit for commit in result.commits if commit.changes]:
        blamed = {culprit.commits[-1]: culprit.changes for culprit in result.culprits}
        caption = (
            "Each measured commit against the good end, with an interval from the fit of all runs:"
            " a green circle is good and a red square bad. A shaded commit is a finding, confirmed on runs of its own."
        )
        yield Picture("Across the commits", later("across_commits", charted, blamed), caption)
    verdicts = {commit.sha: commit.verdict for commit in result.commits}
    shorter = "Runs of the shorter workload lie at a level of their own." * ("searched on" in result.setup)
    yield from runs_picture(runs, list(result.ends), list(TONES), lambda run: verdicts.get(run.sha, "unknown"), shorter)
    rows = [[[Toned(verdict, TONES[verdict])], line] for verdict, line in verdict_lines(result)]
    yield Table(["Verdict", "Commit"], rows, folded=f"The {counted(len(result.commits), 'commit')}, oldest first")


def verdict_lines(result: Bisection) -> Iterator[tuple[str, Line]]:
    """Each commit that was measured or skipped on a line of its own, and those between them counted."""
    blamed = {sha for culprit in result.culprits for sha in culprit.commits}

    def notable(commit: Judged) -> bool:
        return commit.measured or commit.verdict == "skip" or commit.sha in blamed

    for (verdict, shown), group in groupby(result.commits, lambda commit: (commit.verdict, notable(commit))):
        members = list(group)
        if not shown and len(members) > 1:
            yield (
                verdict,
                [Toned(f"{members[0].sha[:9]} to {members[-1].sha[:9]}: {len(members):,} commits, not timed", "muted")],
            )
            continue
        for commit in members:
            why = f": {commit.reason}{f'; see {commit.log}' if commit.log else ''}" if commit.reason else ""
            yield verdict, [*commit_line(commit), Toned(why if shown else " (not timed)", "muted")]


def findings(result: Bisection) -> Iterator[list[Block]]:
    """Each with its heading, the most important first."""
    commits, what = _by_sha(result), "slowdown" if result.find == "slowdown" else "speed-up"

    def listed(shas: Sequence[str]) -> list[Block]:
        lines: list[Block] = [say(*commit_line(commits[sha])) for sha in shas[:_MOST_LISTED]]
        if len(shas) > _MOST_LISTED:
            lines[1:] = [say(Toned(f"... {len(shas) - 2:,} more ...", "muted")), say(*commit_line(commits[shas[-1]]))]
        return lines

    def finding(title: str, found: Culprit) -> list[Block]:
        merge = [say("merged by ", *commit_line(commits[found.merge]))] if found.merge else []
        notes = [say(note) for note in (found.cause and CAUSES[found.cause], found.note) if note]
        return [Heading(title), *listed(found.commits), *merge, Cards(found.changes), *notes]

    if result.outcome == "no-regression":
        blocks: list[Block] = [Heading(f"{_none(result)}: no {what} of {result.min_effect * 100:g}% between the ends.")]
        if not any(change.change or any(change.interval) for change in result.ends.values()):
            blocks.append(say("The two ends do not differ at all under these settings."))
        yield blocks
    elif result.outcome == "inconclusive":
        yield [Heading("Inconclusive")]
    for culprit in result.culprits:
        count = len(culprit.commits)
        how = f"one of {count} commits that skips make inseparable" if count > 1 else "confirmed"
        yield finding(f"{'Culprit' if result.find == 'slowdown' else 'Speed-up'}: {how}", culprit)
    for suspects in result.suspects:
        yield [Heading(f"Suspects, not confirmed ({suspects.probability:.0%} likely)"), *listed(suspects.commits)]
    for title, others in (
        (f"A gradual {what}, with no single commit to blame", result.slides),
        (f"A {what} that was later undone", result.undone),
        ("Changes the other way, between measured commits", result.offsets),
    ):
        yield from (finding(title, other) for other in others)
    if result.ends and not (len(result.commits) == 2 and result.culprits):
        goal = Goal(tuple(result.ends), result.min_effect)
        rests = {
            metric: rest
            for metric, rest in result.unexplained.items()
            if abs(rest) >= result.min_effect and not result.ends[metric].bound
        }
        hedges = {
            m: ""
            if any(leaves_more(result, m, 0, way) for way in (goal, goal.opposite))
            else ", but the intervals allow for that"
            for m in rests
        }
        yield [
            Heading(f"From {commits[result.good].name} to {commits[result.bad].name}"),
            Cards(result.ends),
            *(
                say(f"{rest:+.1%} of {metric} is not explained by the findings{hedges[metric]}.")
                for metric, rest in rests.items()
            ),
        ]


def _none(result: Bisection) -> str:
    return "No regression" if result.find == "slowdown" else "No speed-up"


def _by_sha(result: Bisection) -> dict[str, Judged]:
    return {commit.sha: commit for commit in result.commits}
