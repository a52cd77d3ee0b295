"""The manual's commands and links are those of today's product."""

import re
import shlex
from pathlib import Path

import pytest

from perfbisect.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    """Those that stand on a line of their own, but for synopses."""
    lines = re.findall(r"^(?: {4}|\$ )?perfbisect (\w.*)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    for line in lines:
        if line.split()[0] in main.commands and not re.search(r"\[|FILE\.\.\.", line.partition("'")[0]):
            yield shlex.split(re.sub(r" [>|] .*", "", line), comments=True)


def test_every_command_is_understood():
    found = [words for page in PAGES for words in commands(page)]
    for name, *arguments in found:
        main.commands[name].make_context(name, arguments)
    assert len(found) > 25


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
