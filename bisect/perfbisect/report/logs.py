"""What `read` found, for the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from perfbisect.platforms import SHELL
from perfbisect.progress import counted
from perfbisect.readers import Context
from perfbisect.report.text import plain
from perfbisect.workflows.logs import Log, Rates, Test
from perfbisect.workflows.logs_comparison import NOTABLE, Comparison, Pair, telling_apart, variant
from perfbisect.workflows.logs_sides import Group, comes_first, pooled

_MOST_ROWS = 40
_MOST_GROUPS = 12
_HEADLINES = {"model": "Model", "backend": "Backend", "device": "Device", "cpu": "CPU", "threads": "Threads"}


def print_logs(console: Console, logs: Sequence[Log], groups: Sequence[Group], comparison: Comparison | None) -> None:
    lines = list(_comparison(comparison) if comparison else _groups(groups))
    if comparison and len(logs) != 2 and not comes_first(*groups):
        lines[:0] = Text("Nothing says which is the before, so it is taken to be the first.", "yellow"), Text()
    for line in (*lines, *_totals(logs)):
        console.print(line, soft_wrap=True)


def _groups(groups: Sequence[Group]) -> Iterator[Text]:
    for position, group in enumerate(groups[:_MOST_GROUPS]):
        yield from [Text()] * bool(position)
        yield from (*_setup("", group), *_tests(group))
    if len(groups) > _MOST_GROUPS:
        yield from (Text(), Text(f"... and {len(groups) - _MOST_GROUPS:,} more. --json lists every measurement."))
    if len(groups) > 1:
        yield from (Text(), Text("To compare two of these, save each as a file: perfbisect read BEFORE AFTER", "dim"))


def _setup(role: str, group: Group) -> Iterator[Text]:
    """The name of a group, and what all of its tests have in common."""
    yield Text(plain(role + group.name), "bold")
    first, *others = (context.facts() for context in group.contexts)
    common = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    lines = {
        "Build": _build(group.builds[0]) if len(group.builds) == 1 else "",
        **{label: common.get(name, "") for name, label in _HEADLINES.items()},
        "Settings": _settings({n: v for n, v in common.items() if n not in (*_HEADLINES, "build", "commit")}),
        "Features": " ".join(n if v == "1" else f"{n}={v}" for n, v in group.contexts[0].features if v != "0"),
    }
    yield from (Text(plain(f"  {label:9} {text}")) for label, text in lines.items() if text)


def _tests(group: Group) -> Iterator[Text]:
    if len(group.tests) > _MOST_ROWS:
        by_metric = pooled((test.metric, rates) for test, rates in group.tests.items())
        rows = [(f"{metric}, all tests", *_rates(rates), "") for metric, rates in by_metric.items()]
    else:
        names = telling_apart([group])
        rows = [(_label(t), *_rates(rates), _settings(variant(t.context, names))) for t, rates in group.tests.items()]
    yield from map(Text, _aligned(rows, "<><<"))


def _comparison(comparison: Comparison) -> Iterator[Text]:
    for role, group in ("Before: ", comparison.before), ("After: ", comparison.after):
        yield from _setup(role, group)
        if comparison.unpaired:
            yield from _tests(group)
        yield Text()
    yield from _changes(comparison)
    if comparison.differences:
        yield from (Text(), Text("These differ too, and could explain a change", "bold yellow"))
        rows = [(each.name, f"{each.before} -> {each.after}") for each in comparison.differences[:_MOST_ROWS]]
        yield from map(Text, _aligned(rows, "<<"))
    for paragraph in _advice(comparison):
        yield from (Text(), Text(paragraph))


def _changes(comparison: Comparison) -> Iterator[Text]:
    pairs = comparison.pairs
    if not pairs:
        yield Text("No like tests to compare: they differ in length, depth or a swept setting.", "bold yellow")
        return
    yield Text("Change, in tokens per second", "bold")
    shown = [(_pair(pair), pair.change, _settings(pair.variant)) for pair in pairs] if len(pairs) <= _MOST_ROWS else []
    for metric, change in comparison.changes.items():
        if (number := sum(pair.before.metric == metric for pair in pairs)) > 1 or not shown:
            shown.append(((f"{metric}, mean of {number:,}", "", "", ""), change, ""))
    rows = [(*cells, f"{change:+.1%}", _verdict(change)[0], note) for cells, change, note in shown]
    for line, (_, change, _) in zip(_aligned(rows, "<><>><<"), shown, strict=True):
        yield Text(line, _verdict(change)[1])
    if comparison.unpaired:
        yield Text(f"  Left out: {counted(comparison.unpaired, 'test')} with no like on the other side.", "dim")


def _advice(comparison: Comparison) -> Iterator[str]:
    if comparison.pairs:
        single = any(1 in (pair.before_rates.count, pair.after_rates.count) for pair in comparison.pairs)
        yield (
            f"{'Single runs prove' if single else 'Runs that were not interleaved prove'} little: heat, other programs "
            "and caches can move a speed by more than most regressions do.\n"
            "llama-bench's ± covers only the repetitions inside one process."
        )
    if comparison.is_reversed:
        yield "The first file has the later build. The command below goes from the earlier build to the later."
    if not comparison.command:
        yield (
            "To bisect, run both builds with the same settings and find their commits (--version). Then, in a clone:"
            "\n  perfbisect start --good OLD --bad NEW"
        )
        return
    gpus = {context.backend for context in comparison.after.contexts} - {None, "CPU"}
    yield (
        f"To test the change and find its commit, run this in a clone. Add your --model"
        f"{', and the --build-flags of your backend' if gpus else ''}.\n  {SHELL.join(comparison.command)}"
    )


def _totals(logs: Sequence[Log]) -> Iterator[Text]:
    for log in logs:
        if log.unusable:
            note = f"Left out of {log.name}: {counted(log.unusable, 'timing')} of zero, inf, nan or null."
            yield from (Text(), Text(plain(note), "dim"))
        if log.left_out:
            note = f"{log.name} has too many different tests: the above leaves out {log.left_out:,} measurements."
            yield from (Text(), Text(plain(f"{note} With them:")))
            yield from map(Text, _aligned([(metric, *_rates(rates)) for metric, rates in log.totals.items()], "<><"))


def _verdict(change: float) -> tuple[str, str]:
    if abs(change) < NOTABLE:
        return "", ""
    return ("slower", "red") if change < 0 else ("faster", "green")


def _pair(pair: Pair) -> tuple[str, ...]:
    label = " / ".join(dict.fromkeys((_label(pair.before), _label(pair.after))))
    return label, f"{pair.before_rates.mean:.2f}", "->", f"{pair.after_rates.mean:.2f}"


def _label(test: Test) -> str:
    return f"{test.metric}{test.tokens or ''}" + f" @ d{test.depth}" * bool(test.depth)


def _rates(rates: Rates) -> tuple[str, str]:
    spread = f"(mean of {rates.count:,}, from {rates.lowest:.2f} to {rates.highest:.2f})"
    return f"{rates.mean:.2f} t/s", spread if rates.count > 1 else ""


def _build(context: Context) -> str:
    number = f"b{context.build}" if context.build else ""
    return f"{number} ({context.commit})" if number and context.commit else number or context.commit or ""


def _settings(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _aligned(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True) if width)
        yield plain("  " + "  ".join(cells)).rstrip()
