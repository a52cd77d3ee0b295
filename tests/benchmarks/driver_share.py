"""How much of a command's time is the driver's own: python tests/benchmarks/driver_share.py start --good ...

That is all the time in which no build, conversion, benchmark or profiler runs. Checkouts and imports count.
"""

import atexit
import sys
import time

START = time.monotonic()

from perfbisect.cli import main  # noqa: E402
from perfbisect.lab.hosts.process import Shell  # noqa: E402
from perfbisect.lab.models.files import Files  # noqa: E402

spans = []


def noted(function):
    def call(*arguments, **named):
        start = time.monotonic()
        try:
            return function(*arguments, **named)
        finally:
            spans.append((start, time.monotonic()))

    return call


@atexit.register
def report():
    total, own, reached = time.monotonic() - START, 0, START
    for start, end in [*sorted(spans), (START + total, 0)]:
        own, reached = own + max(start - reached, 0), max(reached, end)
    print(f"The driver took {own:.1f} s of {total:.1f} s: {own / total:.1%}", file=sys.stderr)


Shell.run, Files.obtain = noted(Shell.run), noted(Files.obtain)
main()
