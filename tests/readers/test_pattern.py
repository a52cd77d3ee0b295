import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.readers import Measurement, Pattern, Unreadable


def test_named_groups_are_metrics_in_order_of_appearance() -> None:
    pattern = Pattern(r"^(prefill|prompt) (?P<pp>\S+)$|^decode (?P<tg>\S+)$")
    assert pattern.metrics == ("pp", "tg")
    found = pattern.read("decode \x1b[1m9.5\x1b[0m\r\nprefill 120\r\ndecode 0\r\ndecode 9,75")
    assert found == [Measurement("tg", 9.5), Measurement("pp", 120), Measurement("tg", 9.75)]


def test_a_single_unnamed_group_is_the_rate() -> None:
    pattern = Pattern(r"speed: ([\d.]+)")
    assert pattern.metrics == ("rate",)
    assert pattern.read("speed: 12.5.") == [Measurement("rate", 12.5)]


@pytest.mark.parametrize(("unit", "rate"), [("s", 0.25), ("ms", 250), ("us", 250e3), ("ns", 250e6)])
def test_a_unit_suffix_makes_a_duration(unit: str, rate: float) -> None:
    pattern = Pattern(rf"took (?P<first_token_{unit}>\d+)")
    assert pattern.metrics == ("first_token",)
    assert pattern.read("took 4") == [Measurement("first_token", pytest.approx(rate))]


@pytest.mark.parametrize(
    ("regex", "text"),
    [
        (r"(?P<pp>[\d.]+),(?P<tg>[\d.]+)", "120,250"),
        (r"(?s)> prefill (?P<pp>\d+).*decode (?P<tg>\d+)", "> prefill 120\ndecode 250"),
    ],
)
def test_the_pattern_sees_separators_prefixes_and_several_lines(regex: str, text: str) -> None:
    assert Pattern(regex).read(text) == [Measurement("pp", 120), Measurement("tg", 250)]


@pytest.mark.parametrize(
    ("regex", "message"),
    [
        ("(", "not a regular expression"),
        (r"(?<tg>\d+)", r"\(\?P<name>"),
        (r"\d+", "0 groups"),
        (r"(a{99999999})", "999 at most"),
        pytest.param("9" * 5000 + r"(\d)", "longer than 2000", id="long"),
        (r"(\d)(\d)", "2 groups"),
    ],
)
def test_bad_pattern(regex: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        Pattern(regex)


@pytest.mark.parametrize(
    ("regex", "text", "cause"),
    [
        (r"(\S+) t/s", "done", "matches nothing"),
        (r"(\S+) t/s", "banana t/s", "not a number"),
        (r"(\S+) t/s", "0 t/s -nan t/s inf t/s -3 t/s", "zero, negative"),
        (r"(?P<run_s>\S+) s", "0.00 s", "zero"),
        (r"(\S+) t/s", "1,234 t/s", "1234 or 1.234"),
        (r"([\d.]+) t/s", "1,234 t/s", "1234 or 1.234"),
        (r"([\d.]+) t/s", "12,34 t/s", "only '34' of the number '12,34'"),
        (r"rate ([\d.]+)", "rate 1,234.5", "only '1' of"),
        (r"rate ([\d.]+)", "rate 1.5e-05", "only '1.5' of"),
    ],
)
def test_unreadable(regex: str, text: str, cause: str) -> None:
    with pytest.raises(Unreadable, match=cause):
        Pattern(regex).read(text)


def test_a_search_without_end_is_given_up(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("perfbisect.readers.pattern._PATIENCE", 0.05)
    with pytest.raises(Unreadable, match="still searching"):
        Pattern(r"(?:a|aa)+(\d)").read("a" * 200)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.sampled_from([".", ",", ",.", ".,", " ,", "'."]))
def test_numbers_of_any_locale(hundredths: int, marks: str) -> None:
    thousands, point = marks[:-1], marks[-1]
    text = f"{hundredths / 100:,.2f}".translate({ord(","): thousands, ord("."): point})
    assert Pattern("<(.*)>").read(f"<{text}>") == [Measurement("rate", hundredths / 100)]
