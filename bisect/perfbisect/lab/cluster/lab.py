"""The lab of a group of workers. What one has built or converted reaches the others through the driver."""

import contextlib
import tempfile
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar, cast

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.builders import Archive
from perfbisect.lab.cache import digest_of, key_of
from perfbisect.lab.cluster import parcels, station
from perfbisect.lab.cluster.groups import Group, Setback, Worker
from perfbisect.lab.cluster.station import Failed, Fault, Order
from perfbisect.lab.history import shipping
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed, Errand, Lab, Measured, Ready, Subject, TooSlow
from perfbisect.lab.local import LocalLab
from perfbisect.lab.models import ModelFile

T = TypeVar("T")
P = ParamSpec("P")


class ClusterLab(Lab):
    """The methods that take a `worker` run in a thread of that worker's, and may raise `WorkerLost`."""

    def __init__(self, kit: Kit, group: Group, ends: Sequence[str], cancel: threading.Event) -> None:
        super().__init__(kit, ends, cancel)
        self.group, self._checkouts, self._originals = group, kit.checkouts, _originals(kit)
        repository = kit.checkouts.repository
        depot = key_of(repository.name), repository.git("rev-parse", "--show-object-format")
        files = {name: (key, path) for name, (key, path, _) in self._originals.items()}
        self.order = Order(uuid.uuid4().hex, depot, tuple(ends), kit.settings, files)
        self._builds: dict[tuple[str, object, str], Archive | None] = {}
        """By commit, role and recipe. None for a build that cannot be shared."""
        self._recipes: dict[Worker, str] = {}
        self._building: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def open(self, spare: Sequence[str] = ()) -> dict[str, str]:
        """Each end is built on a worker of its own, and further workers start on `spare`."""

        ahead = [self.group.offer(partial(self._build_ahead, sha)) for sha in (*self._ends, *spare)]
        wait(list(filter(None, ahead[: len(self._ends)])))
        setup, choices, self._workload = self._on_any(lambda worker: self._with_ends(worker, station.open_lab))
        self.order = replace(self.order, choices=choices)
        self.keep_to(choices)
        return setup

    @property
    def workload(self) -> Workload:
        return self._workload

    def prepare(self, subjects: Sequence[Subject], spare: Sequence[str] = ()) -> dict[Subject, Ready | RevisionFailed]:
        outcomes: dict[Subject, Ready | RevisionFailed] = {}
        for subject in subjects:
            try:
                outcomes[subject] = self._ready.get(subject) or self._on_any(partial(self.bring, subject=subject))
            except RevisionFailed as failure:
                outcomes[subject] = failure
        return outcomes

    def kept(self, shas: Collection[str]) -> dict[str, str]:
        built = {sha for (sha, role, _), build in list(self._builds.items()) if build and role == self.benchmark.role}
        return {
            sha: ready.identity if (ready := self._ready.get(Subject(sha))) else sha for sha in built.intersection(shas)
        }

    def measure(self, errand: Errand) -> Measured:
        def measure(worker: Worker) -> Measured:
            measured = self._with_ends(worker, LocalLab.measure, errand)
            if measured.rates is None:
                raise Setback(TooSlow("the benchmark timed out"), measured)
            worker.merits.add("timing")
            return measured

        return self._on_any(measure)

    def on_host(self, function: Callable[Concatenate[LocalLab, P], T], *arguments: P.args, **named: P.kwargs) -> T:
        return self._on_any(lambda worker: self._with_ends(worker, partial(function, **named), *arguments))

    def bring(self, worker: Worker, subject: Subject) -> Ready:
        """Get the subject ready there, from what other workers have made if possible."""
        if (self.order.id, subject) not in worker.has:
            self._bring(worker, subject)
            worker.has.add((self.order.id, subject))
        return self._ready[subject]

    def run_block(self, worker: Worker, errands: Sequence[tuple[Order, Errand]]) -> list[Measured | RevisionFailed]:
        """The errands' subjects have been brought, each by its own lab."""
        outcomes = self._call(worker, station.run_block, errands)
        return [self._failure(each) if isinstance(each, Fault) else each for each in outcomes]

    def _bring(self, worker: Worker, subject: Subject) -> None:
        owner = subject.model_of or subject.sha
        for sha in {subject.sha, owner}:
            self._build(worker, sha)
        fixed = self._models.fixed_file if self._models else None
        known = self._ready.get(Subject(owner))
        lent = None
        if known and known.model and not fixed:
            lent = known.model.digest, known.model.path.name
            if not self._in_lab(worker, station.has_model, known.model.digest):
                parcels.send(partial(self._call, worker), known.model.digest, [known.model.path])
        ready: Ready = self._in_lab(worker, station.prepare, subject, lent)
        if subject not in self._ready:
            model = fixed or (ready.model and self._fetch_model(worker, ready.model))
            self._ready.setdefault(
                subject, replace(ready, model=model, seconds=max(ready.seconds, ready.build.seconds))
            )

    def _fetch_model(self, worker: Worker, model: ModelFile) -> ModelFile:
        return ModelFile(self._fetch(worker, model.digest, model.path, model.path.name), model.digest)

    def _fetch(self, worker: Worker, key: str, remote: Path, name: str) -> Path:
        def download(folder: Path) -> dict[str, str]:
            parcels.fetch(partial(self._call, worker), remote, folder / name)
            return {}

        return self.home.shelf("relayed").obtain(key, download)[0] / name

    def _build_ahead(self, sha: str, worker: Worker) -> None:
        """Whatever goes wrong shows again when the build is asked for."""
        with contextlib.suppress(RevisionFailed):
            self._build(worker, sha)

    def _build_key(self, worker: Worker, sha: str) -> tuple[str, object, str]:
        """A worker whose environment gives other builds takes none, or one block would compare the two kinds."""
        if worker not in self._recipes:
            self._equip(worker)
            self._recipes[worker] = self._in_lab(worker, station.recipe)
        return sha, self.benchmark.role, self._recipes[worker]

    def _build(self, worker: Worker, sha: str) -> None:
        key = self._build_key(worker, sha)
        self._send_commit(worker, sha)
        with self._building[key]:
            if key not in self._builds:
                alike = len({each.profile.cache for each in self.group.workers()}) == 1
                if archive := self._in_lab(worker, station.build_and_pack, sha, alike):
                    # The facts tell a build from an earlier one in the same folder.
                    local = self._fetch(worker, key_of(archive.origin, archive.facts), archive.file, "build.tgz")
                    self._call(worker, Path.unlink, archive.file)
                    archive = replace(archive, file=local)
                self._builds[key] = archive
                worker.merits.add("building")
                return
        if (shared := self._builds[key]) and not self._in_lab(worker, station.has_build, sha):
            delivery = parcels.deliver(partial(self._call, worker), [shared.file])
            self._in_lab(worker, station.unpack, sha, replace(shared, file=Path(delivery, shared.file.name)))

    def _equip(self, worker: Worker) -> None:
        """With what it takes to make a lab there."""
        if self.order.id not in worker.has:
            for sha in self._ends:
                self._send_commit(worker, sha)
            for key, path, files in self._originals.values():
                parcels.send(partial(self._call, worker), key, files, folder=path * (path != files[0].name))
            worker.has.add(self.order.id)

    def _send_commit(self, worker: Worker, sha: str) -> None:
        if (self.order.depot, sha) in worker.has:
            return
        for repository, commit in self._checkouts.parts(sha):
            objects = self._call(worker, station.lacking_objects, self.order, shipping.objects_of(repository, commit))
            with tempfile.TemporaryDirectory() as scratch:
                delivery = parcels.deliver(
                    partial(self._call, worker), shipping.pack(repository, objects, Path(scratch))
                )
            tags = repository.commit(commit).tags * (commit == sha)
            self._call(worker, station.receive_commit, self.order, delivery, commit, tags)
        worker.has.add((self.order.depot, sha))

    def _with_ends(self, worker: Worker, function: Callable[..., T], *arguments: object) -> T:
        self._equip(worker)
        for sha in self._ends:
            with contextlib.suppress(RevisionFailed):  # it shows again if the function needs that end
                if self.order.choices:
                    self.bring(worker, Subject(sha))
                elif self._build_key(worker, sha) in self._builds:
                    self._build(worker, sha)
        return self._in_lab(worker, function, *arguments)

    def _on_any(self, work: Callable[[Worker], T]) -> T:
        return self.group.run(work, self.cancel)

    def _in_lab(self, worker: Worker, function: Callable[..., T], *arguments: object) -> T:
        return cast(T, self._call(worker, station.in_lab, self.order, function, *arguments))

    def _call(self, worker: Worker, function: Callable[..., T], *arguments: object) -> T:
        try:
            return self.group.cluster.connection.call(worker.address, self.cancel, function, *arguments)
        except Failed as failed:
            fault: Fault = failed.args[0]
            raise EndFailed(fault.end, self._failure(fault)) if fault.end else self._failure(fault) from None

    def _failure(self, fault: Fault) -> RevisionFailed:
        if fault.log is None:
            return fault.kind(fault.reason)
        log = self.home.logs / f"worker-{key_of(fault.log)[:12]}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(fault.log, encoding="utf-8")
        return fault.kind(fault.reason, log)


def _originals(kit: Kit) -> dict[str, tuple[str, str, Sequence[Path]]]:
    """For each setting that names files: a key for them, the path that the setting then has, and the files."""
    settings, found = kit.settings, dict[str, tuple[str, str, Sequence[Path]]]()
    for name, file in (("patch", settings.patch), ("shape", settings.shape)):
        if file:
            file = file / "config.json" if file.is_dir() else file  # noqa: PLW2901
            found[name] = key_of(file.name, digest_of([file])), file.name, [file]
    if kit.models and (originals := kit.models.originals):
        found["model"] = originals
    return found
