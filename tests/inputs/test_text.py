"""Paths and messages of any spelling work, and stay text in every output."""

import html
import os
import re
import sys
from pathlib import Path

import pytest

from histories import Repo, run
from perfbisect.errors import UserError
from perfbisect.lab.history import Amendments, Repository, hunks
from perfbisect.lab.history.patches import read_patch

pytestmark = pytest.mark.usefixtures("no_charts")
MARKUP = "[bold red]x[/] :smile: <img src=x> **b** =CMD() {{7*7}}"
NOISE = "\x1b[2J\x1b]0;title\x07\x08\x9b\u202e"
ODD = "a \"b\" 'c' $HOME `d` é&(e);#%"
INVALID = "\udcff" * (sys.platform == "linux")  # elsewhere a file's name must be Unicode


def commit_raw(repo, subject):
    """`git commit` would mend invalid UTF-8."""
    tree, parent = repo.git("rev-parse", "HEAD^{tree}", "HEAD~").split()
    who = b"[red]\xff\x1b[2J <a@b> 1700000000 +0000"
    Path("raw").write_bytes(
        f"tree {tree}\nparent {parent}\n".encode() + b"author %s\ncommitter %s\n\n%s\n" % (who, who, subject)
    )
    repo.git("reset", "--quiet", repo.git("hash-object", "-w", "-t", "commit", Path("raw").absolute()))
    return repo.git("rev-parse", "HEAD")


def test_odd_paths_and_messages_through_every_command(tmp_path, monkeypatch):
    (real := tmp_path / f"{ODD}{INVALID}x").mkdir()
    (top := tmp_path / ODD).symlink_to(real)
    monkeypatch.setenv("PERFBISECT_HOME", str(top / "home"))
    repo, file = Repo(top / "repo"), f"{ODD}{INVALID}{NOISE}<img src=x>[red]"
    repo.write(file, "1\n")
    repo.add_script(tag="v1")
    repo.commit(**{"bench.sh": f"echo '{MARKUP}{NOISE}'; exit 1"}, tag="broken")
    repo.add_script()
    repo.write(file, "2\n")
    repo.add_script(tg=25)
    culprit = commit_raw(repo, f"{MARKUP}{NOISE}".encode() + b"\xff")
    repo.git("tag", f"<b>&`x`|{INVALID}")
    repo.commit(**{file: "3\n"})
    monkeypatch.chdir(repo.path)
    Path("../settings.toml").write_text("bench = 'sh bench.sh'\n[nightly]\nyardstick = false")
    shared = "--config", "../settings.toml"
    repo.write(file, "4\n")
    ran = {
        "start": repo.start(*shared),
        "explain": repo.do("explain", culprit, *shared),
        "compare": repo.do("compare", "v1", ".", *shared),
        "nightly": repo.do("nightly", "--site", top / "site", "--baseline", "v1", *shared),
        "status": run("status"),
        "status 1": run("status", 1),
        "report": run("report", 1, "--export", top / "export.json"),
        "export": run("report", top / "export.json"),
    }
    assert {name: each.err for name, each in ran.items() if each.status} == {}
    assert ran["start"].culprits == [[culprit]]
    ran["failure"] = repo.start(*shared, good="broken")
    assert all(MARKUP in ran[name].out + ran[name].err for name in ("start", "explain", "status 1", "failure"))
    assert all(r"\<img src=x\> \*\*b\*\*" in ran[name].out for name in ("nightly", "report", "export"))
    pages = [page.read_text() for page in top.rglob("*.html")]
    assert sum(html.escape(MARKUP) in page for page in pages) >= 5
    assert not any("<img" in page or "<b>&" in page for page in pages)
    for text in (*pages, *(each.out + each.err for each in ran.values())):
        assert not re.search("[\x1b\x07\x08\x9b\u202e]", text)


def test_odd_paths_to_the_weights_and_the_cache_of_a_compiled_project(tmp_path, monkeypatch):
    (top := tmp_path / ODD).mkdir()
    monkeypatch.setenv("PERFBISECT_HOME", str(top / "home"))
    repo = Repo(top / "repo")
    repo.add_engine("make")
    culprit = repo.edit("engine.c", "#define PP 400.0", "#define PP 200.0")
    assert repo.start_engine().culprits == [[culprit]]


def test_a_home_that_cmake_would_cut_short_is_refused(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PERFBISECT_HOME", str(tmp_path / "a;b"))
    repo.add_engine()
    repo.commit()
    assert ("Set PERFBISECT_HOME" in repo.start_engine().err, (tmp_path / "a").exists()) == (True, False)


def test_a_hunk_knows_its_file_by_any_name(repo):
    names = ['a"b', "c d", "é\\", "e\tf"]
    shas = [repo.commit(**dict.fromkeys(names, text)) for text in "12"]
    assert {hunk.path for hunk in hunks(Repository(repo.path).diff(*shas))} == set(names)


def test_a_patch_keeps_the_bytes_of_its_lines(repo):
    base, text = repo.commit(**{"a.c": "x\n"}), b"caf\xe9 \x1b[31m\n"
    Path("fix.diff").write_bytes(b"--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-x\n+" + text)
    repository = Repository(repo.path)
    patched = Amendments(repository).patched(repository.commit(base), Path("fix.diff"))
    assert repository.read(repository.files(patched.sha)["a.c"]) == text


def test_a_file_past_its_limit_is_refused():
    Path("large").touch()
    os.truncate("large", 129 << 20)
    with pytest.raises(UserError, match="larger than 64 MB"):
        read_patch(Path("large"))
    assert "larger than 128 MB" in run("report", "large").err
