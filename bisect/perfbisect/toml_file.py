"""A TOML file as editors save it, with the cause of each usual mistake."""

import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from perfbisect.errors import SettingsError
from perfbisect.files import read_whole

_LARGEST = 64 << 10  # bytes
_MOST_DOTS = 500  # in a line; tomllib takes quadratic time and memory for a key's parts
BACKSLASHES = "Between double quotes a backslash escapes, so put a Windows path or a pattern in single ones: 'C:\\my'."
_HINTS = {
    "[“”„‘’]": "That line has curly quotes. Retype them as straight ones.",
    "[\u00a0\u200b\ufeff]": "That line has an invisible character, such as a no-break space. Retype it.",
    r'"[^"]*\\': BACKSLASHES,
    r"""^[^=]*= *[^\s"'\[{]""": 'Put text, a sha or a number with a unit in quotes: budget = "2h".',
}
# What "C:\temp\new" and "build\release" become. A command may well hold a line break, or a tab beside a space.
_SWALLOWED = re.compile(r"[\b\f]|\r(?!\n)|[\w.:]\t\w|\b[A-Z]:\n\w")


def read_toml(file: Path) -> dict[str, Any]:
    data = read_whole(file, _LARGEST, "a settings file", SettingsError)
    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    if decoded is None or (decoded.encoding != "utf_8" and not decoded.bom) or "\0" in str(decoded):
        raise SettingsError(f"{file} is not UTF-8. Save it as UTF-8.")
    lines = re.split(r"\r*+\n|\r++", str(decoded))
    try:
        if any(line.count(".") > _MOST_DOTS for line in lines):
            raise RecursionError
        table = tomllib.loads("\n".join(lines))
        swallowed = next(filter(_SWALLOWED.search, texts_in(table)), None)
    except RecursionError:
        raise SettingsError(f"Cannot read {file}: it is nested too deeply. Check that it is the right file.") from None
    except ValueError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = lines[int(place[1]) - 1] if place else next(filter(str.strip, reversed(lines)))
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, line)), "Mend that line.")
        raise SettingsError(f"Cannot read {file}: {error}. {hint}") from None
    if swallowed:
        raise SettingsError(f"In {file}, {swallowed!r} holds a control character. {BACKSLASHES}")
    return table


def texts_in(value: object) -> Iterator[str]:
    """The strings of a value, however deep, and the keys of its tables."""
    if isinstance(value, dict | list | tuple):
        for each in value.items() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif isinstance(value, str):
        yield value
