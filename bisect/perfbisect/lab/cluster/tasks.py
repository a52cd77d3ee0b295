"""A task's life on a worker: one at a time, and nothing of it goes on once nobody waits for it."""

import contextlib
import threading
from collections.abc import Callable, Iterator

_TICK = 0.25  # seconds between looks at whether the task is still wanted

UNWANTED = threading.Event()
"""Ends the processes of the task that is running."""
_running = threading.Lock()


@contextlib.contextmanager
def watched(is_wanted: Callable[[], bool]) -> Iterator[None]:
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(_TICK):
            if not is_wanted():
                UNWANTED.set()

    with _running:
        UNWANTED.clear()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
