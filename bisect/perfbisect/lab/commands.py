"""The user's own shell commands."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from perfbisect.lab.cache import digest_of, key_of

_LARGEST_SCRIPT = 1 << 20  # bytes; anything larger is a tool such as the interpreter


def command_words(command: str) -> list[str]:
    return [
        next(filter(None, parts), "") for parts in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s'";&|()<>=]+)""", command)
    ]


def command_key(command: str) -> str:
    """Changes with the command, and with the scripts outside the repository that it runs."""
    scripts = []
    for word in command_words(command):
        file = Path(word)
        try:
            is_script = file.suffix in (".sh", ".py") or file.stat().st_mode & 0o111
            if file.is_absolute() and file.is_file() and is_script and file.stat().st_size < _LARGEST_SCRIPT:
                scripts.append(digest_of([file]))
        except OSError:
            continue  # the word is no path
    return key_of(command, scripts)


def fill(command: str, values: Mapping[str, object]) -> str:
    """Put the values in for {name}, quoted to suit the place. Other braces are the shell's or awk's, and stay."""
    names = "|".join(values)
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        if match[1]:  # inside quotes, step out of them and back in
            return quote + shlex.quote(str(values[match[1]])) + quote
        if match[0] == quote or (match[0] in "'\"" and not quote):
            quote = "" if quote else match[0]
        elif quote == "'" and match[0] == "\\'":  # a backslash escapes nothing there
            quote = ""
        return match[0]

    return re.sub(rf"""(?<!\$)\{{({names})\}}|\\.|['"]""", replace, command)
