"""Keeps a group of workers busy for one search or contest, and records what they saw."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from perfbisect.errors import RevisionFailed
from perfbisect.lab.cluster.connection import WorkerLost
from perfbisect.lab.cluster.groups import Group, Setback, Work, Worker
from perfbisect.lab.cluster.lab import ClusterLab
from perfbisect.lab.cluster.station import Order
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.lab import Errand, TooSlow
from perfbisect.progress import counted
from perfbisect.search import Block, Build, Planner, Roster, Task, TimedOut
from perfbisect.workflows.runner import Runner

Record = Callable[[], None]
"""Writes down what a task saw. Only the job's own thread does that, once, so a run can never count twice."""


class Crew:
    def __init__(self, group: Group, runner: Runner, planner: Planner, metrics: tuple[str, ...]) -> None:
        self._group, self._runner, self._metrics = group, runner, metrics
        self._roster = Roster(planner, secrets.randbits(64))
        self._running: dict[Future[Record], Task] = {}

    def step(self) -> None:
        """Until a task has ended."""
        job = self._runner.job
        while True:
            since = self._group.cluster.releases
            if done := [future for future in self._running if future.done()]:
                break
            if job.stop.is_set():
                raise Cancelled
            while started := self._group.start(self._roster.assign, self._work):
                self._running[started[1]] = started[0]
            building = sum(isinstance(task, Build) for task in self._running.values())
            busy = f"{counted(building, 'worker')} building, {len(self._running) - building} timing"
            job.progress.step(f"{self._runner.activity}: {busy}", timing=True)
            self._group.wait(job.stop, since)
        for future in done:
            task = self._running.pop(future)
            try:
                record = future.result()
            except WorkerLost:
                record = _nothing
            self._roster.finish(task, record)

    def _work(self, task: Task) -> Work[Record]:
        if isinstance(task, Build):
            return partial(self._build, task.commits[0])
        errands = [(self._lab(run.commit).order, self._runner.errand(run, self._metrics)) for run in task.runs]
        slow = {seen.commit for seen in self._runner.seen if isinstance(seen, TimedOut)}
        return partial(self._time, task, errands, slow)

    def _build(self, position: int, worker: Worker) -> Record:
        start, note = time.monotonic(), partial(self._runner.note_build, position)
        try:
            return partial(note, self._lab(position).bring(worker, self._runner.side_at(position).subject), 0)
        except RevisionFailed as failure:
            raise Setback(failure, partial(note, failure, time.monotonic() - start)) from None

    def _time(self, block: Block, errands: list[tuple[Order, Errand]], slow: set[int], worker: Worker) -> Record:
        """The `slow` commits are known to time out, so it is no fault of the worker's if they do."""
        for position in block.commits:
            self._build(position, worker)
        outcomes = self._lab(block.commits[0]).run_block(worker, errands)
        taken = list(zip(block.taken_on(worker.id), errands, outcomes, strict=False))

        def record() -> None:
            for run, (_, errand), outcome in taken:
                if isinstance(outcome, RevisionFailed):
                    self._runner.skip(run.commit, outcome, 0, ran=True)
                else:
                    self._runner.note(run, errand, outcome)

        for run, _, outcome in taken:
            if isinstance(outcome, RevisionFailed):
                raise Setback(outcome, record)
            if outcome.rates is None and run.commit not in slow:
                raise Setback(TooSlow("the benchmark timed out"), record)
        worker.merits.add("timing")
        return record

    def _lab(self, position: int) -> ClusterLab:
        lab = self._runner.side_at(position).study.lab
        assert isinstance(lab, ClusterLab)
        return lab


def _nothing() -> None:
    """What a lost task saw."""
