import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from histories import run
from perfbisect.errors import UserError
from perfbisect.lab.home import Home
from perfbisect.store import Store


def load_sample(version):
    file = Home.locate().store
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as database:
        database.executescript((Path(__file__).parents[1] / f"fixtures/store-{version}.sql").read_text())
    return file


def ask(file, *queries):
    with closing(sqlite3.connect(file)) as database:
        return [database.execute(query).fetchall() for query in queries]


def test_a_store_of_format_1_opens_whole():
    file = load_sample(1)
    [inquiries] = ask(file, "SELECT DISTINCT inquiry FROM observations")
    with Store(file) as store:
        assert sum(len(store.observations(1, name)) for (name,) in inquiries) == 18
    assert "3 builds and 15 runs" in run("status").out
    shown = run("status", "1").out
    assert "mend it, slower" in shown
    assert "the benchmark exited with status 1" in shown
    assert "-50.0% slower" in shown


def test_format_1_is_migrated_with_every_row_as_it_was(tmp_path):
    old, new = load_sample(1), tmp_path / "new.sqlite"
    rows = "SELECT * FROM jobs", "SELECT * FROM observations"
    layout = "PRAGMA user_version", "SELECT name, sql FROM sqlite_master ORDER BY name"
    before = ask(old, *rows)
    for file in (old, new):
        with Store(file):
            pass
    assert ask(old, *rows) == before
    assert ask(old, *layout) == ask(new, *layout)


def test_a_store_of_format_2_opens_whole(repo, tmp_path):
    load_sample(2)
    repo.git("remote", "add", "origin", "https://example.org/project")
    assert run("nightly", "--repo", repo.path, "--site", "site", "--site-only").status == 0
    index = (tmp_path / "site/index.html").read_text()
    for words in ("0 accepted, 1 fixed", "slow it", "mend it", "-50.0%", "2 imported results"):
        assert words in index


def test_a_store_of_a_later_format_is_refused():
    file = load_sample(2)
    ask(file, "PRAGMA user_version = 3")
    with pytest.raises(UserError, match="A newer perfbisect"):
        Store(file)


def test_many_can_open_a_new_store_at_once(tmp_path):
    def open_and_add(file):
        together.wait()
        with Store(file) as store:
            return store.new_job("key", "repository", "a", "b").id

    together = threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        for attempt in range(15):
            assert sorted(pool.map(open_and_add, [tmp_path / f"{attempt}.sqlite"] * 6)) == [1, 2, 3, 4, 5, 6]
