"""A user's own regular expression as a reader."""

import math
import re
from dataclasses import dataclass

from perfbisect.readers.measurement import Measurement, Unreadable, is_rate, per_second
from perfbisect.readers.numbers import SECONDS, number
from perfbisect.readers.text import lines, visible


@dataclass(frozen=True)
class _Group:
    index: int
    metric: str
    unit: float | None = None  # in seconds, if the group holds a duration

    @classmethod
    def named(cls, name: str, index: int) -> "_Group":
        metric, _, suffix = name.rpartition("_")
        return cls(index, metric, SECONDS[suffix]) if metric and suffix in SECONDS else cls(index, name)

    def rate(self, text: str) -> float:
        value = number(text.strip().rstrip(".,"))  # a class like [\d.]+ also takes the end of the sentence
        if math.isnan(value) and "nan" not in text.lower():
            raise Unreadable(f"the pattern captured {text[:80]!r} for {self.metric}, which is not a number")
        return value if self.unit is None else per_second(1, value * self.unit)


class Pattern:
    """Each named group is a metric: a rate, or a duration if the name ends in _s, _ms, _us or _ns."""

    metrics: tuple[str, ...]

    def __init__(self, regex: str) -> None:
        try:
            self._regex = re.compile(regex, re.MULTILINE)
        except (re.error, OverflowError) as error:
            hint = "; a named group is written (?P<name>...)" if re.search(r"\(\?<\w", regex) else ""
            raise ValueError(f"the pattern '{regex}' is not a regular expression: {error}{hint}") from None
        self._groups = [_Group.named(name, index) for name, index in self._regex.groupindex.items()]
        if not self._groups:
            if self._regex.groups != 1:
                raise ValueError(
                    f"the pattern '{regex}' has {self._regex.groups} groups; it needs exactly one around the "
                    r"number, or a name for each metric, as in (?P<tg>[\d.]+)"
                )
            self._groups = [_Group(1, "rate")]
        self.metrics = tuple(dict.fromkeys(group.metric for group in self._groups))

    def read(self, text: str) -> list[Measurement]:
        """A measurement for each group of each match, in order of appearance."""
        captures = [
            (group, match[group.index])
            for match in self._regex.finditer("".join(f"{visible(line)}\n" for line in lines(text)))
            for group in self._groups
            if match[group.index]
        ]
        if not captures:
            raise Unreadable(f"the pattern '{self._regex.pattern}' matches nothing")
        found = [Measurement(group.metric, rate) for group, value in captures if is_rate(rate := group.rate(value))]
        if not found:
            raise Unreadable(f"the pattern captured only {captures[0][1]!r} and the like, not a positive finite number")
        return found
