"""One night in Markdown, for a mail or a CI job's summary."""

from datetime import UTC, datetime

from perfbisect.progress import counted
from perfbisect.report.pages import render
from perfbisect.report.text import plain
from perfbisect.workflows.nightly.outcome import Report
from perfbisect.workflows.nightly.records import Night, State

_STATUSES = {
    "broken": "the head cannot be measured",
    "unfinished": "the budget ended before all was measured",
    "unchanged": "no new commits",
}


def day(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


def title(state: State, night: Night, result: Report) -> str:
    """One line, fit for the subject of a mail."""
    kinds = [news.kind for news in result.news]
    parts = [
        counted(kinds.count("regression"), "new regression") * ("regression" in kinds),
        f"{counted(kinds.count('reopened'), 'regression')} back" * ("reopened" in kinds),
        f"{counted(kinds.count('fixed'), 'regression')} fixed" * ("fixed" in kinds),
        counted(kinds.count("speedup"), "speed-up") * ("speedup" in kinds),
        "a slowdown is being bisected" * any(each.lead.find == "slowdown" for each in result.pending),
        _STATUSES.get(night.status),
    ]
    quiet = "inconclusive" if result.outcome == "inconclusive" else "no new regression"
    where = " on ".join(filter(None, (state.branch, state.machine)))
    return " ".join(plain(f"{where}: {', '.join(filter(None, parts)) or quiet}").split())


def summary(state: State, night: Night, result: Report) -> str:
    heading = title(state, night, result)
    return render("nightly_summary.md", title=heading, state=state, night=night, result=result, day=day)
