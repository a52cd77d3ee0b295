"""A user's own regular expression as a reader."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfbisect.readers.measurement import Measurement, Unreadable, is_rate, per_second
from perfbisect.readers.numbers import NUMBER, SECONDS, number
from perfbisect.readers.text import split_lines, visible

if TYPE_CHECKING:
    from regex import Match

_LONGEST_NUMBER = 40
_LONGEST_PATTERN = 2000  # `regex` can prepare a literal in cubic time, which its timeout does not cover
_PATIENCE = 20  # seconds
_NUMBER_HEAD = re.compile(r"(?:\d[\d.,]*(?:[.,]|[eE][-+]?))?\Z")
_TIME_UNIT = re.compile(r" *(?:[mnuµμ]?s|(?:milli|micro|nano)?sec(?:ond)?s?)\b(?![-^⁻])")
_NUMBER_TAIL = re.compile(r"(?:[.,]\d+)*(?:[eE][-+]?\d+)?")


def _widened(match: "Match[str]", index: int) -> str:
    """A group's text, with any part of the same number that lies outside the match."""
    start, end = match.span(index)
    head = start == match.start() and _NUMBER_HEAD.search(match.string, max(0, start - _LONGEST_NUMBER), start)
    tail = end == match.end() and _NUMBER_TAIL.match(match.string, end, end + _LONGEST_NUMBER)
    return (head[0] if head else "") + match[index] + (tail[0] if tail else "")


@dataclass(frozen=True)
class _Group:
    index: int
    metric: str
    unit: float | None = None  # in seconds, if the group holds a duration

    @classmethod
    def named(cls, name: str, index: int) -> "_Group":
        metric, _, suffix = name.rpartition("_")
        return cls(index, metric, SECONDS[suffix]) if metric and suffix in SECONDS else cls(index, name)

    def rate(self, match: "Match[str]") -> float:
        text = match[self.index]
        if (whole := _widened(match, self.index)) != text and not math.isnan(number(whole)):
            raise Unreadable(
                f"the pattern captured only {text!r} of the number {whole!r} for {self.metric}; "
                r"capture all of it, as [\d.,eE+-]+ does"
            )
        value = number(text.strip().rstrip(".,"))  # a class like [\d.]+ also takes the end of the sentence
        if math.isnan(value) and not re.fullmatch(NUMBER, text.strip().lower()):
            raise Unreadable(f"the pattern captured {text[:80]!r} for {self.metric}, which is not a number")
        if self.unit is None and (unit := _TIME_UNIT.match(match.string, match.end(self.index))):
            raise Unreadable(
                f"{text}{unit[0]} is a duration, which as a rate would turn the answer round; "
                f"end the group's name in its unit, as in (?P<{self.metric}_ms>...) or (?P<{self.metric}_s>...)"
            )
        return value if self.unit is None else per_second(1, value * self.unit)


class Pattern:
    """Each named group is a metric: a rate, or a duration if the name ends in _s, _ms, _us or _ns."""

    metrics: tuple[str, ...]

    def __init__(self, text: str) -> None:
        import regex  # it is slow to import, and `read` has no use for it

        if len(text) > _LONGEST_PATTERN:
            raise ValueError(f"the pattern is longer than {_LONGEST_PATTERN} characters; match less around the number")
        try:
            re.compile(text)  # it is the syntax that is documented
            if re.search(r"\{0*+\d{4}", text):  # `regex` writes out each repeat
                raise OverflowError("a repeat may count to 999 at most")
            self._regex = regex.compile(text, regex.MULTILINE)  # unlike `re`, it can give up a search
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            hint = "; a named group is written (?P<name>...)" if re.search(r"\(\?<\w", text) else ""
            raise ValueError(f"the pattern '{text}' is not a regular expression: {error}{hint}") from None
        self._groups = [_Group.named(name, index) for name, index in self._regex.groupindex.items()]
        if not self._groups:
            if self._regex.groups != 1:
                raise ValueError(
                    f"the pattern '{text}' has {self._regex.groups} groups; it needs exactly one around the "
                    r"number, or a name for each metric, as in (?P<tg>[\d.]+)"
                )
            self._groups = [_Group(1, "rate")]
        self.metrics = tuple(dict.fromkeys(group.metric for group in self._groups))

    def read(self, text: str) -> list[Measurement]:
        """A measurement for each group of each match, in order of appearance."""
        text = "".join(f"{visible(line)}\n" for line in split_lines(text))
        try:
            matches = self._regex.finditer(text, timeout=_PATIENCE)
            rates = [(each.metric, each.rate(match)) for match in matches for each in self._groups if match[each.index]]
        except TimeoutError:
            raise Unreadable(
                f"the pattern '{self._regex.pattern}' is still searching after {_PATIENCE} s; "
                "begin it with a fixed word, and put no repeat inside another"
            ) from None
        if not rates:
            raise Unreadable(f"the pattern '{self._regex.pattern}' matches nothing")
        found = [Measurement(metric, rate) for metric, rate in rates if is_rate(rate)]
        if not found:
            raise Unreadable(
                f"each number that the pattern '{self._regex.pattern}' finds is zero, negative, inf or nan"
            )
        return found
