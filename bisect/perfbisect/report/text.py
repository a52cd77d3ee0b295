"""Users' text stays text: no markup is read in it, and it cannot steer the terminal."""

import re

from rich.console import Console

from perfbisect.stats.change import Change

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPED_WIDTH = 10_000  # so that each piped line stays one line
_UNBOUNDED = 1000  # an interval that reaches this factor has not begun to narrow


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPED_WIDTH
    return made


def plain(text: str) -> str:
    return _CONTROL.sub("", text)


def word_for(change: Change) -> str:
    return ("slower" if change.change < 0 else "faster") if change.real else "no clear change"


def tone_of(change: Change) -> str:
    return {"slower": "bad", "faster": "good"}.get(word_for(change), "muted")


def interval(change: Change) -> str:
    low, high = change.interval
    if change.bound:
        return "at least: the slower side timed out"
    return f"{low:+.1%} to {high:+.1%}" if high < _UNBOUNDED else "too few runs to tell"
