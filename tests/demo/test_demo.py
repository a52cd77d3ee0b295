"""The demo's history, built for real. tests/benchmarks/demo.py times the whole bisection."""

import shlex
import threading

import pytest

from histories import run
from perfbisect import settings
from perfbisect.demo import demo_project
from perfbisect.errors import RevisionFailed
from perfbisect.lab.history import Repository, resolve
from perfbisect.lab.home import Home
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import Errand, Subject
from perfbisect.lab.local import LocalLab
from perfbisect.progress import Silent


def test_the_history_is_mostly_documents():
    repository = Repository(demo_project(Home.locate()))
    line = repository.line(*(resolve(repository, tag).sha for tag in ("b1920", "b1979")))
    changed = repository.changed_paths([commit.sha for commit in line])
    by_tag = {commit.tags[0]: changed[commit.sha] for commit in line[1:]}
    assert len(line) == 60
    assert by_tag["b1952"] == ["demo_engine/kernels/_team.pyx"]
    assert sum(paths[0].startswith("docs/") for paths in by_tag.values()) > 40


def test_each_side_of_the_format_change_needs_its_own_converter_and_no_network(monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    home = Home.locate()
    repository = Repository(demo_project(home))
    chosen = settings.load({"n_prompt": 16, "n_gen": 2}, repository.work_tree / settings.FILE_NAME)
    old, broken, new = (resolve(repository, tag).sha for tag in ("b1920", "b1947", "b1979"))
    lab = LocalLab(Kit.assemble(chosen, home, repository, [old, new], Silent()), [old, new], threading.Event())
    assert "own converter" in lab.open()["conversion"]
    for sha in (old, new):
        assert lab.measure(Errand(Subject(sha), lab.workload, 60, ("pp", "tg"))).rates["tg"] > 0
    with pytest.raises(RevisionFailed, match="exited with status 1"):
        lab.measure(Errand(Subject(new, model_of=old), lab.workload, 60))
    with pytest.raises(RevisionFailed, match="the build exited") as failure:
        lab.ready(Subject(broken))
    assert "'Member' is not a type" in failure.value.log.read_text()


def test_the_printed_command_repeats_the_demo():
    ran = run("demo", "--budget", "0.2s", "--env", "A=b c")
    program, *arguments = shlex.split(ran.out.splitlines()[-1])
    assert (ran.status, program, arguments[0]) == (3, "perfbisect", "start")
    assert "A=b c" in arguments
    assert "--good b1920 is" in run(*arguments).err
