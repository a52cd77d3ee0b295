"""Each parser gives a result or a message, whatever it is fed. FUZZ=100 tries a hundred times as many inputs."""

import json
import math
import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from histories import run
from perfbisect import settings as options
from perfbisect.errors import SettingsError, UserError
from perfbisect.lab.history import Amendments, Repository, hunks, resolve
from perfbisect.readers import Pattern, Unreadable
from perfbisect.redaction import redact

FIXTURES = Path(__file__).parents[2] / "fixtures"
LOGS = [file.read_bytes() for file in sorted(FIXTURES.glob("logs/*-*"))]
EXPORT = (FIXTURES / "export-1.json").read_text()
NAMES = [str(field.alias) for kind in (options.Settings, options.Nightly) for field in kind.model_fields.values()]
ODD = [*"\0\n\r\t\x1b\\\"'`$%~^:@{}[]()<>|*?.,;=/-+ #é٣²\udcff", "nan", "inf", "1e999", "1e-320", "-1", "0", "9" * 5000]


def fuzz(examples):
    count = examples * int(os.environ.get("FUZZ", "1"))
    return settings(
        max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


def texts(*words, most=6):
    pieces = st.one_of(*[st.sampled_from(words)] * bool(words), st.sampled_from(ODD), st.text(max_size=2))
    return st.lists(pieces, max_size=most).map("".join)


def raw(text):
    return text.encode(errors="surrogateescape")


@st.composite
def damaged(draw, *samples):
    """One of `samples`, with stretches cut out, repeated or replaced."""
    data, chance = draw(st.sampled_from(samples)), draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 4))):
        start, other = (chance.randint(0, len(data)) for _ in "ab")
        new = draw(st.one_of(texts(most=2).map(raw), st.binary(max_size=3), st.just(data[other : other + 80])))
        data = data[:start] + new + data[start + draw(st.sampled_from([0, 1, 4, 60])) :]
    return data


def saved(data, name="input"):
    (file := Path(name)).write_bytes(data)
    return file


@fuzz(150)
@given(damaged(*LOGS), damaged(*LOGS))
def test_logs(before, after):
    ran = run("read", saved(before, "before"), saved(after, "after"), "--json", "-")
    if ran.status:
        assert ran.err.startswith("Error: ")
    else:
        assert all(
            0 < each["rate"] < math.inf for each in json.loads(ran.out, parse_constant=pytest.fail)["measurements"]
        )
    assert "\x1b" not in ran.err


@fuzz(500)
@given(st.sampled_from(NAMES), texts("1", "2.5", "ms", "h", "%", "GB", "0x", "node"))
def test_options(name, text):
    name = name.replace("-", "_")
    try:
        loaded = options.load({"nightly": {name: text}} if name in options.Nightly.model_fields else {name: text}, None)
    except SettingsError as error:
        assert f"--{name.replace('_', '-')}" in str(error) or name == "workloads"
    else:
        assert all(0 < each < math.inf for each in (loaded.budget, loaded.timeout or 1, loaded.min_effect))


VALUES = st.recursive(
    st.sampled_from(["true", "1", "-1", "0.5", "inf", "nan", "9" * 30, "2024-01-22", "10:00:00"])
    | texts("2h", "5%", "~").map(json.dumps),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]") | inner.map("{{a = {}}}".format)
    ),
    max_leaves=3,
)
LINES = st.builds("{} = {}".format, st.sampled_from(NAMES), VALUES) | st.sampled_from(
    ["[nightly]", "[env]", "[nightly.workloads.a]", "[[nightly]]"]
)
TOML = b'model = "a/b"\nmetric = ["tg"]\nenv = { A = "1" }\n[nightly]\nsite = "x"\n[nightly.workloads.a]\nthreads = 2\n'


@fuzz(400)
@given(st.lists(LINES, max_size=3).map("\n".join).map(raw) | damaged(TOML, TOML.decode().encode("utf-16")))
def test_the_settings_file(data):
    try:
        assert options.workloads(options.load({}, saved(data)))
    except SettingsError as error:
        assert any(place in str(error) for place in ("input", "workload", "--"))


@fuzz(400)
@given(
    texts("(?P<a>", "(?P<b_ms>", r"(\S+)", r"([\d.]+)", r"\d", "{2}", "(?i)", "(?=", "(?<=", " t/s", ")", most=5),
    texts("12.5", "1,234", " t/s", " ms", "1 000"),
)
def test_patterns(monkeypatch, regex, output):
    monkeypatch.setattr("perfbisect.readers.pattern._PATIENCE", 0.05)
    try:
        pattern = Pattern(regex)
    except ValueError as error:
        assert str(error).startswith("the pattern")
        return
    with suppress(Unreadable):
        assert all(0 < each.rate < math.inf and each.metric in pattern.metrics for each in pattern.read(output))


def places(item):
    for key, value in item.items() if isinstance(item, dict) else enumerate(item[:3]) if isinstance(item, list) else ():
        yield item, key
        yield from places(value)


@fuzz(40)
@given(st.randoms(use_true_random=True), st.sampled_from([None, [], {}, 0, -1, 1e308, -1e308, 10**400, True]) | texts())
def test_exports(chance, value):
    """The charts are drawn for one in ten, since they take most of the time."""
    data = json.loads(EXPORT)
    holder, key = chance.choice(list(places(data)))
    holder[key] = value
    with pytest.MonkeyPatch.context() as patched:
        if chance.random() > 0.1:
            patched.setattr("perfbisect.report.charts.chart", lambda *_: "")
        ran = run("report", saved(raw(json.dumps(data))), "--html", "page.html", "--export", "again.json")
    assert ran.err.startswith("Error: " if ran.status else "The page is")
    assert "\x1b" not in ran.out + ran.err


def test_patches(repo):
    base = repo.commit(**{"a b.c": "one\ntwo\nthree\n"})
    repo.commit(**{"a b.c": "one\n2\nthree\n", 'new"é': "x"})
    repository, patch = Repository(repo.path), raw(repo.git("diff", base) + "\n")

    @fuzz(60)
    @given(damaged(patch, patch.decode().encode("utf-16")))
    def check(data):
        try:
            patched = Amendments(repository).patched(repository.commit(base), saved(data)).sha
        except UserError as error:
            assert "does not apply" in str(error)
        else:
            assert {each.path for each in hunks(repository.diff(base, patched))} <= {
                raw(path).decode(errors="replace") for path in repository.changed_paths([base, patched])[patched]
            }

    check()


def test_revision_names(repo):
    shas = [repo.commit(tag=f"b{number}") for number in (1, 2, 3)]
    repository = Repository(repo.path)

    @fuzz(60)
    @given(texts("HEAD", "main", "b", "b2", "~1", "^{tree}", "..", ":/a", "2024-01-22", "1 day ago", "--all", most=3))
    def check(name):
        try:
            assert resolve(repository, name).sha in shas
        except UserError as error:
            assert "git " not in str(error)[:4]

    check()


@fuzz(200)
@given(texts("://", "KEY=", "Bearer ", "--token ", "-u ", "me:"), texts("KEY=", "@"))
def test_redaction(before, after):
    assert "hunter2" not in redact(f"{before} hunter2 {after}", [before], {"A": after, "HF_TOKEN": "hunter2"})
