"""HTML and Markdown from the templates. Every value is escaped, so users' text stays text."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from perfbisect.progress import counted, duration
from perfbisect.report.text import interval, plain, tone_of, word_for

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#=]|^[-+](?= )")


def render(template: str, **values: Any) -> str:
    """The template's suffix, .html or .md, says how values are escaped."""
    return _environment(template.endswith(".html")).get_template(template).render(values)


def commit_url(web: str | None, sha: str) -> str | None:
    """`web` is the repository's page on a forge."""
    is_safe = web and re.fullmatch(r"https?://[\w./:~%-]+", web) and re.fullmatch("[0-9a-f]+", sha)
    return f"{web}/commit/{sha}" if is_safe else None


def _html_text(value: object) -> object:
    return plain(value) if type(value) is str else value


def _markdown_text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    escaped = _MARKDOWN_SIGNS.sub(r"\\\g<0>", plain(str(value)).replace("\n", " "))
    return escaped.replace("@", "@&#8203;")  # or pasting it would notify whoever has that name


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, in_table: bool = True) -> Markup:
    """Markdown's inline code."""
    text = plain(text).replace("\n", " ").replace("|", r"\|" if in_table else "|")
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return Markup(f"{ticks}{space}{text}{space}{ticks}")


def _block(text: str, language: str = "") -> Markup:
    """Markdown's fenced code."""
    text = plain(text)
    return Markup(f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}")


@cache
def _environment(html: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=html,
        finalize=_html_text if html else _markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "percent": "{:+.1%}".format,
        "interval": interval,
        "word": word_for,
        "tone": tone_of,
        "counted": counted,
        "duration": duration,
        "code": _code,
        "block": _block,
    }
    environment.tests["a"] = lambda value, kind: type(value).__name__ == kind
    environment.globals["commit_url"] = commit_url
    return environment
