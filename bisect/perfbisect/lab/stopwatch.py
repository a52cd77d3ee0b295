"""One run of a benchmark, from its command to its rates."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import WALL, Benchmark, abridged
from perfbisect.lab.builders import Build
from perfbisect.lab.hosts.disk import check_not_full
from perfbisect.lab.hosts.process import Command, Finished, Shell, as_text
from perfbisect.lab.lab import Errand, Measured, UnreadableOutput
from perfbisect.platforms import SHELL
from perfbisect.readers import Unreadable, decode
from perfbisect.redaction import redact

_MOST_PAUSES = 3  # beyond these, it is the benchmark itself that stalls the machine


@dataclass(frozen=True)
class Stopwatch:
    benchmark: Benchmark
    shell: Shell
    """Its log is replaced by each run's output."""

    def run(self, errand: Errand, build: Build, model: Path | None) -> Measured:
        command, log = self.benchmark.command(build, model, errand.workload), self.shell.log
        shown = as_text(command)
        if errand.under:
            command = [*errand.under, *(SHELL.arguments(command) if isinstance(command, str) else command)]
        for _ in range(1 + _MOST_PAUSES):
            finished, out, err = self._launch(command, build, errand)
            if not finished.paused:
                break
        log.unlink(missing_ok=True)
        self.shell.note(f"$ {shown}\n{abridged(err)}\n{abridged(out)}", shown)
        if finished.stopped == "time":
            return Measured(finished.started, finished.seconds, None)
        if finished.fault:
            check_not_full(log.parent, err)
            raise RevisionFailed(f"the benchmark {finished.fault}", log)
        try:
            reading = self.benchmark.read(out, err, errand.workload)
            rates = {WALL: 1 / finished.seconds, **reading.rates}
            if missing := [metric for metric in errand.metrics if metric not in rates]:
                raise Unreadable(f"it has no rate for {missing[0]}")
        except Unreadable as cause:
            reason = redact(f"the benchmark's output cannot be read: {cause}", [shown], self.shell.env)
            raise UnreadableOutput(reason, log) from None
        return Measured(finished.started, finished.seconds, **vars(replace(reading, rates=rates)))

    def _launch(self, command: Command, build: Build, errand: Errand) -> tuple[Finished, str, str]:
        with tempfile.TemporaryDirectory() as scratch:
            out, err = Path(scratch, "out"), Path(scratch, "err")
            shell = replace(self.shell, log=out, watch=errand.watch)
            finished = shell.run(command, build.source, errand.timeout, errors=err)
            return finished, decode(finished.kept_of(out)), decode(finished.kept_of(err))
