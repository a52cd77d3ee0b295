"""Failures that have a message for the user instead of a traceback."""

from pathlib import Path

from perfbisect.redaction import redact


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class SettingsError(UserError):
    """A wrong option or setting."""


class RevisionFailed(Exception):
    """One revision did not build, convert or run. Mid-range it is skipped; at an end it stops the job."""

    def __init__(self, reason: str, log: Path | None = None, sha: str | None = None) -> None:
        self.reason = redact(reason)
        super().__init__(self.reason)
        self.log = log
        self.sha = sha
        """Set where the caller asked about several revisions at once."""
