"""Takes out of a result whatever names the user or the machine."""

import getpass
import os
import platform
import re
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from perfbisect.redaction import redact
from perfbisect.workflows.record import adapter

_PUBLIC_FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")
_ANY_HOME = re.compile(r"(?<![\w.])(?:/home/|/Users/|[A-Za-z]:\\Users\\)[^/\\\s'\":]+")
# The project's own text, and our own vocabulary. A user may well be called "root", and a function too.
_VERBATIM = {
    *("subject", "tags", "sha", "web", "good", "bad", "on", "against", "metric", "protocol", "builder", "converter"),
    *("command", "outcome", "verdict", "standings", "restored", "state", "topic", "cause", "find"),
}
_FUNCTIONS = {"name", "frames", "about"}  # a Python function comes with its file's path
# These run in a checkout, where a relative path would name that revision's file and not the user's.
_RUN_ELSEWHERE = {"arguments", "bench", "build", "bench_flags", "build_flags", "env", "start"}
_PROGRAMS = re.compile(r"llama[-.](bench|cli|quantize|cpp)|perfbisect-engine")

T = TypeVar("T")


def anonymous(value: T, repository: str) -> T:
    """Paths within `repository` become relative, those within a home start with ~, and other paths lose the names."""
    kind = adapter(type(value))
    return kind.validate_python(_Scrubber(repository).clean(kind.dump_python(value, mode="json")))


class _Scrubber:
    def __init__(self, repository: str) -> None:
        self._repository = repository
        names = {platform.node(): "HOST", platform.node().partition(".")[0]: "HOST", _user(): "USER"}
        self._names = {name: word for name, word in names.items() if name not in ("", "localhost")}
        choice = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._name = re.compile(rf"(?<![^\W_])({choice})(?![^\W_])")
        self._homes = [(_folder(str(home)), "~") for home in {Path.home(), Path.home().resolve()} if len(str(home)) > 2]
        self._inside = [(re.compile(re.escape(f"{repository}{os.sep}")), ""), (_folder(repository), ".")]

    def clean(self, item: Any, key: str = "") -> Any:
        """`item` is JSON, and lies under `key`. The keys of some maps are the user's: a metric may be called "log"."""
        if isinstance(item, list):
            return [self.clean(each, key) for each in item]
        if isinstance(item, str):
            return item if key in _VERBATIM else self._text(item, key)
        if not isinstance(item, dict) or key in ("standings", "restored"):
            return item
        if key == "excerpts":
            return item | {"about": self.clean(item["about"], "about")}
        if key == "commits":  # the rest of each is the project's own text
            return item | {"log": None, "reason": self.clean(item["reason"])}
        if isinstance(web := item.get("web"), str) and (not _is_public(web) or self._name.search(urlsplit(web).path)):
            item["web"] = None
        if key == "options" and not all(map(_is_public, item.get("repo", ()))):
            del item["repo"]
        return {name: self.clean(each, name) for name, each in item.items()}

    def _text(self, text: str, key: str) -> str:
        is_local = key not in _RUN_ELSEWHERE and key != "repo" and len(self._repository) > 2
        for place, replacement in (*self._inside * is_local, *self._homes, (_ANY_HOME, "~")):
            text = place.sub(replacement, text)
        if key in _FUNCTIONS:
            return text
        text = redact(text)
        return re.sub(r"[\w./~-]+", self._word, text) if self._name.search(text) else text

    def _word(self, match: re.Match[str]) -> str:
        """A machine called "llama" or "bench" has no claim on llama-bench, or on the project's bench.sh."""
        word = match[0]
        is_file = word[0] not in "/~" and ".." not in word and os.path.isfile(Path(self._repository, word))  # noqa: PTH113
        if (is_file and word not in self._names) or _PROGRAMS.fullmatch(word):
            return word
        return self._name.sub(lambda name: self._names[name[0]], word)


def _folder(path: str) -> re.Pattern[str]:
    return re.compile(re.escape(path) + r"(?![\w.-])")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return ""


def _is_public(url: str | None) -> bool:
    return urlsplit(url or "").hostname in _PUBLIC_FORGES
