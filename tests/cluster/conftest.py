"""Real scheduler and worker processes, on loopback. Each worker has folders of its own."""

import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self.address, self.workers = folder, {}, None, 0
        folder.mkdir()

    def start_scheduler(self, *arguments, **variables):
        file = self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        self._start("scheduler", ["scheduler", "--port", "0", "--scheduler-file", file, *arguments], variables)
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert self.processes["scheduler"].poll() is None, (self.folder / "scheduler/log").read_text()
            time.sleep(0.05)
        self.address, self.workers = json.loads(file.read_text())["address"], 0
        return self

    def add(self, *names, nanny=False, **variables):
        for name in names:
            options = ["--name", name, "--nthreads", "2", "--nanny" if nanny else "--no-nanny"]
            self._start(name, ["worker", self.address, *options], {"WORKER": name, **variables})
        self.workers += len(names)
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(self.workers, timeout=120)
        return self

    def kill(self, name):
        process = psutil.Process(self.processes.pop(name).pid)
        for each in (*process.children(recursive=True), process):
            each.kill()
        process.wait()
        self.workers -= 1

    def home(self, name):
        return self.folder / name / "home"

    def _start(self, name, arguments, variables):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        own = {"PERFBISECT_HOME": str(self.home(name)), "PERFBISECT_LOCK": str(folder / "turn"), "TMPDIR": str(folder)}
        with (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            self.processes[name] = subprocess.Popen(
                command, env=os.environ | own | variables, cwd=folder, stdout=log, stderr=log
            )


@pytest.fixture
def cluster(tmp_path):
    made = Cluster(tmp_path / "cluster")
    yield made
    for name in list(made.processes):
        made.kill(name)
