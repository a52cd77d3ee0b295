"""batched-bench (table and JSONL) and sweep-bench: a pp and a tg in each row."""

from collections.abc import Iterator

from perfbisect.readers.formats.base import Format
from perfbisect.readers.measurement import Measurement
from perfbisect.readers.numbers import count, number
from perfbisect.readers.syntax import Record


class BatchedBench(Format):
    name = "batched-bench, sweep-bench"
    columns = ("s_pp t/s", "s_tg t/s")

    def record(self, record: Record) -> Iterator[Measurement]:
        # N_KV is the context before the test in sweep-bench, but the cache's size where sequences are batched.
        batched = "b" in record or "pl" in record
        for metric, threads in ("pp", "n_threads_batch"), ("tg", "n_threads"):
            if rate := record.get(f"s_{metric} t/s") or record.get(f"speed_{metric}"):
                depth = 0 if batched else count(record.get("n_kv")) or 0
                yield Measurement(metric, number(rate), count(record.get(metric)), depth, count(record.get(threads)))
