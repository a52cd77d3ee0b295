"""What must hold on every system, tried on the one that runs the tests. Nothing here needs git or a compiler."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from histories import alive, run
from perfbisect.lab.cache import Shelf
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.process import Cancelled, Shell
from perfbisect.platforms import CONVENTIONS, HARDWARE, SHELL

SLEEPER = (
    "import subprocess, sys, time; print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)']).pid)"
)


def python(code):
    return [sys.executable, "-u", "-c", code]


def test_an_answer_has_the_same_line_ends_everywhere(tmp_path):
    assert Shell(tmp_path / "log").output(python(r"import os; os.write(1, b'a\r\nb\n')"), tmp_path).text == "a\nb\n"


def test_a_child_whose_parent_has_gone_is_ended(tmp_path):
    assert not alive(int(Shell(tmp_path / "log").output(SHELL.join(python(SLEEPER)), tmp_path).text))


def test_a_timeout_ends_the_whole_tree(tmp_path):
    assert Shell(tmp_path / "log").run(python(f"{SLEEPER}; time.sleep(99)"), tmp_path, 3).stopped == "time"
    assert not alive(int((tmp_path / "log").read_text()))


def test_a_run_can_be_cancelled(tmp_path):
    (cancel := threading.Event()).set()
    with pytest.raises(Cancelled):
        Shell(tmp_path / "log", cancel=cancel).run(python("import time; time.sleep(99)"), tmp_path, 99)


def test_output_and_errors_share_a_log(tmp_path):
    code = "import sys; print('out'); print('err', file=sys.stderr); print('end'); sys.exit(-1)"
    assert Shell(tmp_path / "log").run(python(code), tmp_path, 99).fault.startswith("exited with status")
    assert (tmp_path / "log").read_text().split() == ["out", "err", "end"]


def test_a_crash_and_a_missing_program_are_named(tmp_path):
    shell = Shell(tmp_path / "log")
    crash = "import faulthandler; faulthandler._read_null()"
    assert shell.run(python(crash), tmp_path, 99).fault.startswith("crashed (")
    assert shell.run(["no-such-program"], tmp_path, 99).code == 127


def test_a_program_is_found_on_the_childs_path(tmp_path):
    program = Path(sys.executable)
    shell = Shell(tmp_path / "log", env={"PATH": str(program.parent)})
    assert CONVENTIONS.is_program(program)
    assert not CONVENTIONS.is_program(Path(os.__file__))
    assert shell.output([CONVENTIONS.program_name(program), "-c", "print('é')"], tmp_path).text == "é\n"


@pytest.mark.skipif(not HARDWARE.pins, reason="this system has no affinity")
def test_only_the_child_is_pinned(tmp_path):
    allowed = machine.allowed_cpus()
    command = python("import psutil; print(*psutil.Process().cpu_affinity())")
    assert Shell(tmp_path / "log", cpus=[max(allowed)]).output(command, tmp_path).text == f"{max(allowed)}\n"
    assert machine.allowed_cpus() == allowed


def test_the_cores_add_up():
    assert {cpu for core in HARDWARE.cores() for cpu in core.cpus} == machine.allowed_cpus()
    assert 1 <= machine.default_threads() <= machine.most_threads() <= psutil.cpu_count()
    assert machine.describe().cpu


def test_clean_removes_read_only_files_and_spares_what_is_linked(tmp_path):
    (original := tmp_path / "weights").mkdir()
    (original / "shard").write_text("kept")

    def make(folder):
        (folder / "object").write_text("as git leaves it")
        CONVENTIONS.flush(folder / "object")
        (folder / "object").chmod(0o444)
        CONVENTIONS.link(folder / "linked", original)
        return {}

    folder, _ = Shelf(Path(os.environ["PERFBISECT_HOME"], "perfbisect-cache/builds")).obtain("0" * 20, make)
    assert (folder / "linked/shard").read_text() == "kept"
    assert run("clean").status == 0
    assert not folder.exists()
    assert (original / "shard").exists()


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "café-?-±"), ("ascii", "cafe-?-+-")])
def test_a_console_that_lacks_a_character_gets_the_nearest(tmp_path, encoding, shown):
    env = os.environ | {"PYTHONIOENCODING": encoding, "PERFBISECT_HOME": str(tmp_path / "café-模-±")}
    ran = subprocess.run([sys.executable, "-m", "perfbisect", "doctor"], env=env, capture_output=True, check=False)
    assert b"Traceback" not in ran.stderr
    assert shown in ran.stdout.decode(encoding)
