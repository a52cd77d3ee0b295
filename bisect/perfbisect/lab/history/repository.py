"""A repository's commits, and the lines of history between them."""

import contextlib
import copy
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from perfbisect.errors import UserError
from perfbisect.lab.cache import Shelf, key_of
from perfbisect.lab.history.mirrors import mirror, name_of
from perfbisect.lab.history.running import GitFailed, as_text, borrow_objects, run_git

_URL = re.compile(r"\w+://|[\w.-]+@[\w.-]+:")
_GITLINK = "160000"
_EVERY_SUBMODULE = "--ignore-submodules=none"  # whatever .gitmodules says


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    date: str
    subject: str
    tags: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.sha[:9]} ({self.tags[0]})" if self.tags else self.sha[:9]

    @property
    def short_name(self) -> str:
        return self.tags[0] if self.tags else self.sha[:9]

    @property
    def lasting_name(self) -> str:
        """For a command that is run later or elsewhere. A tag such as `latest` moves; one with a number does not."""
        return next((tag for tag in self.tags if re.search(r"\d", tag)), self.sha[:12])


def _literal(paths: Iterable[str]) -> Iterator[str]:
    return (f":(literal){path}" for path in paths)


class Repository:
    def __init__(self, folder: Path, url: str | None = None, env: Mapping[str, str] = {}) -> None:
        """`url` is what it is a mirror of, credentials included: show `name` instead."""
        self._folder, self._env, self.url = folder, env, url
        self.git_dir = Path(self.git("rev-parse", "--absolute-git-dir"))
        self.common_dir = (folder / self.git("rev-parse", "--git-common-dir")).resolve()
        self.objects = self.common_dir / "objects"
        top = self.ask("rev-parse", "--show-toplevel")
        self.work_tree = Path(top) if top else None
        self._folder = self.work_tree or self.git_dir
        self.name = name_of(url) if url else str(self._folder)

    @classmethod
    def open(cls, location: str, mirrors: Shelf) -> Self:
        """A local path, or a URL, of which an up-to-date copy is kept in `mirrors`."""
        if _URL.match(location):
            return cls.mirror(location, mirrors)
        folder = Path(location).resolve()
        if not folder.is_dir():
            raise UserError(f"There is no folder {location}. Give --repo the path or the URL of a git repository.")
        try:
            return cls(folder)
        except GitFailed as failure:
            if "not a git repository" not in failure.errors:
                raise
            raise UserError(f"{folder} is not in a git repository. Change into one, or name it with --repo.") from None

    @classmethod
    def mirror(cls, url: str, mirrors: Shelf, commit: str | None = None) -> Self:
        return cls(mirror(url, mirrors, commit), url)

    def writable(self, shelf: Shelf) -> Self:
        """The same repository, in which new objects go to `shelf`."""

        def create(folder: Path) -> dict[str, str]:
            borrow_objects(folder / "objects", self.objects)
            return {}

        twin = copy.copy(self)
        twin.objects = shelf.obtain(key_of("objects", self.objects), create)[0] / "objects"
        twin._env = {"GIT_OBJECT_DIRECTORY": str(twin.objects)}
        return twin

    def git(self, *arguments: str | Path, feed: str = "", env: Mapping[str, str] = {}) -> str:
        return as_text(self._run(*arguments, feed=feed, env=env)).removesuffix("\n")

    def _run(self, *arguments: str | Path, feed: str = "", env: Mapping[str, str] = {}) -> bytes:
        return run_git(self._folder, *arguments, feed=feed, env={**self._env, **env})

    def ask(self, *arguments: str | Path) -> str | None:
        """Like `git`, for commands that answer no by failing."""
        try:
            return self.git(*arguments)
        except GitFailed:
            return None

    def config(self, *source: str) -> dict[str, str]:
        listing = self.ask("config", "--null", *source, "--list") or ""
        return dict(entry.partition("\n")[::2] for entry in listing.split("\0"))

    def find(self, name: str) -> str | None:
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        if name.startswith(":/"):  # it would take the suffix below for a part of the text to search for
            return self.ask(*verify, name)
        sha = self.ask(*verify, f"{name}^{{commit}}")
        return sha if sha and sha.isalnum() else None  # ^name also passes

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", older, newer) is not None

    @property
    def shallow_hint(self) -> str:
        shallow = (self.common_dir / "shallow").exists()
        return " This clone is shallow: `git fetch --unshallow --tags` brings the rest." if shallow else ""

    @property
    def web(self) -> str | None:
        """The page of the repository that this one was cloned from, if that is a URL."""
        url = self.name if self.url else self.ask("config", "remote.origin.url") or ""
        match = re.fullmatch(
            r"(?:(?:https?|ssh|git)://(?:[^/]*@)?|[\w.-]+@)([\w.-]+)(?::\d+)?[:/]([^?#]+?)(?:\.git)?/?(?:[?#].*)?", url
        )
        return f"https://{match[1]}/{match[2]}" if match else None

    def commit(self, sha: str) -> Commit:
        return self._log("-1", sha)[0]

    def line(self, good: str, bad: str) -> list[Commit]:
        """From `good` to its descendant `bad`, along first parents wherever these lead to `good`."""
        between = {commit.sha: commit for commit in self._log("--ancestry-path", f"{good}..{bad}")}
        between[good] = self.commit(good)
        line = [between[bad]]
        while line[-1].sha != good:
            line.append(next(between[parent] for parent in line[-1].parents if parent in between))
        return line[::-1]

    def first_parents(self, tip: str) -> list[str]:
        """`tip` and its first parents, newest first."""
        return self.git("rev-list", "--first-parent", tip, "--").split()

    def merged_lines(self, before: str, merge: Commit) -> Iterator[list[Commit]]:
        """Each branch that `merge` added to `before`, from the last commit that the two share to its tip."""
        for tip in merge.parents:
            if base := self.ask("merge-base", before, tip):
                yield self.line(base, tip)
            else:
                yield self._log("--first-parent", tip)[::-1]

    def cuts_off(self, before: str, merge: Commit) -> bool:
        """Whether a shallow clone lacks some of the history that `merged_lines` needs to be right."""
        if not self.shallow_hint:
            return False
        edge = set((self.common_dir / "shallow").read_text().split())
        return any(edge.intersection(self.git("rev-list", f"{before}...{tip}", "--").split()) for tip in merge.parents)

    def prefetch(self, shas: Iterable[str], paths: Collection[str] = ()) -> None:
        """In a partial clone, get these commits' trees and `paths` at once. Git would make a connection for each."""
        if not self._promisor:
            return
        feed = "".join(f"{sha}\n" for sha in shas)
        listing = ("rev-list", "--objects", "--missing=print", "--no-object-names", "--no-walk", "--sparse", "--stdin")
        fetch = ("fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--stdin")
        with contextlib.suppress(GitFailed):  # the command that needs them says so
            for limit in [("--filter=blob:none",), ("--", *_literal(paths))][: 1 + bool(paths)]:
                if missing := re.findall(r"\?(\w+\n?)", self.git(*listing, *limit, feed=feed)):
                    noop = ("-c", "fetch.negotiationAlgorithm=noop")
                    self.git(*noop, *fetch, "--filter=blob:none", self._promisor, feed="".join(missing))

    @cached_property
    def _promisor(self) -> str | None:
        """The remote that has what a partial clone lacks."""
        names = (
            re.fullmatch(r"remote\.(.*)\.promisor", key) for key, value in self.config().items() if value == "true"
        )
        return next((name[1] for name in names if name), None)

    def files(self, sha: str) -> dict[str, str]:
        """The object id of each file, by path."""
        return {path: blob for mode, blob, path in self._tree(sha) if mode != _GITLINK}

    def submodules(self, sha: str) -> dict[str, str]:
        """The commit of each submodule, by path."""
        return {path: commit for mode, commit, path in self._tree(sha) if mode == _GITLINK}

    def read(self, blob: str) -> bytes:
        return self._run("cat-file", "blob", blob)

    def changed_paths(self, line: Sequence[str]) -> dict[str, list[str]]:
        """The paths that each commit changed against the one before it in `line`."""
        self.prefetch(line)
        changed: dict[str, list[str]] = {sha: [] for sha in line[1:]}
        paths: list[str] = []
        for word in self._diff(pairwise(line), "-z", "--name-only").split("\0"):
            if word in changed:
                paths = changed[word]
            elif word:
                paths.append(word)
        return changed

    def patches(self, pairs: Sequence[tuple[str, str]], paths: Collection[str]) -> dict[str, str]:
        """The diff of `paths`, without context, for each (before, after) by its after."""
        self.prefetch({sha for pair in pairs for sha in pair}, paths)
        text = self._diff(pairs, "-p", "-U0", "--no-ext-diff", "--", *_literal(paths))
        parts = re.split(r"^([0-9a-f]{40,64})\n", text, flags=re.MULTILINE)
        return dict(zip(parts[1::2], parts[2::2], strict=True))

    def diff(self, before: str, after: str) -> str:
        """With context, and with moved files followed."""
        output = self._run("diff-tree", "-r", "-p", "--find-renames", "--no-ext-diff", _EVERY_SUBMODULE, before, after)
        return output.decode(errors="replace")

    def files_with_words(self, words: Iterable[str], shas: Iterable[str], paths: Iterable[str]) -> dict[str, set[str]]:
        """For each word that occurs in `paths` at any of `shas`, the files that hold it."""
        style = ("-z", "-o", "-I", "-w", "-F", "--no-line-number", "--no-column", "--no-color")
        found = self.ask("grep", *style, *(f"-e{word}" for word in words), *shas, "--", *_literal(paths)) or ""
        files: dict[str, set[str]] = {}
        for path, word in re.findall(r"[0-9a-f]+:([^\0]*)\0(.*)", found):
            files.setdefault(word, set()).add(path)
        return files

    def _diff(self, pairs: Iterable[tuple[str, str]], *options: str) -> str:
        feed = "".join(f"{after} {before}\n" for before, after in pairs)
        return self.git("diff-tree", "--stdin", "-r", "--no-renames", _EVERY_SUBMODULE, *options, feed=feed)

    def _tree(self, sha: str) -> Iterator[tuple[str, str, str]]:
        for entry in filter(None, self.git("ls-tree", "-r", "-z", "--full-tree", sha).split("\0")):
            about, _, path = entry.partition("\t")
            mode, _, object_id = about.split()
            yield mode, object_id, path

    def _log(self, *revisions: str) -> list[Commit]:
        style = ("-z", "--encoding=UTF-8", "--decorate=short", "--decorate-refs=refs/tags/")
        output = self._run("log", *style, "--format=%H%n%P%n%cs%n%D%n%s", *revisions, "--")
        commits = []
        for record in filter(None, output.decode(errors="replace").split("\0")):
            sha, parents, date, refs, subject = record.split("\n", 4)
            tags = tuple(ref.removeprefix("tag: ") for ref in refs.split(", ") if ref.startswith("tag: "))
            commits.append(Commit(sha, tuple(parents.split()), date, subject, tags))
        return commits
