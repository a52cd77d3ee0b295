import getpass
import json
import platform
import re
import shlex
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import pytest

from histories import Repo, run
from perfbisect.lab.home import Home
from perfbisect.report.charts import forest
from perfbisect.report.hosts import on_one_scale
from perfbisect.search import Change
from perfbisect.workflows.dossier import TimedRun, read_export
from perfbisect.workflows.privacy import anonymous
from perfbisect.workflows.repeat import rematches
from perfbisect.workflows.triage.results import Function

SUBJECT = "<script>alert(1)</script> | [x](http://a) `*b*` @someone $y$ \x1b[31m"
SAMPLE = Path(__file__).parents[2] / "fixtures/export-1.json"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(file).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def history(repo):
    repo.add_script(tag="v1")
    repo.notes(2)
    repo.add_script(tg=25, subject=SUBJECT, tag="v2")
    repo.notes(2)
    return repo


def test_start_says_where_its_page_is_and_the_page_stands_alone(history):
    history.git("remote", "add", "origin", "https://me:hunter2@github.com/some/project.git")
    page = Page(re.search("The report is (.*)", history.start_script().out)[1])
    assert "script" not in page.tags
    assert "<script>alert(1)</script>" in page.text
    assert page.tags.count("svg") == 4
    outside = {link.partition("/commit/")[0] for link in page.links if not link.startswith(("#", "data:"))}
    assert outside == {"https://github.com/some/project"}
    for words in (
        "v2 made tg 50% slower",
        "Across the commits",
        "The runs over time",
        "Core types",
        "Governor",
        "Power",
    ):
        assert words in page.text


def test_the_markdown_keeps_a_subject_as_text_and_its_command_works(history, monkeypatch):
    history.start_script("--min-effect", "5%")
    text = run("report").out
    assert r"\<script\>alert(1)\</script\> \| \[x\](http://a) \`\*b\*\` @&#8203;someone \$y\$" in text
    assert "\x1b" not in text
    command = re.search("```sh\n(.*)", text)[1]
    assert command.endswith("--bench 'sh bench.sh' --min-effect 5%")
    monkeypatch.chdir(history.path)
    assert "stored result follows" in run(*shlex.split(command)[1:]).err


def test_nothing_names_the_user_the_host_or_an_unrelated_variable(history, monkeypatch, tmp_path):
    monkeypatch.setattr(getpass, "getuser", lambda: "jdoe")
    monkeypatch.setattr(platform, "node", lambda: "lab-7.corp.test")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("UNRELATED", "private-value")
    history.git("remote", "add", "origin", "git@git.corp.test:team/project.git")
    history.commit(**{"bench.sh": "exit 1"})
    history.add_script(tg=10)
    history.start("--bench", f"sh bench.sh {tmp_path}/x /home/other/y /data/jdoe/z", "--env", "PEER=lab-7:80")
    ran = run("report", "--html", "page.html", "--export", "export.json")
    for text in (ran.out, Path("page.html").read_text(), Path("export.json").read_text()):
        assert not re.search(f"jdoe|lab-7|corp|/home/other|private-value|{re.escape(str(tmp_path))}", text)
        assert "~/x ~/y /data/USER/z" in text


@pytest.fixture
def export(history, tmp_path, monkeypatch):
    """From a user's machine, opened in a maintainer's clone. Its benchmark leaves a mark."""
    monkeypatch.setenv("MARK", str(tmp_path / "mark"))
    history.start("--bench", "touch $MARK; sh bench.sh")
    run("report", "--export", "export.json")
    (tmp_path / "mark").unlink()
    monkeypatch.setenv("PERFBISECT_HOME", str(tmp_path / "maintainer"))
    monkeypatch.chdir(history.path)
    return tmp_path / "export.json"


def test_opening_runs_nothing_and_repeating_asks_first(export):
    mark = export.with_name("mark")
    assert "v2 made tg 50% slower" in run("report", export).out
    for answer in ("n\n", ""):
        refused = run("report", export, "--repeat", answer=answer)
        assert (refused.status, "--bench 'touch $MARK; sh bench.sh'" in refused.err) == (1, True)
    assert not mark.exists()
    ran = run("report", export, "--repeat", answer="y\n")
    assert mark.exists()
    assert re.search(r"\| tg \| \*\*-50.0%\*\* .* \| \*\*-50.0%\*\*", ran.out)
    assert "| Original machine | Here |" in ran.out


