"""What a worker does. Each function here is one task, and all that it needs comes with its arguments or was sent."""

import os
import time
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from typing import Any, TypeVar

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.builders import Archive
from perfbisect.lab.cluster.parcels import incoming, parcel
from perfbisect.lab.cluster.tasks import UNWANTED, watched
from perfbisect.lab.history import Repository, shipping
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.hosts.turns import turn
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import Choices, EndFailed, Errand, Measured, Ready, Subject
from perfbisect.lab.local import LocalLab
from perfbisect.lab.models import ModelFile
from perfbisect.lab.pruning import prune
from perfbisect.platforms import CONVENTIONS
from perfbisect.progress import Silent
from perfbisect.settings import Settings

_LOG_TAIL = 1 << 20  # characters of a failure's log that travel with it
_STILL_NEEDED = 86400  # seconds since its last use; another driver's job may come back to it
_MOST_TIMEOUTS = 2  # in a block; so many show a hang
_OPEN_LABS = 512  # a sweep has one for each cell

T = TypeVar("T")


@dataclass(frozen=True)
class Order:
    """Names one of the driver's labs, and holds all that a worker needs to make its own."""

    id: str
    depot: tuple[str, str] = field(compare=False)
    """The key and the object format of the repository."""
    ends: tuple[str, ...] = field(compare=False)
    settings: Settings = field(compare=False)
    files: dict[str, tuple[str, str]] = field(compare=False)
    """For each setting that names a file: the parcel that has it, and its path in there."""
    choices: Choices | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Fault:
    """A `RevisionFailed`, with the text of its log in place of the path."""

    kind: type[RevisionFailed]
    reason: str
    log: str | None
    end: str | None = None

    @classmethod
    def of(cls, failure: RevisionFailed, end: str | None = None) -> "Fault":
        log = failure.log.read_text(errors="replace")[-_LOG_TAIL:] if failure.log and failure.log.exists() else None
        plain = type(failure).__init__ is RevisionFailed.__init__
        return cls(type(failure) if plain else RevisionFailed, failure.reason, log, end)


def attempt(
    function: Callable[..., object], arguments: Sequence[object], is_wanted: Callable[[], bool]
) -> tuple[bool, object]:
    """Whether it succeeded, and its result or what to raise in the driver."""
    try:
        with watched(is_wanted):
            return True, function(*arguments)
    except EndFailed as failed:
        return False, Failed(Fault.of(failed.failure, failed.sha))
    except RevisionFailed as failure:
        return False, Failed(Fault.of(failure))
    except Cancelled:
        return False, Cancelled()
    except UserError as error:
        return False, UserError(f"On a worker: {error}")
    except OSError as error:
        return False, UserError(f"On a worker: {error}. Mend that, and the same command resumes.")
    except Exception:
        return False, RuntimeError(f"on a worker:\n{traceback.format_exc()}")


class Failed(Exception):
    """Its one argument is a `Fault`."""


def depot(order: Order) -> Repository:
    return shipping.depot(Home.locate().shelf("depots"), *order.depot)


@lru_cache(_OPEN_LABS)
def _lab(order: Order) -> LocalLab:
    _forget_dasks_variables()
    files: dict[str, Any] = {name: parcel(key) / path for name, (key, path) in order.files.items()}
    files |= {"model": str(files["model"])} if "model" in files else {}
    settings = order.settings.model_copy(update={**files, "cluster": None})
    kit = Kit.assemble(settings, Home.locate(), depot(order), order.ends, Silent())
    _tidy(kit.home, settings.cache_limit, date.today())
    return LocalLab(kit, order.ends, UNWANTED)


@lru_cache(1)
def _tidy(home: Home, limit: int, _day: date) -> None:
    """A worker is not told when a job ends, so it prunes before the first of each day."""
    with turn(UNWANTED):
        prune(home, limit, before=time.time() - _STILL_NEEDED)


def lab_for(order: Order) -> LocalLab:
    lab = _lab(order)
    if order.choices:
        lab.keep_to(order.choices)
    return lab


def in_lab(order: Order, function: Callable[..., T], *arguments: object) -> T:
    return function(lab_for(order), *arguments)


def _forget_dasks_variables() -> None:
    """Dask gives its workers OMP_NUM_THREADS=1 and the like, which every benchmark would inherit."""
    import dask.config

    for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
        if os.environ.get(name) == str(value):
            del os.environ[name]


def run_block(errands: Sequence[tuple[Order, Errand]]) -> list[Measured | Fault]:
    """It ends at the first failure, or once runs keep timing out."""
    outcomes: list[Measured] = []
    with turn(UNWANTED):
        for order, errand in errands:
            try:
                outcomes.append(lab_for(order).measure(errand))
            except RevisionFailed as failure:
                return [*outcomes, Fault.of(failure)]
            if sum(outcome.rates is None for outcome in outcomes) == _MOST_TIMEOUTS:
                break
    return [*outcomes]


def lacking_objects(order: Order, objects: Sequence[str]) -> list[str]:
    return shipping.lacking(depot(order), objects)


def receive_commit(order: Order, delivery: str, sha: str, tags: Sequence[str]) -> None:
    shipping.receive(depot(order), incoming(delivery).glob("*"), sha, tags)
    CONVENTIONS.remove_tree(incoming(delivery), ignore_errors=True)


def open_lab(lab: LocalLab) -> tuple[dict[str, str], Choices, Workload]:
    return lab.open(), lab.choices, lab.workload


def recipe(lab: LocalLab) -> str:
    return lab.builds.recipe


def has_build(lab: LocalLab, sha: str) -> bool:
    return lab.builds.kept(sha, lab.wanted) is not None


def has_model(lab: LocalLab, digest: str) -> bool:
    return lab.home.shelf("models").find(digest) is not None


def build_and_pack(lab: LocalLab, sha: str, same_paths: bool) -> Archive | None:
    lab.build(sha)
    with turn(lab.cancel):
        return lab.builds.pack(sha, lab.wanted, incoming(uuid.uuid4().hex), same_paths)


def unpack(lab: LocalLab, sha: str, archive: Archive) -> None:
    file = incoming(str(archive.file))
    with turn(lab.cancel):
        lab.builds.unpack(sha, lab.wanted, replace(archive, file=file))
    CONVENTIONS.remove_tree(file.parent)


def prepare(lab: LocalLab, subject: Subject, lent: tuple[str, str] | None) -> Ready:
    if lent:
        digest, name = lent
        folder = lab.home.shelf("models").root / digest if has_model(lab, digest) else parcel(digest)
        lab.lend(subject.model_of or subject.sha, ModelFile(folder / name, digest))
    return lab.ready(subject)
