"""Takes credentials out of a text that is about to be shown or kept."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

HIDDEN = "..."

_HARMLESS = "".join(f"(?<!{word}[-_])" for word in ("sort", "cache", "primary", "bos", "eos", "pad", "stop", "per"))
_NAME = (
    rf"(?:(?=TOKEN|KEY){_HARMLESS}(?:TOKEN|(?<!,[ ])KEY)"
    r"|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(?<![a-z])(?:PAT|AUTH)|_PWD)"
)
_SECRET_VARIABLE = re.compile(
    rf"{_NAME}$|_PASS$|(?<![a-z])(?:TOKEN|SECRET|PASSWORD|API_?KEY|WEBHOOK)(?![a-z])", re.IGNORECASE
)
# Up to the last @ of the authority. A password may also hold a slash, where a port would be digits.
_IN_URL = re.compile(r'(?<=://)(?P<value>[^/\s?"]{1,2000}|[^/\s:@"]{1,200}+:(?!\d*+/)[^\s@"]{1,400}+)@')
_NOT_A_SETTING = r"""(?!["']?(?:[-$({\\]|(?:\d{1,3}|\d{1,6}\.\d+|on|off|true|false)(?![^\s"',;)])))"""
"""An option, a reference, a pattern, a small number or a switch is no secret."""
_NAMED = re.compile(
    rf"""(?P<lead> {_NAME}=
                 | (?<!\w) (?: --[\w-]{{0,40}}{_NAME} | -hft | Bearer ) \ ++
                 | Authorization: \ *+ (?:(?:Basic|Bearer|Token)\ ++)?+
                 | -(?:Key|Token): \ *+
                 | (?<![\w-]) (?:-u|--user) [\ =] (?=["']?[^\s:]{{1,200}}:(?!\d+\b)\S) )
         {_NOT_A_SETTING}
         (?: (?P<quote>["']) (?P<quoted>[^"'\n]{{1,2000}}) (?P=quote) | (?P<value>[^\s"']+) )""",
    re.IGNORECASE | re.VERBOSE,
)
_WELL_KNOWN = re.compile(r"\b(?P<value>(?:hf_|gh[opsur]_)[A-Za-z\d]{30,}|(?:github_pat_|glpat-|xox[abp]-)[\w-]{20,})")
# Such a value is hidden wherever it stands. A shorter one, or a count, also occurs by chance.
_UNMISTAKABLE = re.compile(r"(?!\d{1,9}$).{6}")


def redact(text: str, commands: Iterable[str] = (), variables: Mapping[str, str] = {}) -> str:
    """`text` without what looks like a credential, and without any that `commands` or the environment hold."""
    variables = {**os.environ, **variables}
    found = [value for name, value in variables.items() if _is_secret(name, value)]
    found += (value for source in (*commands, *variables.values()) for value in _found_in(source))
    values = {form for value in found for form in (value, unquote(value), *value.splitlines())}
    text = without_credentials(text)
    for value in sorted(filter(_UNMISTAKABLE.match, values), key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    return _WELL_KNOWN.sub(HIDDEN, _NAMED.sub(rf"\g<lead>{HIDDEN}", text))


def redact_variable(name: str, value: str) -> str:
    """The value as it may be shown."""
    return HIDDEN if _is_secret(name, value) else redact(value)


def without_credentials(text: str) -> str:
    """Its URLs lose their user and password."""
    return _IN_URL.sub("", text)


def _is_secret(name: str, value: str) -> bool:
    """The path of a key is none."""
    return bool(_SECRET_VARIABLE.search(name) and re.match(_NOT_A_SETTING, value)) and not os.path.exists(value)  # noqa: PTH110


def _found_in(source: str) -> Iterator[str]:
    for match in _IN_URL.finditer(source):
        user, _, password = match["value"].partition(":")
        if password or source.endswith(("http://", "https://"), 0, match.start()):  # a token may stand alone there
            yield password or user
    for match in _NAMED.finditer(source) if "=" in source or " " in source else ():
        value = match["quoted"] or match["value"].rstrip(";)")
        yield from (value, value.partition(":")[2])