def test_a_file_cannot_choose_what_is_written_or_hide_a_command(export, tmp_path):
    data = json.loads(export.read_text())
    options = data["parts"][0]["result"]["request"]["options"]
    options |= {
        "json": ["stolen"],
        "json_file": ["stolen"],
        "config": ["x"],
        "repo": [str(Repo(tmp_path / "other").path)],
    }
    export.write_text(json.dumps(data))
    assert run("report", export, "--repeat", "--yes", "--bench", "sh bench.sh").status == 0
    assert not list(tmp_path.rglob("stolen")) + list(tmp_path.glob("mark"))
    options["bench"] = ["touch $MARK #\r\x1b[2Ksh bench.sh"]
    export.write_text(json.dumps(data))
    assert "control characters" in run("report", export, "--repeat", "--yes").err


def test_the_sample_export_opens_whole(tmp_path):
    ran = run("report", SAMPLE, "--export", "again.json", "--html", "page.html")
    original, again = (json.loads(file.read_text()) for file in (SAMPLE, tmp_path / "again.json"))

    def within(small, large):
        if isinstance(small, dict):
            return all(within(value, large[key]) for key, value in small.items())
        return (
            len(small) == len(large) and all(map(within, small, large)) if isinstance(small, list) else small == large
        )

    assert within(original, again)
    assert "The revert restores tg" in ran.out
    for words in ("Across the commits", "The sweep", "Differential flame graph"):
        assert words in Page("page.html").text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_saved_on_windows_is_the_same(tmp_path, encoding):
    (tmp_path / "saved.txt").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert run("report", "saved.txt").out == run("report", SAMPLE).out


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:2000], "not a whole export"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer perfbisect"),
        (lambda text: text.replace('"verdict": "good"', '"verdict": "fine"'), "verdict"),
        (lambda text: re.sub(r'"change": [^,]+', '"change": NaN', text), "the number NaN"),
        (lambda text: re.sub(r'"change": [^,]+', '"change": 1e999', text), "the number 1e999"),
        (lambda text: re.sub(r'"sha": "\w+"', '"sha": "0"', text), "do not fit together"),
        (lambda text: '{"format": 1, "perfbisect": "1", "parts": []}', "do not fit together"),
    ],
)
def test_a_damaged_export_is_refused_with_the_cause(tmp_path, damage, message):
    (tmp_path / "export.json").write_text(damage(SAMPLE.read_text()))
    ran = run("report", "export.json")
    assert (ran.status, message in ran.err) == (1, True), ran.err


def test_without_a_result_it_says_what_to_run():
    assert "No job has a result yet" in run("report").err
    assert "There is no job 7" in run("report", 7).err
    assert "only with --repeat" in run("report", "--threads", 2).err


def test_scrubbing_keeps_the_meaning_of_the_command(history, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "bench")
    monkeypatch.setattr(platform, "node", lambda: "llama")
    history.git("remote", "add", "origin", "https://github.com/bench/project.git")
    history.start("--bench", f"sh bench.sh llama-bench {shlex.quote(f'{history.path}/mine')}", "--env", "KEY=a b")
    result = json.loads(run("report", "--export", "-").out)["parts"][0]["result"]
    words = shlex.split(result["request"]["options"]["bench"][0])
    assert (words[:3], words[3][0] in "/~") == (["sh", "bench.sh", "llama-bench"], True)
    assert (result["request"]["options"]["env"], result["web"]) == (["KEY=..."], None)
    assert "with your own values for" in run("report").out


def test_a_python_functions_path_loses_its_home():
    function = anonymous(Function("run (/home/jdoe/x.py)", 0, 1, True), "/repo")
    assert function.name == "run (~/x.py)"


def test_a_metric_may_have_the_name_of_a_field(repo):
    for tag, rate in (("v1", 100), ("v2", 50)):
        repo.commit(tag=tag, **{"bench.sh": f"echo {rate} {rate} {rate}"})
    repo.start_script("--pattern", r"(?P<log>\d+) (?P<command>\d+) (?P<web>\d+)")
    assert "v2 made log 50% slower and command 50% slower and web 50% slower" in run("report").out


