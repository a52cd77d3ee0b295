import sqlite3
from contextlib import closing
from pathlib import Path

from histories import run
from perfbisect.lab.home import Home
from perfbisect.store import Store


def test_a_store_of_format_1_opens_whole():
    file = Home.locate().store
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as database:
        database.executescript((Path(__file__).parents[1] / "fixtures/store-1.sql").read_text())
        inquiries = [name for (name,) in database.execute("SELECT DISTINCT inquiry FROM observations")]
    with closing(Store(file)) as store:
        assert sum(len(store.observations(1, name)) for name in inquiries) == 18
    assert "3 builds and 15 runs" in run("status").out
    shown = run("status", "1").out
    assert "mend it, slower" in shown
    assert "the benchmark exited with status 1" in shown
    assert "-50.0% slower" in shown
