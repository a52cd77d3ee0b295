import pytest


@pytest.fixture(autouse=True)
def _plain_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in (("COUNT", "1"), ("KEY_0", "protocol.file.allow"), ("VALUE_0", "always")):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


@pytest.fixture
def no_charts(monkeypatch):
    """They take most of the time of a short job."""
    for module in ("charts", "nightly_charts"):
        monkeypatch.setattr(f"perfbisect.report.{module}.chart", lambda *_: "")
