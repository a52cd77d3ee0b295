"""Looks for quadratic time in the parsers: python worst_inputs.py [TRIALS]

Each trial repeats a stretch of a real input to 15,000 and to 60,000 characters. Linear time makes the ratio 4.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from perfbisect import settings
from perfbisect.errors import UserError
from perfbisect.lab.history import hunks
from perfbisect.lab.history.patches import read_patch
from perfbisect.readers import Pattern, Unreadable, decode, read
from perfbisect.redaction import redact
from perfbisect.report.pages import render
from perfbisect.workflows.privacy import anonymous
from perfbisect.workflows.request import Request

SIZES = 15_000, 60_000
NOTICEABLE = 0.03  # seconds; below this a ratio is noise
LOGS = [decode(file.read_bytes()) for file in sorted(Path(__file__).parents[2].glob("fixtures/logs/[!r]*-*"))]
COMMAND = "A_KEY='b' curl -u c:d -H 'Authorization: Bearer e' --api-token f https://g:h@i/j /home/k/l `*_m_*` \x1b[1m"
TOML = 'a.b = [1, {c = "d\\n"}]\r\n[nightly.workloads.e]\nbudget = "1.5h 2m"  # f\nbench = "g \'h\'"\ncpus = "0-3,8"\n'
DIFF = "--- a/b\n+++ b/b\n@@ -1 +1 @@ int f<T>(x)\r\n-a\n+b\n\x1b[1m@@ c\n"


def parsers(file: Path) -> dict[str, tuple[Callable[[str], object], list[str]]]:
    def saved(text: str) -> Path:
        file.write_text(text, "utf-8")
        return file

    def options(text: str) -> None:
        for name in ("budget", "min_effect", "cpus", "metric", "env", "build_flags"):
            with suppress(UserError):
                settings.load({name: text}, None)
        settings.load({"nightly": {"cache_limit": text}}, None)

    def report(text: str) -> str:
        safe = anonymous(Request(arguments=[text]), "/repo").arguments[0]
        return render("report.md", title=safe, blocks=[], version="")

    return {
        "logs": (read, LOGS),
        "output under --pattern": (Pattern(r"eval time = +(\S+)").read, LOGS),
        "options": (options, ["1.5h 2m", "2.5 %", "0-3,8", "0x1e", "20.5 GiB", "-a 'b c'"]),
        "perfbisect.toml": (lambda text: settings.load({}, saved(text)), [TOML]),
        "patches": (lambda text: [hunk.function for hunk in hunks(read_patch(saved(text)))], [DIFF]),
        "credentials": (lambda text: redact(text, [text[:1000]]), [COMMAND]),
        "reports": (report, [COMMAND]),
    }


def seconds(parse: Callable[[str], object], text: str) -> float:
    start = time.process_time()
    with suppress(UserError, Unreadable):
        parse(text)
    return time.process_time() - start


def main(trials: int) -> None:
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        for name, (parse, samples) in parsers(Path(scratch, "input")).items():
            slowest, suspects = 0.0, 0
            for _ in range(trials):
                sample = chance.choice(samples)
                start = chance.randrange(len(sample))
                head, piece = sample[:start][-2000:], sample[start : start + chance.choice([1, 1, 2, 3, 6, 12, 40])]
                tail = chance.choice(["", "!", sample[start:][:500]])
                texts = [head + piece * (size // len(piece)) + tail for size in SIZES]
                slowest = max(slowest, long := seconds(parse, texts[1]))
                if long > NOTICEABLE and min(long, seconds(parse, texts[1])) > 9 * seconds(parse, texts[0]):
                    suspects += 1
                    print(f"  {long:.2f} s: {head[-30:]!r} then {piece!r}", flush=True)
            print(f"{name}: {trials} trials, {suspects} worse than linear, slowest {slowest:.2f} s", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
