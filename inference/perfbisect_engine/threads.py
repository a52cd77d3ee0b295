"""The persistent threads that run the kernels, and the CPUs that they run on."""

import os
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from perfbisect_engine import cpus as system_cpus
from perfbisect_engine.errors import EngineError
from perfbisect_engine.kernels._team import Team

Place = set[int] | None
"""The CPUs that a thread may use; None leaves it to the system."""


def plan(
    threads: int | None = None,
    cpus: Collection[int] | None = None,
    strict: bool = False,
    numa: str | None = None,
    system: Path = system_cpus.SYSTEM,
) -> list[Place]:
    """A place for each thread that is worth starting.

    That is never more than can run at once: all would wait at each barrier for the one that has no CPU.
    """
    if threads is not None and threads < 1:
        raise EngineError(f"The number of threads must be at least 1, not {threads}.")
    if numa not in (None, "distribute", "isolate", "numactl"):
        raise EngineError(f"There is no NUMA strategy called {numa}. Use distribute, isolate or numactl.")
    usable = set(cpus or system_cpus.allowed_cpus())
    nodes = system_cpus.numa_nodes(usable, system) if numa in ("distribute", "isolate") else [usable]
    if numa == "isolate":
        nodes = [usable := max(nodes, key=len)]
    count = min(threads or system_cpus.default_threads(usable, system), system_cpus.most_threads(usable, system))
    if not (cpus or strict or numa):
        return [None] * count
    # Take a CPU from each node in turn: whole performance cores first, then their siblings and the slow cores.
    fast = set(system_cpus.fast_cores(usable, system))
    ranked = [sorted(node, key=lambda cpu: (cpu not in fast, cpu)) for node in nodes]
    turns = sorted((turn, node, cpu) for node, each in enumerate(ranked) for turn, cpu in enumerate(each))
    # Neighbouring workers read neighbouring weights, so they share a node.
    chosen = sorted((node, cpu) for _, node, cpu in turns[:count])
    return [{cpu} if strict else nodes[node] for node, cpu in chosen]


class Pool:
    """A team of workers. The thread that uses it is one of them, so only the others are started."""

    def __init__(self, places: Sequence[Place]) -> None:
        if pinned := set[int]().union(*filter(None, places)):
            try:
                system_cpus.check_cpus(pinned)
            except ValueError as error:
                raise EngineError(f"The choice of CPUs {error}.") from None
        self.size, self._own_place = len(places), places[0]
        self._team, self._lock, self._process = Team(self.size), threading.Lock(), os.getpid()
        for index, place in enumerate(places[1:], 1):
            threading.Thread(target=_serve, args=(self._team, index, place), daemon=True).start()
        self._dismiss = weakref.finalize(self, _dismiss, self._team, self._process)
        self._dismiss.atexit = False

    @contextmanager
    def team(self) -> Iterator[Team]:
        """The team, for one caller at a time, who is moved to the first worker's place meanwhile."""
        if os.getpid() != self._process:
            raise EngineError("An engine's threads do not survive a fork. Load the model in the new process.")
        with self._lock:
            if self._own_place is None:
                yield self._team
                return
            before = os.sched_getaffinity(0)
            os.sched_setaffinity(0, self._own_place)
            try:
                yield self._team
            finally:
                os.sched_setaffinity(0, before)


def _serve(team: Team, index: int, place: Place) -> None:
    if place:
        os.sched_setaffinity(0, place)
    team.serve(index)


def _dismiss(team: Team, process: int) -> None:
    if os.getpid() == process:
        team.dismiss()
