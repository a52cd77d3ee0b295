"""Every saved log gives its expected rates: as it is, and after what happens to logs on their way to us."""

import html
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.readers import Measurement, Unreadable, decode, read, scan_bytes

LOGS = Path(__file__).parents[2] / "fixtures" / "logs"
EXPECTED = json.loads((LOGS / "expected.json").read_bytes())
TEXTS = {name: decode((LOGS / name).read_bytes()) for name in EXPECTED}
READABLE = sorted(name for name in EXPECTED if EXPECTED[name] != "refused")

Change = Callable[[str], str]


def each_line(template: str) -> Change:
    return lambda text: "\n".join(template.replace("LINE", line) for line in text.replace("\r\n", "\n").split("\n"))


def misread_as(encoding: str) -> Change:
    return lambda text: text.replace("±", "±".encode().decode(encoding, "replace"))


PREFIXES = {
    "none": "",
    "quoted": "> ",
    "quoted twice": "> > ",
    "indented": "    ",
    "CI timestamp": "2025-01-23T10:11:07.1234567Z ",
    "bracketed time": "[10:11:07] ",
    "python logging": "2025-01-23 10:11:07,123 - bench - INFO - ",
    "journal": "Jan 23 10:11:07 box llama-server[812]: ",
    "compose": "llama-1  | ",
    "log timestamps": "0.11.417.100 I ",
    "unknown": "worker 3: ",
}
CHANGES: dict[str, Change] = {
    "decimal commas": lambda text: re.sub(r"(?<![.\d])(\d+)\.(\d{1,2}|\d{4,})(?![.\d])", r"\1,\2", text),
    "no-break spaces": lambda text: text.replace("  ", " \u00a0"),
    "collapsed spaces": lambda text: re.sub(" +", " ", text),
    "coloured numbers": lambda text: re.sub(r"\d+\.\d+", "\x1b[1;32m\\g<0>\x1b[0m", text),
    "cp437": misread_as("cp437"),
    "cp1252": misread_as("cp1252"),
    "gbk": misread_as("gbk"),
    "replacement characters": misread_as("ascii"),
    "ascii plus-minus": lambda text: text.replace("±", "+/-"),
    "trailing spaces": each_line("LINE  "),
    "coloured lines": each_line("\x1b[33mLINE\x1b[0m"),
    "double spaced": each_line("LINE\n"),
    "log lines between": each_line('LINE\nload: kv 3: chat_template str = {% if a %}{{ "<|im_start|>, n = 4'),
    "bold numbers": lambda text: re.sub(r"(?<= )\d+\.\d\d(?= )", r"**\g<0>**", text),
    "shown carriage returns": each_line("LINE^M"),
    "colours without their escapes": each_line("[1;32mLINE\ufffd[0m"),
    "html": lambda text: f"<pre><code>{html.escape(text.strip())}</code></pre>".replace("&amp;", "&"),
    "escaped underscores": lambda text: text.replace("_", r"\_"),
    "fenced": lambda text: f'It said "slower {{ than before:\n```\n{text}\n```\nAny idea?',
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def assert_expected(name: str, found: list[Measurement]) -> None:
    for metric, rates in EXPECTED[name].items():
        assert [each.rate for each in found if each.metric == metric] == pytest.approx(rates, rel=1e-3), name


def without_sides(text: str) -> list[Measurement]:
    """Behind a prefix of unknown shape, a heading is a log line like any other."""
    return [replace(each, side=None) for each in read(text)]


@pytest.mark.parametrize("name", READABLE)
def test_log(name: str) -> None:
    assert_expected(name, read(TEXTS[name]))


@pytest.mark.parametrize(
    ("name", "cause"), [("refused-empty.txt", "empty"), ("refused-no-timings.txt", "known format")]
)
def test_refused(name: str, cause: str) -> None:
    with pytest.raises(Unreadable, match=cause):
        read(TEXTS[name])


@pytest.mark.parametrize("oddity", [*CHANGES, *PREFIXES])
def test_oddity_changes_nothing_in_any_format(oddity: str) -> None:
    change = CHANGES.get(oddity) or each_line(f"{PREFIXES[oddity]}LINE")
    for name in READABLE:
        assert without_sides(change(TEXTS[name])) == without_sides(TEXTS[name]), name


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    name=st.sampled_from(READABLE),
    changes=st.sets(st.sampled_from(list(CHANGES)), max_size=4),
    prefix=st.sampled_from(list(PREFIXES.values())),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    encoding=st.sampled_from(ENCODINGS),
)
def test_oddities_combine(name: str, changes: set[str], prefix: str, newline: str, encoding: str) -> None:
    text = TEXTS[name]
    for oddity, change in CHANGES.items():
        if oddity in changes:
            text = change(text)
    text = each_line(f"{prefix}LINE")(text).replace("\n", newline)
    assert_expected(name, read(decode(text.encode(encoding, "replace"))))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(READABLE), min_size=2, max_size=4))
def test_logs_in_a_row_keep_their_order(names: list[str]) -> None:
    together = read("\n".join(TEXTS[name] for name in names))
    assert [each.rate for each in together] == [each.rate for name in names for each in read(TEXTS[name])]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(READABLE), st.data())
