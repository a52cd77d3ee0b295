"""How work tells what it is doing."""

from collections.abc import Sequence
from typing import Protocol


class Progress(Protocol):
    def step(self, text: str, timing: bool = False) -> None:
        """What goes on now. While `timing`, the display must leave the CPU alone."""

    def event(self, text: str) -> None:
        """Something learnt, worth a line that stays."""

    def outlook(self, suspects: int, seconds_left: float | None) -> None: ...


class Silent:
    def step(self, text: str, timing: bool = False) -> None: ...
    def event(self, text: str) -> None: ...
    def outlook(self, suspects: int, seconds_left: float | None) -> None: ...


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