def test_only_jobs_on_the_same_benchmark_are_joined(history):
    history.start_script()
    for bench, joined in (("cat bench.sh | sh -s {threads}", False), ("sh bench.sh {threads}", True)):
        history.do("sweep", "--good", "v1", "-t", "1,2", "--bench", bench)
        assert ("in 2 settings" in run("report", 1).out) == joined


def test_the_headline_does_not_blame_a_whole_range(repo):
    repo.add_script(tag="v1")
    repo.commit(tag="v2", **{"bench.sh": "exit 1"})
    repo.add_script(tg=25, tag="v3")
    repo.start_script()
    assert run("report").out.startswith("## one of v2 to v3 made tg 50% slower")


def test_a_slide_is_reported_as_a_range_and_repeated_from_end_to_end(repo):
    shas = [repo.add_script(tg=50 * 0.99**step, tag=f"v{step + 1}") for step in range(13)]
    repo.start_script()
    text = run("report", "--export", "export.json", "--html", "page.html").out
    assert re.match(r"## v2 to v13 gradually made tg 11% slower", text)
    for each in (text, Page("page.html").text):
        assert ("with no single commit to blame" in each, "Culprit" in each) == (True, False)
    [again] = rematches(read_export(Path("export.json")), {})
    assert again.request.arguments == [shas[0][:12], shas[-1][:12]]


def test_a_culprit_in_a_branch_is_reported_with_its_merge(repo):
    repo.add_script(tag="v1")
    repo.git("switch", "--quiet", "--create", "side")
    before = repo.notes(2, "side")[-1]
    culprit = repo.add_script(tg=25, subject="the guilty one")
    repo.git("switch", "--quiet", "main")
    repo.notes(2)
    repo.git("merge", "--quiet", "--message", "bring it in", "side")
    repo.start_script()
    text = run("report", "--export", "export.json", "--html", "page.html").out
    assert text.startswith(f"## {culprit[:9]} made tg 50% slower")
    for each in (text, Page("page.html").text):
        assert re.search(rf"the guilty one\s+merged by {repo.git('rev-parse', 'HEAD')[:9]} bring it in", each)
    [again] = rematches(read_export(Path("export.json")), {})
    assert again.request.arguments == [before[:12], culprit[:12]]


def test_a_slow_host_does_not_make_its_commits_look_slow():
    speeds, rates, timed = (1, 0.5, 0.8), (100, 100, 100, 90), [(0, 0), (0, 1), (1, 1), (1, 2), (2, 2), (2, 3)]
    runs = [TimedRun("", commit, "", 0, {"tg": speeds[host] * rates[commit]}, host) for host, commit in timed]
    assert [run.rates["tg"] for run in on_one_scale(runs)] == pytest.approx([rates[commit] for _, commit in timed])


def test_a_newer_export_is_left_untouched(tmp_path):
    (file := tmp_path / "export.json").write_text(text := SAMPLE.read_text().replace('"format": 1', '"format": 2'))
    ran = run("report", file, "--export", file, "--html", "page.html")
    assert (ran.status, file.read_text(), Path("page.html").exists()) == (1, text, False)


def test_an_own_option_replaces_those_that_it_excludes():
    dossier = read_export(SAMPLE)
    dossier.parts[0].result.request.options.update(shape=["theirs.json"])
    options = next(rematches(dossier, {"model": ["mine.gguf"]})).request.options
    assert (options["model"], "shape" in options) == (["mine.gguf"], False)


def test_a_chart_of_very_many_metrics_has_few_panels():
    changes = {f"metric{index}": Change(-0.1, (-0.2, 0), False) for index in range(5000)}
    assert set(re.findall(r"metric\d+", forest([("cell", changes)], 0.03))) == {f"metric{index}" for index in range(8)}


def test_the_results_of_the_first_release_are_reported():
    store = Home.locate().store
    store.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(store)) as database:
        database.executescript(SAMPLE.with_name("store-1.sql").read_text())
    for command in (["status"], ["status", 1], ["report", 1, "--export", "old.json"], ["report", "old.json"]):
        ran = run(*command)
        assert ran.status == 0, ran.err
