import os
import threading
import time
from pathlib import Path

import pytest

from perfbisect_engine import Engine, cpus
from perfbisect_engine.context import Context
from perfbisect_engine.model import Model
from perfbisect_engine.threads import Pool, plan

ALL = range(10)


def write(file: Path, text: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{text}\n")


@pytest.fixture
def system(tmp_path) -> Path:
    """Two nodes, each of two cores with two threads, and two efficiency cores on the second."""
    for cpu in ALL:
        siblings = f"{cpu - cpu % 2}-{cpu - cpu % 2 + 1}" if cpu < 8 else cpu
        write(tmp_path / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", siblings)
    write(tmp_path / "devices/cpu_atom/cpus", "8-9")
    for node, members in enumerate(["0-3", "4-9", ""]):
        write(tmp_path / f"devices/system/node/node{node}/cpulist", members)
    return tmp_path


def test_masks_and_lists():
    assert cpus.parse_cpus("0x1e") == cpus.parse_cpus("4, 1-3") == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="write a mask"):
        cpus.parse_cpus("1-")
    with pytest.raises(ValueError, match="lower end first"):
        cpus.parse_cpus("1-0")
    assert cpus.parse_cpus("3") == [3]


def test_default_threads_are_physical_performance_cores_within_the_quota(system):
    assert [cpus.default_threads(each, system) for each in (ALL, [0, 1, 8], [8, 9])] == [4, 1, 2]
    write(system / "fs/cgroup/cpu.max", "250000 100000")
    assert cpus.default_threads(ALL, system) == len(plan(8, ALL, system=system)) == 2


def test_arm_efficiency_cores_are_told_by_capacity(tmp_path):
    for cpu, capacity in enumerate([400, 400, 1024, 900]):
        write(tmp_path / f"devices/system/cpu/cpu{cpu}/cpu_capacity", capacity)
    assert cpus.fast_cores(range(4), tmp_path) == [2, 3]


def test_placement(system):
    first, second = set(range(4)), set(range(4, 10))
    assert plan(None, ALL, strict=True, system=system) == [{0}, {2}, {4}, {6}]
    assert plan(None, ALL, numa="distribute", system=system) == [first, first, second, second]
    assert plan(2, ALL, strict=True, numa="distribute", system=system) == [{0}, {4}]
    assert plan(None, ALL, numa="isolate", system=system) == [second, second]
    assert plan(64, [1, 2], numa="numactl", system=system) == [{1, 2}, {1, 2}]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_callers_affinity_is_restored(tiny):
    before = os.sched_getaffinity(0)
    Engine(tiny(), strict=True).logits([1, 2])
    assert os.sched_getaffinity(0) == before


def test_workers_wake_from_sleep_and_end_with_their_pool(tiny):
    others = set(threading.enumerate())
    pool = Pool([None] * 4)
    workers = set(threading.enumerate()) - others
    context = Context(Model(tiny(), pool), pool, 8)
    expected = context.evaluate([1, 2, 3]).copy()
    time.sleep(0.1)
    context.rewind(0)
    assert (context.evaluate([1, 2, 3]) == expected).all()
    del context, pool
    for worker in workers:
        worker.join(30)
    assert [worker.is_alive() for worker in workers] == [False] * 3
