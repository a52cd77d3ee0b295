"""The bundled engine on a small fixed model: a program that no commit of the project can change."""

import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from perfbisect.lab.cache import key_of
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.local import LocalLab
from perfbisect.lab.models.shape import default_shape
from perfbisect.readers import Unreadable, read
from perfbisect_engine.weights.checkpoint import Checkpoint

_TEST = ("-p", "128", "-n", "64", "-r", "5", "-o", "json")
_TIMEOUT = 120  # seconds; it takes about one


def engine_rates(lab: LocalLab) -> dict[str, float]:
    """Empty where the engine cannot run."""
    with lab.turn():
        return _rates(lab.home, lab.kit.settings.cpus, lab.cancel)


def _rates(home: Home, cpus: Sequence[int] | None, cancel: threading.Event) -> dict[str, float]:
    shape = default_shape(cache_bytes=0)

    def make(folder: Path) -> dict[str, object]:
        from perfbisect_engine.weights.convert import Conversion
        from perfbisect_engine.weights.generate import generate

        with tempfile.TemporaryDirectory(dir=folder) as weights:
            generate(shape, Path(weights))
            Conversion(Checkpoint(Path(weights))).write(folder / "model.gguf", "Q4_0")
        return {}

    folder, _ = home.shelf("yardstick").obtain(key_of(shape.model_dump()), make)
    threads = str(machine.default_threads(cpus))
    command = [sys.executable, "-m", "perfbisect_engine", "bench", "-m", "model.gguf", "-t", threads, *_TEST]
    answer = Shell(folder / "log", cpus=cpus, cancel=cancel).output(command, folder, _TIMEOUT)
    try:
        return {each.metric: median(each.samples or [each.rate]) for each in read(answer.text)}
    except Unreadable:
        return {}
