import os
import signal

import pytest

from histories import Repo

# A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _private_surroundings(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFBISECT_HOME", str(tmp_path / "perfbisect home"))
    monkeypatch.setenv("PERFBISECT_LOCK", str(tmp_path / "turn"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "the user's répo")
