"""Files between the driver and a worker, in pieces, so that memory does not grow with a model.

The functions at the top run on the worker.
"""

import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from perfbisect.lab.cluster.tasks import UNWANTED
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.turns import turn
from perfbisect.platforms import CONVENTIONS

_PIECE = 32 << 20  # bytes

Call = Callable[..., Any]
"""Runs a function on one worker."""


def incoming(delivery: str) -> Path:
    return Home.locate().shelf("incoming").root / delivery


def parcel(key: str) -> Path:
    return Home.locate().shelf("parcels").root / key


def _write(delivery: str, name: str, offset: int, piece: bytes) -> None:
    file = incoming(delivery) / name
    file.parent.mkdir(parents=True, exist_ok=True)
    with turn(UNWANTED), file.open("r+b" if offset else "wb") as stream:
        stream.seek(offset)
        stream.write(piece)
        stream.flush()
        os.fsync(stream.fileno())  # now, and not during a benchmark


def _read(file: Path, offset: int) -> bytes:
    with turn(UNWANTED), file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(_PIECE)


def _has(key: str) -> bool:
    return Home.locate().shelf("parcels").find(key) is not None


def _keep(delivery: str, key: str) -> None:
    def move_in(folder: Path) -> dict[str, str]:
        for entry in incoming(delivery).iterdir():
            entry.rename(folder / entry.name)
        return {}

    Home.locate().shelf("parcels").obtain(key, move_in)
    CONVENTIONS.remove_tree(incoming(delivery))


def deliver(call: Call, files: Iterable[Path], folder: str = "") -> str:
    """Returns the name under which they are `incoming`."""
    delivery = uuid.uuid4().hex
    for file in files:
        with file.open("rb") as stream:
            for offset in range(0, max(file.stat().st_size, 1), _PIECE):
                call(_write, delivery, f"{folder}/{file.name}".lstrip("/"), offset, stream.read(_PIECE))
    return delivery


def send(call: Call, key: str, files: Iterable[Path], folder: str = "") -> None:
    """Make them the worker's `parcel(key)`, unless it has that already."""
    if not call(_has, key):
        call(_keep, deliver(call, files, folder), key)


def fetch(call: Call, remote: Path, local: Path) -> None:
    with local.open("wb") as stream:
        while stream.write(call(_read, remote, stream.tell())) == _PIECE:
            pass
