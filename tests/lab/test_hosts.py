import os
import sys

import pytest

from histories import alive
from perfbisect.lab.hosts.process import Shell


def test_a_child_left_in_the_background_is_ended(tmp_path):
    assert not alive(int(Shell(tmp_path / "log").output("sleep 60 & echo $!", tmp_path).text))


def test_a_timeout_ends_children_that_left_the_process_group(tmp_path):
    code = "import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(60)"
    answer = Shell(tmp_path / "log").output(f"'{sys.executable}' -c '{code}'; true", tmp_path, timeout=2)
    assert not alive(int(answer.text))


def test_a_program_gets_no_input_and_the_c_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    assert Shell(tmp_path / "log").output("cat; echo $LC_ALL", tmp_path).text == "C\n"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system has no affinity")
def test_only_the_child_is_pinned(tmp_path):
    allowed = os.sched_getaffinity(0)
    command = [sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"]
    assert Shell(tmp_path / "log", cpus=[max(allowed)]).output(command, tmp_path).text == f"{max(allowed)}\n"
    assert os.sched_getaffinity(0) == allowed
