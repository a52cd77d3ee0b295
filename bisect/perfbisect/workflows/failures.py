"""The messages with which a job stops before it can search."""

import re
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab.commands import command_words
from perfbisect.lab.history import Commit, Repository
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed, TooSlow, UnreadableOutput
from perfbisect.settings import Settings

_LINES_SHOWN, _LINE_WIDTH = 20, 300
_ERROR = re.compile(r"\berror\b[: ]|undefined reference", re.IGNORECASE)


def not_a_range(repository: Repository, settings: Settings, good: Commit, bad: Commit) -> str:
    if repository.is_ancestor(bad.sha, good.sha):
        return (
            f"The ends are swapped: --good {settings.good} is newer than --bad {settings.bad}. Exchange them,"
            " and add --find speedup if the newer one is the faster."
        )
    if base := repository.ask("merge-base", good.sha, bad.sha):
        return (
            f"--good {settings.good} is not an ancestor of --bad {settings.bad}: they lie on different branches."
            f" Try the commit where these part, --good {base[:12]}."
        )
    return f"--good {settings.good} and --bad {settings.bad} are unrelated: they share no history." + (
        repository.shallow_hint or " Give two revisions of one branch."
    )


def end_failed(failed: EndFailed, kit: Kit, end: str | None = None, label: str | None = None) -> UserError:
    """`end` is "good" or "bad", where the revision is one of those."""
    failure, repository, settings = failed.failure, kit.checkouts.repository, kit.settings
    name = label or repository.commit(failed.sha).name
    words = command_words(f"{settings.build or ''} {settings.bench or ''}")
    tracked = repository.files(failed.sha)
    mine = {file.name for file in repository.work_tree.glob("*.*")} if repository.work_tree else set()
    absent = [file for word in words if (file := word.removeprefix("./")) in mine and file not in tracked]
    lines = [f"{f'The {end} end, {name},' if end else name} cannot be measured: {failure.reason.rstrip('.')}."]
    if failure.log and failure.log.exists():
        lines += ["", *(f"    {line}" for line in _failing_lines(failure.log)), "", f"The whole log: {failure.log}"]
    if isinstance(failure, UnreadableOutput):
        lines.append("Give --pattern to read another format, or --metric wall to time the whole command.")
    elif isinstance(failure, TooSlow):
        lines.append("If it needs longer, raise --timeout.")
    elif absent:
        lines.append(f"That revision has no {absent[0]}. To use yours at every revision, give its absolute path.")
    else:
        other = f"--{end}" if end else "revision"
        means = ["--build" if settings.build else "--build-flags", "--patch", *["--model"] * bool(kit.models)]
        lines.append(f"Mend the cause ({', '.join(means)} and --bench can help), or choose another {other}.")
    return UserError("\n".join(lines))


def _failing_lines(log: Path) -> list[str]:
    """From just before the first error, since what follows it is mostly its echo; else the last lines."""
    lines = [line[:_LINE_WIDTH] for line in log.read_text(errors="replace").splitlines() if line.strip()]
    errors = (index for index, line in enumerate(lines) if _ERROR.search(line) and not line.startswith("$ "))
    start = min(next(errors, len(lines)) - 2, len(lines) - _LINES_SHOWN)
    return lines[max(start, 0) :][:_LINES_SHOWN]
