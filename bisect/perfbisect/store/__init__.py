"""Every build, run and verdict, written to SQLite as it happens."""

from perfbisect.store.store import JobRow, Skip, Store, Totals

__all__ = ["JobRow", "Skip", "Store", "Totals"]
