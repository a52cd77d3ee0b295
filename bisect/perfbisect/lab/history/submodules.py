"""Which submodules a revision is built with, and where their commits are.

A build may well succeed without one, and then differ in speed. So a submodule that any revision gets, every revision
gets at its own commit, or that revision fails.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.cache import Shelf
from perfbisect.lab.history.repository import Repository
from perfbisect.lab.history.running import GitFailed


class Part(NamedTuple):
    path: str
    """From the top."""
    repository: Repository
    commit: str


@dataclass(frozen=True)
class _Link:
    parent: Repository
    name: str
    path: str
    commit: str
    urls: list[str]


class Submodules:
    """A revision gets those that the user has, and those that change between the `ends`. Others only on request."""

    def __init__(self, repository: Repository, mirrors: Shelf, ends: Collection[str], everything: bool) -> None:
        self._repository, self._mirrors = repository, mirrors
        self._urls: dict[str, list[str]] = defaultdict(list)
        self._unreachable: set[str] = set()
        links = [{link.path: link for link in _links(repository, end)} for end in ends]
        for link in (link for each in links for link in each.values()):
            self._urls[link.path] += link.urls  # an old revision's own URL is often dead
        pointers = [{(path, link.commit) for path, link in each.items()} for each in links]
        self._steady = {path for each in pointers for path, _ in each.intersection(*pointers)}
        self.included: set[str] = set()
        for end in ends:
            with contextlib.suppress(RevisionFailed):  # its build says so
                self.included.update(part.path for part in self.of(end, everything))
        self.missed = sorted(path for path in self._urls.keys() - self._steady - self.included if self._urls[path])
        """They change between the ends, and cannot be had."""

    def of(self, sha: str, everything: bool = False) -> Iterator[Part]:
        """Each comes before those within it. Raises `RevisionFailed`."""
        return self._within(Part("", self._repository, sha), everything)

    def _within(self, outer: Part, everything: bool) -> Iterator[Part]:
        for link in _links(outer.repository, outer.commit):
            path = f"{outer.path}/{link.path}".lstrip("/")
            local = list(_local_copies(link))
            is_needed = bool(local) or path in self.included
            # A worker's repository holds them all.
            at_hand = local if link.parent.work_tree else [*local, link.parent]
            source = next((each for each in at_hand if each.find(link.commit)), None)
            may_change = path not in self._steady and (not outer.path or bool(outer.repository.url))
            if not source and (is_needed or everything or may_change):
                source = self._fetch([*link.urls, *self._urls.get(path, ())], link.commit)
            if source:
                yield (part := Part(path, source, link.commit))
                yield from self._within(part, everything)
            elif is_needed:
                raise RevisionFailed(
                    f"its submodule {path} is at {link.commit[:9]}, which is not here and cannot be fetched; fetch it,"
                    f" or leave the submodule out with `git config submodule.{link.name}.update none`"
                )

    def _fetch(self, urls: list[str], commit: str) -> Repository | None:
        for url in dict.fromkeys(urls):
            if url not in self._unreachable:
                try:
                    if (mirror := Repository.mirror(url, self._mirrors, commit)).find(commit):
                        return mirror
                except UserError:
                    self._unreachable.add(url)
        return None


def _links(parent: Repository, sha: str) -> Iterator[_Link]:
    if not (commits := parent.submodules(sha)):
        return
    declared, own = parent.config("--blob", f"{sha}:.gitmodules"), parent.config()
    sections = {value: key.removesuffix(".path") for key, value in declared.items() if key.endswith(".path")}
    for path, commit in commits.items():
        section = sections.get(path, f"submodule.{path}")
        if (declared | own).get(f"{section}.update") != "none":
            base = parent.url or own.get("remote.origin.url") or parent.name
            urls = [_absolute(each[f"{section}.url"], base) for each in (own, declared) if each.get(f"{section}.url")]
            yield _Link(parent, section.removeprefix("submodule."), path, commit, urls)


def _absolute(url: str, base: str) -> str:
    """As git reads ../name, also against user@host:path, which is no URL to urllib."""
    base, separator = base.rstrip("/"), "/"
    if not url.startswith(("./", "../")):
        return url
    while step := re.match(r"\.\.?/", url):
        url = url[step.end() :]
        if step[0] == "../" and (last := re.search(r"[/\\:][^/\\:]*$", base)):
            base, separator = base[: last.start()], last[0][0]
    return base + separator + url


def _local_copies(link: _Link) -> Iterator[Repository]:
    parent = link.parent
    if parent.work_tree and (parent.work_tree / link.path / ".git").exists():
        with contextlib.suppress(GitFailed):
            yield Repository(parent.work_tree / link.path)
    for place in {parent.git_dir / "modules" / link.name, parent.common_dir / "modules" / link.name}:
        if (place / "HEAD").is_file():
            # Its own working tree may be gone, which git would refuse.
            yield Repository(place, env={"GIT_DIR": str(place), "GIT_WORK_TREE": str(place)})
