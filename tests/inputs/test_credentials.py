"""A marker is planted wherever a credential can be given, and every byte that perfbisect leaves is searched for it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from forge import forge
from histories import Repo, run
from perfbisect.lab.home import Home
from perfbisect.redaction import redact

pytestmark = pytest.mark.usefixtures("no_charts")
MARK = "s3cr3t"


def assert_nowhere(*ran):
    assert not [text for each in ran for text in (each.out, each.err) if MARK in text]
    written = [
        *Home.locate().data.rglob("*"),
        *Path().glob("*.json"),
        *Path().glob("*.html"),
        *Path().glob("site/**/*"),
    ]
    assert not [file for file in written if file.is_file() and MARK.encode() in file.read_bytes() + bytes(file)]


def publish(repo, name):
    repo.git("clone", "--quiet", "--mirror", ".", Path("served", name).absolute())
    repo.git("-C", Path("served", name).absolute(), "update-server-info")


@pytest.fixture
def address():
    with forge(Path("served").absolute(), f"{MARK}/in@url") as address:
        yield address


def test_in_the_url_of_a_repository_and_its_submodule(repo, address, tmp_path):
    library = Repo(tmp_path / "library.git")
    library.add_script()
    repo.git("submodule", "--quiet", "add", "../library.git", "library")
    repo.commit(tag="v1")
    library.add_script(tg=25)
    repo.git("-C", "library", "pull", "--quiet")
    culprit = repo.commit()
    publish(repo, "project.git")
    publish(library, "library.git")
    options = "--repo", f"{address}/project.git", "--bench", "sh library/bench.sh"
    ran = repo.start(*options)
    assert ran.culprits == [[culprit]]
    night = run("nightly", *options, "--site", "site", "--baseline", "v1", "--config", no_yardstick())
    assert night.status == 0, night.err
    assert_nowhere(ran, night, run("status"), run("report", "--export", "export.json", "--html", "page.html"))


def no_yardstick():
    Path("settings.toml").write_text("[nightly]\nyardstick = false")
    return "settings.toml"


@pytest.mark.parametrize("credentials", [f"me:{MARK}", MARK, f"me:a@{MARK}", f"me:x/{MARK}"])
def test_in_a_url_that_is_refused(address, credentials):
    ran = run("start", "--repo", f"http://{credentials}@{address.partition('@')[2]}/project.git")
    assert "Cannot fetch" in ran.err
    assert_nowhere(ran)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_in_the_url_of_large_files(repo, address, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    subprocess.check_output(["git", "lfs", "install", "--skip-repo"])
    repo.write(".gitattributes", "*.sh filter=lfs\n")
    repo.add_script(tag="v1")
    lost = repo.add_script(tg=49)
    culprit = repo.add_script(tg=25)
    publish(repo, "project.git")
    shutil.copytree(repo.path / ".git/lfs", "served/project.git/lfs")
    next(Path("served").rglob(repo.git("show", f"{lost}:bench.sh").split()[3].removeprefix("sha256:"))).unlink()
    ran = repo.start_script("--repo", f"{address}/project.git")
    assert ran.culprits == [[lost, culprit]]
    assert_nowhere(ran)


@pytest.fixture
def talkative(repo, monkeypatch):
    """Options for a build and a benchmark that print all that they were given."""
    monkeypatch.setenv("HF_TOKEN", f"{MARK}-inherited")
    monkeypatch.setenv("PIP_INDEX_URL", f"https://me:{MARK}-index@index.example/simple")
    repo.git("remote", "add", "origin", f"https://{MARK}-origin@github.com/some/project")
    chatter = 'env; echo "$@" $2 $HF_TOKEN $DB_PASS $API_KEY >&2'
    repo.add_script(tag="v1", before=chatter)
    repo.add_script(tag="broken", before=f"{chatter}; exit 1")
    repo.add_script(tg=25, tag="v2", before=chatter)
    build, bench = f"API_KEY={MARK}-build sh bench.sh", f"sh bench.sh --token {MARK}-flag"
    return "--build", build, "--bench", bench, "--env", f"DB_PASS={MARK} given"


def test_in_commands_and_variables(repo, talkative):
    ran = [repo.start(*talkative), run("report", "--export", "export.json", "--html", "page.html")]
    assert ran[0].json["outcome"] == "found"
    ran += [run("report", "export.json", "--repeat", "--yes", "--repo", repo.path, *talkative)]
    ran += [repo.do("compare", "v1", f"v2 --env OTHER_KEY={MARK}-side", *talkative)]
    ran += [repo.do("sweep", "--good", "v1", *talkative, *(f"--env=OTHER_KEY={MARK}-{n}" for n in "12"))]
    assert [each.status for each in ran] == [0] * len(ran)
    assert_nowhere(*ran, run("status"))


def test_in_what_a_failure_quotes(repo, talkative):
    ran = [repo.start(*talkative, *more, good="broken") for more in ((), ("--build", "true"))]
    assert ["HF_TOKEN=..." in Path(each.err.partition("log: ")[2].split("\n")[0]).read_text() for each in ran] == [1, 1]
    ran += [repo.start(*talkative, "--pattern", r"--token \S+ (\S+)")]
    ran += [repo.start("--env", f"HF_TOKEN:{MARK}"), repo.start(f"--build-flags=-DAPI_KEY={MARK} 'open")]
    assert [each.status for each in ran] == [1, 1, 1, 2, 2]
    assert_nowhere(*ran, run("status"))


def test_in_a_nightly_run(repo, talkative):
    notify = "--notify", f"false https://hooks.example/{MARK}"
    options = "--repo", repo.path, "--site", "site", "--no-fetch", "--baseline", "v1", "--config", no_yardstick()
    ran = run("nightly", *options, *talkative, *notify)
    assert "the --notify command exited" in ran.err
    assert_nowhere(ran)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ('API_KEY="hunter 2" ./bench', "API_KEY=... ./bench"),
        ("APIKEY=hunter2 GITHUB_PAT=hunter2", "APIKEY=... GITHUB_PAT=..."),
        ("--hf-token hunter2 -t 4 --api-key='hunter2'", "--hf-token ... -t 4 --api-key=..."),
        ("curl -H 'Authorization: Bearer hunter2'", "curl -H 'Authorization: Bearer ...'"),
        ("curl -H 'X-Api-Key: hunter2' -u me:hunter2", "curl -H 'X-Api-Key: ...' -u ..."),
        ("at https://me:secret@example.org/a@b", "at https://example.org/a@b"),
        (f"login hf_{'a' * 34}", "login ..."),
        ("--sort-key name --eos-token END -c 'sorted(x, key=len)'", None),
        (r"ms_per_token=(\d+) ms_per_token=12.34", None),
        ("-DPER_TOKEN=ON --max-token 64 --no-key -t 4 HF_TOKEN=$MINE -DCOMPAT=legacy", None),
        ("docker run -u 1000:1000 http://host:8080/a@b", None),
    ],
)
def test_secrets_are_told_from_settings(text, safe):
    assert redact(text) == (safe or text)
