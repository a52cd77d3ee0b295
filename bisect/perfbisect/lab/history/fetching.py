"""Following a branch that others push to, and now and then rewrite."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from perfbisect.errors import UserError
from perfbisect.lab.history.repository import Repository
from perfbisect.lab.history.running import GitFailed
from perfbisect.redaction import without_credentials

# With these, and with no destination in the refspec, a fetch adds objects and changes no ref.
_OBJECTS_ONLY = (
    *("--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--no-recurse-submodules", "--no-auto-gc"),
)


@dataclass(frozen=True)
class Head:
    sha: str
    source: str
    """Where it was found: "on origin"."""
    is_fetched: bool = False
    unpushed: int = 0
    """Commits of the clone's own branch that the remote lacks."""


def current_branch(repository: Repository) -> str:
    if branch := repository.ask("symbolic-ref", "--quiet", "--short", "HEAD"):
        return branch
    raise UserError(f"{repository.name} has no branch checked out. Name the one to watch with --branch.")


def newest(repository: Repository, branch: str, fetch: bool, known: Collection[str] = ()) -> Head:
    """The branch's head at its remote, or in the clone where the remote has no such branch.

    `known` are commits of earlier fetches. No ref points to them, so git would download them again.
    """
    remote, name = _upstream(repository, branch)
    if fetch and remote and (sha := _fetch(repository, remote, name, known)):
        unpushed = int(repository.ask("rev-list", "--count", f"{sha}..refs/heads/{branch}", "--not", "--remotes") or 0)
        return Head(sha, f"on {without_credentials(remote)}", True, unpushed)
    for ref in (f"refs/heads/{branch}", f"refs/remotes/{remote}/{name}"):
        if sha := repository.find(ref):
            return Head(sha, "in the repository")
    names = repository.git("for-each-ref", "--count=8", "--format=%(refname:short)", "refs/heads").split()
    hint = f" Its branches include {', '.join(names)}." if names else ""
    raise UserError(f"{repository.name} has no branch {branch!r}.{hint} Correct --branch.")


def _upstream(repository: Repository, branch: str) -> tuple[str | None, str]:
    remotes = repository.git("remote").split()
    first, _, rest = branch.partition("/")
    if first in remotes and rest and not repository.find(f"refs/heads/{branch}"):
        return first, rest
    # Only the remote is taken from what it tracks: a topic branch may track the one that it forked from.
    if (remote := repository.ask("config", f"branch.{branch}.remote")) not in (None, "."):
        return remote, branch
    return "origin" if "origin" in remotes else None, branch


def _fetch(repository: Repository, remote: str, name: str, known: Collection[str]) -> str | None:
    ref = f"refs/heads/{name}"
    try:
        listed = (line.split("\t") for line in repository.git("ls-remote", "--", remote, ref).splitlines())
        if not (sha := next((sha for sha, found in listed if found == ref), None)):
            return None
        tips = [*filter(repository.find, known)]
        offered = [f"--negotiation-tip={tip}" for tip in (*tips, "refs/*")] if tips else []
        repository.git("fetch", *_OBJECTS_ONLY, *offered, "--", remote, ref)
        for lost in (old for old in known if not repository.find(old)):  # a forge keeps what a force-push dropped
            with contextlib.suppress(GitFailed):
                if not repository.shallow_hint:
                    repository.git("fetch", *_OBJECTS_ONLY, "--", remote, lost)
    except GitFailed as failure:
        raise UserError(
            f"Cannot fetch {name} from {without_credentials(remote)}. Check your access to it, or give --no-fetch to"
            f" measure the clone's own branch.\n{failure.errors}"
        ) from None
    if not repository.find(sha):
        raise UserError(f"{name} was rewritten while it was being fetched. Run the same command again.")
    return sha


def common_ancestor(repository: Repository, *shas: str) -> str | None:
    """None also where one of them is no longer in the repository."""
    return repository.ask("merge-base", "--octopus", *shas)


def patch_ids(repository: Repository, *revisions: str) -> dict[str, str]:
    """The commits that `git log` lists, by a digest of their diff that a rebase leaves as it is."""
    style = ("--no-merges", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--format=commit %H")
    diffs = repository.git("log", "-p", "-U0", *style, *revisions, "--").encode(errors="replace").decode()
    return dict(line.split() for line in repository.git("patch-id", "--stable", feed=diffs + "\n").splitlines())


def commit_time(repository: Repository, sha: str) -> int:
    return int(repository.git("log", "-1", "--format=%ct", sha, "--"))
