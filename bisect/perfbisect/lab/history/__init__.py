"""Git. It reads the user's repository and never writes to its working tree, index or refs."""

from perfbisect.lab.history.amendments import Amendments, Conflict
from perfbisect.lab.history.checkout import Checkouts
from perfbisect.lab.history.diffs import Hunk, hunks
from perfbisect.lab.history.names import Resolved, resolve
from perfbisect.lab.history.repository import Commit, Repository
from perfbisect.lab.history.writing import Draft, write_history

__all__ = [
    "Amendments",
    "Checkouts",
    "Commit",
    "Conflict",
    "Draft",
    "Hunk",
    "Repository",
    "Resolved",
    "hunks",
    "resolve",
    "write_history",
]
