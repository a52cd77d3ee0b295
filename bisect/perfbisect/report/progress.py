"""What is going on: a live display on a terminal, plain lines in a pipe."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from perfbisect.progress import Progress, counted, duration
from perfbisect.redaction import redact
from perfbisect.report.text import plain

_TICK = 1  # seconds between redraws
_UNDISTURBED = 10  # seconds; a redraw takes a core for about a millisecond, which only a short run would notice
_HEARTBEAT = 30  # seconds between plain lines during a long series of runs


class _Status:
    def __init__(self, console: Console) -> None:
        self._console, self._start = console, time.monotonic()
        self._suspects: int | None = None
        self._expected_end: float | None = None

    def outlook(self, suspects: int, seconds_left: float | None) -> None:
        self._suspects = suspects
        self._expected_end = None if seconds_left is None else time.monotonic() + seconds_left

    def _summary(self) -> str:
        now = time.monotonic()
        parts = [f"{duration(now - self._start)} spent"]
        if self._suspects:
            parts.insert(0, f"{counted(self._suspects, 'suspect')} left")
        if self._expected_end and self._expected_end > now + 1:
            parts.append(f"about {duration(self._expected_end - now)} to go")
        return ", ".join(parts)


class _Lines(_Status):
    _last_step = ""
    _printed = 0.0

    def step(self, text: str, timing: bool = False) -> None:
        kind = text.partition(": ")[0] if timing else text
        if kind != self._last_step or time.monotonic() > self._printed + _HEARTBEAT:
            self._last_step = kind
            self.event(f"{kind} ({self._summary()})")

    def event(self, text: str) -> None:
        self._printed = time.monotonic()
        self._console.print(plain(redact(text)), soft_wrap=True)


class _Display(_Status):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        self.closed = threading.Event()
        self._step, self._quiet_until, self._drawn = "Starting", 0.0, 0.0

    def step(self, text: str, timing: bool = False) -> None:
        now = time.monotonic()
        self._step, self._quiet_until = text, now + _UNDISTURBED * timing
        if not timing or now > self._drawn + _TICK / 4:
            self._draw()

    def event(self, text: str) -> None:
        self._console.print(plain(redact(text)))

    def tick(self) -> None:
        while not self.closed.wait(_TICK):
            if time.monotonic() > self._quiet_until:
                self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        step = Text(plain(redact(self._step)), style="bold cyan", no_wrap=True, overflow="ellipsis")
        self.live.update(Group(step, Text(self._summary(), style="dim")), refresh=True)


@contextmanager
def show_progress(console: Console) -> Iterator[Progress]:
    if not console.is_interactive:
        yield _Lines(console)
        return
    display = _Display(console)
    ticker = threading.Thread(target=display.tick, daemon=True)
    with display.live:
        ticker.start()
        try:
            yield display
        finally:
            display.closed.set()
            ticker.join()
