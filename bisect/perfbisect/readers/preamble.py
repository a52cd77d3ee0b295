"""What a program says about its settings before it prints timings."""

import re
from dataclasses import replace

from perfbisect.readers.measurement import Measurement

_THREADS = re.compile(r"n_threads = (\d{1,5})\b(?:[ ,(]++n_threads_batch = (\d{1,5})\b)?")


class Preamble:
    """The settings in force, from `system_info` and similar lines."""

    def __init__(self) -> None:
        self._threads: int | None = None
        self._batch_threads: int | None = None

    def feed(self, line: str) -> None:
        if match := _THREADS.search(line):
            self._threads, self._batch_threads = int(match[1]), int(match[2] or match[1])

    def complete(self, measurement: Measurement) -> Measurement:
        """`measurement` with the settings that its own line or record leaves out."""
        threads = self._batch_threads if measurement.metric == "pp" else self._threads
        return replace(measurement, threads=measurement.threads or threads)