def test_a_log_cut_short_gives_no_wrong_rate(name: str, data: st.DataObject) -> None:
    text = TEXTS[name]
    try:
        found = read(text[: len(text) - data.draw(st.integers(0, len(text)))])
    except Unreadable:
        return
    whole = read(text)[: len(found)]
    assert [each.metric for each in found] == [each.metric for each in whole]
    # A line cut before its printed rate falls back on tokens / seconds, which some servers count differently.
    assert [each.rate for each in found] == pytest.approx([each.rate for each in whole], rel=0.01)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from([name for name in READABLE if "utf16" not in name]), st.binary(max_size=300))
def test_generated_bytes_do_not_hide_the_timings(name: str, generated: bytes) -> None:
    assert_expected(name, read(decode(b"prompt " + generated + b"\n" + (LOGS / name).read_bytes())))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    name=st.sampled_from(READABLE),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    size=st.integers(2, 200).map(lambda half: 2 * half),
)
def test_where_chunks_end_changes_nothing(name: str, newline: str, encoding: str, size: int) -> None:
    data = ("log start\n" * 40 + "\x1b[0m" + TEXTS[name]).replace("\n", newline).encode(encoding)
    assert list(scan_bytes(data[start : start + size] for start in range(0, len(data), size))) == read(TEXTS[name])


@pytest.mark.parametrize("width", [60, 66, 72, 76, 80, 100])
def test_lines_wrapped_by_a_mail_program(width: int) -> None:
    for name in READABLE:
        if " time " in TEXTS[name] or "±" in TEXTS[name]:
            lines = (f"> {part}" for line in TEXTS[name].splitlines() for part in textwrap.wrap(line, width))
            assert_expected(name, read("\n".join(lines)))


RECORDS = [name for name in READABLE if name.endswith((".csv", ".sql", ".json", ".jsonl"))]


@pytest.mark.parametrize("width", [20, 33, 60, 72, 100])
@pytest.mark.parametrize("name", RECORDS)
def test_records_wrapped_at_any_space(name: str, width: int) -> None:
    lines = TEXTS[name].splitlines()
    parts = (textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)
    assert read("\n".join(f"> {part}" for each in parts for part in each)) == read(TEXTS[name])


@pytest.mark.parametrize("prefix", ["", "> "])
def test_csv_wrapped_at_any_column(prefix: str) -> None:
    text = TEXTS["bench-thread-sweep.csv"]
    header, *rows = text.splitlines()

    def rates(lines: list[str]) -> list[tuple[object, ...]]:
        return [(each.metric, each.rate, each.threads) for each in read("".join(f"{prefix}{x}\n" for x in lines))]

    def cut(line: str, width: int) -> list[str]:
        return [line[start : start + width].rstrip() for start in range(0, len(line), width)]

    expected = rates([header, *rows])
    for width in range(20, len(header)):
        assert rates([*cut(header, width), *rows]) == expected, width
        assert rates([part for line in (header, *rows) for part in cut(line, width)] * 2) == expected * 2, width
        assert rates([part for line in (header, *rows) for part in textwrap.wrap(line, width)]) == expected, width


def test_json_wrapped_by_a_terminal_at_any_column() -> None:
    line = '{"model_type": "llama", "n_prompt": 0, "n_gen": 128, "avg_ts": 134.451, "stddev_ts": 0.5}'
    for column in range(line.index(":") + 1, len(line)):
        [found] = read(f"{line[:column]}\n{line[column:]}")
        assert (found.metric, found.tokens, found.rate) == ("tg", 128, 134.451), column


def test_a_fence_on_the_line_of_the_last_row() -> None:
    for name in READABLE:
        assert_expected(name, read(f"```\n{TEXTS[name].strip()}```"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("name", RECORDS)
def test_a_line_break_inside_a_quoted_value(name: str, newline: str) -> None:
    assert read(TEXTS[name].replace("llama 7B Q4_0", newline.join(["llama", "7B", "Q4_0"]))) == read(TEXTS[name])


@pytest.mark.parametrize("missing", ["NaN", "-nan", "null", '""'])
@pytest.mark.parametrize("name", [name for name in RECORDS if ".json" in name])
def test_a_missing_rate_comes_from_the_durations(name: str, missing: str) -> None:
    text = re.sub(r'("avg_ts": *|_per_second": *)[\d.]+', rf"\g<1>{missing}", TEXTS[name], count=1)
    assert text != TEXTS[name]
    assert_expected(name, read(text))


def test_an_apostrophe_that_llama_bench_leaves_in_its_sql() -> None:
    name = "bench-pp-and-tg.sql"
    assert_expected(name, read(TEXTS[name].replace("models/", "Ann's (old) models/")))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("bench-thread-sweep.csv", '"f16","f16",', '"f16",'),
        ("bench-thread-sweep.csv", "llama 7B", 'llama "7B'),
        ("bench-thread-sweep.csv", '"0.405473"', '"0.4'),
        ("bench-pp-and-tg.sql", "'f16', 'f16',", "'f16',"),
        ("bench-pp-and-tg.sql", "');", ""),
    ],
)
def test_a_damaged_row_among_whole_ones_is_refused(name: str, old: str, new: str) -> None:
    with pytest.raises(Unreadable, match=r"line \d+: .*(row|statement)"):
        read(TEXTS[name].replace(old, new, 1))


@pytest.mark.parametrize("name", ["server-2024-carriage-returns.log", "server-response-timings.json"])
def test_a_log_without_line_ends_loses_nothing_where_it_is_split(name: str) -> None:
    piece = " ".join(TEXTS[name].split()) + " idle" * 300 + " "
    assert [each.rate for each in read(piece * 700)] == [each.rate for each in read(TEXTS[name])] * 700
