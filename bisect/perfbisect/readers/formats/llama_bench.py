"""llama-bench: its fields (JSON, JSONL, CSV, SQL) and its table, with ik_llama.cpp's additions."""

import math
import re
from collections.abc import Iterator

from perfbisect.readers.formats.base import Format
from perfbisect.readers.formats.llama_bench_context import context_of
from perfbisect.readers.formats.wrapping import Unwrapper
from perfbisect.readers.measurement import Measurement, Unreadable, is_rate, per_second
from perfbisect.readers.numbers import NUMBER, SECONDS, count, number
from perfbisect.readers.syntax import Record
from perfbisect.readers.text import with_plus_minus

_LABEL = re.compile(r"(?P<metric>pp|tg) ?(?P<tokens>\d++)(?: *+@ *+(?:d|pp) ?(?P<depth>\d++))?+")
_MEAN = re.compile(rf"{NUMBER}(?=\s|$)")
_SPREAD = re.compile(f"{NUMBER} ± {NUMBER}")
# The lookbehinds leave out the second half of pp512+tg128.
_TEST = rf"(?<![\w+@])(?<![+@] ){_LABEL.pattern}"
_BARE_ROW = re.compile(rf"{_TEST}[\s|*`]++(?P<rate>{NUMBER}) ?± ?{NUMBER}(?P<second>[\s|*]++{NUMBER} ±)?")
_UNFINISHED = re.compile(rf"(?:{_TEST}(?: *+@|[ |]++[\d.,]*+ *+[^\x00-\x7f]{{0,6}})?|(?<![^ ])(?:pp|tg))$")
_TABLE_RATE = re.compile(r"t/s(?<!\d t/s)(?: \(?[a-z0-9][\w./-]*+\)?)?")
_FIELD_RATES = ("avg_ts", "samples_ns", "samples_ts", "avg_ns")


class LlamaBench(Format):
    name = "llama-bench"
    columns = (_TABLE_RATE.pattern, "avg_[tn]s")
    fields = ("avg_[tn]s", "samples_[tn]s")
    first_columns = ("build_commit",)
    cues = (r"pp ?(?:\d|$)", r"tg ?(?:\d|$)")

    def __init__(self) -> None:
        self._unwrapper = Unwrapper(_UNFINISHED, seam=" ")

    def record(self, record: Record) -> Iterator[Measurement]:
        if any(field in record for field in _FIELD_RATES):
            yield from _from_fields(record)
        elif label := _LABEL.fullmatch(record.get("test", "")):
            yield from _from_table(label, record)

    def line(self, line: str) -> Iterator[Measurement]:
        """A row that was pasted without its header, with spaces for its column borders, or wrapped."""
        text = with_plus_minus(self._unwrapper.feed(line))
        self.waiting = bool(self._unwrapper.kept)
        for row in _BARE_ROW.finditer(text) if "±" in text else ():
            if row["second"]:
                raise Unreadable("the columns cannot be told apart: the row has several speeds; keep one")
            yield _labelled(row, number(row["rate"]), {})


def _from_table(label: re.Match[str], row: Record) -> Iterator[Measurement]:
    headings = [heading for heading, cell in row.items() if _TABLE_RATE.fullmatch(heading) or _SPREAD.fullmatch(cell)]
    if len(headings) > 1:
        raise Unreadable(f"the columns cannot be told apart: there are speeds under {headings}; keep one")
    if headings and (mean := _MEAN.match(row[headings[0]])) and not _is_cut(row):
        yield _labelled(label, number(mean[0]), row)


def _is_cut(row: Record) -> bool:
    """A copy of llama-bench's own table has no border after its last cell; only the two decimals show it is whole."""
    return "backend" in row and list(row)[-1] == "t/s" and not re.search(r"[.,]\d\d", row["t/s"])


def _from_fields(record: Record) -> Iterator[Measurement]:
    prompt, generated = count(record.get("n_prompt")) or 0, count(record.get("n_gen")) or 0
    depth = count(record.get("n_depth")) or 0
    if prompt and generated and "@pp" in record.get("test", ""):
        prompt, depth = 0, prompt  # ik_llama.cpp times only the generation of such a test
    if bool(prompt) == bool(generated):
        return
    tokens = prompt or generated
    samples = tuple(filter(is_rate, _samples(record, tokens)))
    rate = number(record.get("avg_ts"))
    if math.isnan(rate):  # absent, null or nan; llama-bench computes it as the mean of the samples
        rate = sum(samples) / len(samples) if samples else per_second(tokens, _seconds(record.get("avg_ns")))
    yield Measurement("pp" if prompt else "tg", rate, tokens, depth, _threads(record), samples, context_of(record))


def _samples(record: Record, tokens: int) -> list[float]:
    if durations := record.get("samples_ns", "").strip():
        return [per_second(tokens, _seconds(duration)) for duration in durations.split(",")]
    rates = record.get("samples_ts", "").strip()
    # Where the items are spaced, a comma without a space is a decimal one.
    return [number(rate) for rate in rates.split(", " if ", " in rates else ",")]


def _seconds(nanoseconds: str | None) -> float:
    return number(nanoseconds) * SECONDS["ns"]


def _labelled(label: re.Match[str], rate: float, row: Record) -> Measurement:
    tokens, depth = count(label["tokens"]), count(label["depth"]) or 0
    return Measurement(label["metric"], rate, tokens, depth, _threads(row), context=context_of(row))


def _threads(record: Record) -> int | None:
    return count(record.get("n_threads") or record.get("threads"))
