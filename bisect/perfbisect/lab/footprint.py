"""What a benchmark takes and says while it runs: memory, libraries, and its own account of its features."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.builders.base import is_library
from perfbisect.lab.lab import Errand, Lab, Subject
from perfbisect.readers import Context, Unreadable, read


@dataclass
class Footprint:
    libraries: set[str]
    """The file names of those that it loaded, plug-ins included."""
    memory: int = 0
    """The most resident bytes that its processes were seen to hold together."""
    context: Context | None = None

    def look_at(self, root: psutil.Process) -> None:
        with contextlib.suppress(psutil.Error):
            processes = [root, *root.children(recursive=True)]
            self.memory = max(self.memory, sum(process.memory_info().rss for process in processes))
            for process in processes:
                maps: list[Any] = getattr(process, "memory_maps", list)()  # macOS does not show them
                self.libraries |= {file.name for each in maps if is_library(file := Path(each.path))}


def footprint(lab: Lab, subject: Subject, workload: Workload, timeout: float) -> Footprint:
    """From a run of its own, since the looking disturbs the timing."""
    seen = Footprint(set())
    try:
        lab.measure(Errand(subject, workload, timeout, watch=seen.look_at))
    except RevisionFailed:  # one stray crash should not cost the rest of an explanation
        return Footprint(set())
    if log := lab.run_log(subject.sha):
        with contextlib.suppress(Unreadable):
            seen.context = read(log.read_text(errors="replace"))[0].context
    return seen
