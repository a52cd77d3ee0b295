"""Phrases and blocks that several kinds of result share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from perfbisect.report.document import Block, Cards, Inline, Line, Picture, Sha, Toned, say
from perfbisect.report.hosts import on_one_scale
from perfbisect.report.text import word_for
from perfbisect.search import Change
from perfbisect.workflows.dossier import TimedRun
from perfbisect.workflows.duel import Match
from perfbisect.workflows.outcome import Judged

CAUSES = {
    "program": "The model file changed here too, but the program is to blame: it is slower on one and the same file.",
    "model": "The model file is to blame: the same program changes speed with the file that this commit makes.",
    "both": "Program and model file both changed here, and the change is not that of either alone.",
    "inseparable": "The model format changed here. Neither program loads the other's file, so either may be to blame.",
}
_WORDS = {"undecided": "undecided", "stalls": "has very slow runs"}


def commit_line(commit: Judged) -> list[Inline]:
    return [Sha(commit.sha), f" ({', '.join(commit.tags)})" * bool(commit.tags), f" {commit.subject}"]


def effect(changes: Mapping[str, Change]) -> str:
    """ "pp 50% slower and tg 73% faster"."""
    return " and ".join(f"{m} {_size(each)} {word_for(each)}" for m, each in changes.items() if each.real)


def _size(change: Change) -> str:
    """Rounding makes neither nothing nor everything of it."""
    size = abs(change.change)
    return "at least " * change.bound + (f"{size:.1%}" if size < 0.01 or 0.99 < size < 1 else f"{size:.0%}")


def decided(match: Match) -> dict[str, Change]:
    return {metric: match.changes[metric] for metric in (*match.metrics("slower"), *match.metrics("faster"))}


def metrics_of(matches: Iterable[Match]) -> list[str]:
    return list(dict.fromkeys(metric for match in matches for metric in match.changes))


def figures(match: Match) -> Block:
    return Cards(match.changes) if match.changes else say("Not measured yet.")


def figure_cell(match: Match, metric: str) -> Line:
    if metric not in match.changes:
        return [Toned("not measured", "muted")]
    if match.identical:
        return [Toned("identical builds", "muted")]
    if word := _WORDS.get(match.standings[metric]):
        return [match.changes[metric], " ", Toned(word, "skip")]
    return [match.changes[metric]]


def rate_cell(match: Match, metric: str, both: bool = True) -> Line:
    rates = match.rates.get(metric, ())
    return ["\xa0to\xa0".join(f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}" for rate in rates[not both :])]


def later(name: str, *arguments: Any) -> Callable[[], Markup]:
    """One of `charts`, which takes a while to import."""

    def draw() -> Markup:
        from perfbisect.report import charts

        return Markup(getattr(charts, name)(*arguments))

    return draw


def runs_picture(
    runs: Sequence[TimedRun],
    metrics: Sequence[str],
    sides: Sequence[str],
    side_of: Callable[[TimedRun], str],
    more: str = "",
) -> Iterator[Block]:
    if metrics := [metric for metric in metrics if any(metric in run.rates for run in runs)]:
        caption = "Each dot is one process. Where all colours move together, the machine changed and not the code."
        if (hosts := len({run.host for run in runs})) > 1:
            runs = on_one_scale(runs)
            caption += f" The rates of {hosts} hosts are scaled to the first, by the programs that they share."
        yield Picture("The runs over time", later("over_time", runs, metrics, sides, side_of), f"{caption} {more}")
