"""However the repository came to be here, each revision gets its own files, and no innocent commit is blamed."""

import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from histories import Repo
from perfbisect.errors import RevisionFailed
from perfbisect.lab.cache import Shelf
from perfbisect.lab.history import Checkouts, Repository
from perfbisect.lab.history.submodules import _absolute
from perfbisect.lab.prior import Prior

pytestmark = pytest.mark.usefixtures("no_charts")
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 3\n"


def clone(repo, *options):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", *options, repo.path.as_uri(), str(Path("clone").absolute()))
    return Path("clone").absolute()


def checkouts(location, *ends, full=False):
    mirrors = Shelf(Path("mirrors").absolute())
    return Checkouts(Repository.open(str(location), mirrors), mirrors, None, ends, full)


def files(made, sha, full=False):
    folder = Path("copy").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    made.write(sha, folder, full)
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file.as_posix(): (folder / file).read_text() for file in found if not any(p[0] == "." for p in file.parts)}


def test_a_shallow_clone_blames_the_merge_whose_history_it_lacks(repo):
    """Through the short branch it sees an old slowdown, and cannot tell that the good end has that too."""
    repo.add_script(tg=100)
    repo.add_script(tg=50)
    repo.git("switch", "--quiet", "--create", "side")
    culprit = repo.add_script(tg=25)
    repo.git("switch", "--quiet", "main")
    repo.notes(6)
    repo.git("merge", "--quiet", "--no-edit", "side")
    where = clone(repo, "--depth=4")
    ran = repo.start_script("--repo", where, good="HEAD~2")
    assert ran.culprits == [[repo.git("rev-parse", "HEAD")]]
    assert "git fetch --unshallow" in ran.json["culprits"][0]["note"]
    repo.git("-C", where, "fetch", "--quiet", "--unshallow")
    assert repo.start_script("--repo", where, "--fresh", good="HEAD~2").culprits == [[culprit]]


@pytest.mark.parametrize("how", ["replace", "grafts"])
def test_a_graft_hides_no_commit(repo, how):
    shas = repo.notes(4)
    if how == "replace":
        repo.git("replace", "--graft", shas[3], shas[0])
    else:
        repo.write(".git/info/grafts", f"{shas[3]} {shas[0]}\n")
    assert [commit.sha for commit in Repository(repo.path).line(shas[0], shas[3])] == shas


@pytest.mark.parametrize("kind", ["tree:0", "blob:none"])
def test_a_partial_clone_fetches_a_few_times_and_not_for_each_commit(repo, kind):
    shas = repo.notes(12, "src/main.c")
    where = clone(repo, "--bare", f"--filter={kind}")
    repository = Repository(where)
    assert repository.changed_paths(shas) == {sha: ["src/main.c"] for sha in shas[1:]}
    assert list(repository.patches(list(pairwise(shas)), ["src/main.c"])) == shas[1:]
    assert files(checkouts(where, shas[0], shas[-1]), shas[4]) == {"src/main.c": "....."}
    assert len(list(where.glob("objects/pack/*.pack"))) <= 3


def test_a_partial_clone_without_its_remote_builds_nothing_that_is_incomplete(repo):
    shas = repo.notes(2)
    where = clone(repo, "--filter=blob:none")
    repo.path.rename("gone")
    with pytest.raises(RevisionFailed, match="cannot check it out"):
        files(checkouts(where, *shas), shas[0])


def test_a_sparse_linked_worktree_is_checked_out_whole(repo, tmp_path):
    sha = repo.commit(**{"a/x": "1", "b/y": "2"})
    repo.git("worktree", "add", "--quiet", "--detach", tmp_path / "linked")
    repo.git("-C", tmp_path / "linked", "sparse-checkout", "set", "--sparse-index", "a")
    for full in (False, True):
        assert files(checkouts(tmp_path / "linked/a", sha), sha, full) == {"a/x": "1", "b/y": "2"}


@pytest.mark.parametrize("kind", ["sha256", "shallow", "detached"])
def test_remotes_of_every_kind_are_mirrored(tmp_path, monkeypatch, kind):
    with monkeypatch.context() as patched:
        patched.setenv("GIT_DEFAULT_HASH", "sha256" if kind == "sha256" else "sha1")
        repo = Repo(tmp_path / "remote")
    if kind == "detached":
        repo.commit()
        repo.git("switch", "--quiet", "--detach")
    head = repo.notes(3)[-1]
    made = checkouts((clone(repo, "--depth=2") if kind == "shallow" else repo.path).as_uri())
    assert made.repository.find("HEAD") == head
    assert files(made, head, full=True) == {"NOTES.md": "..."}


def test_a_killed_fetch_does_not_block_the_mirror(repo):
    repo.commit()
    (checkouts(repo.path.as_uri()).repository.git_dir / "refs/heads/main.lock").touch()
    head = repo.commit()
    assert checkouts(repo.path.as_uri()).repository.find("HEAD") == head


def test_the_variables_of_a_hook_do_not_turn_git_on_the_users_repository(repo, monkeypatch):
    shas = repo.notes(2)
    monkeypatch.setenv("GIT_DIR", str(repo.path / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.path / ".git/index"))
    assert files(checkouts(repo.path, *shas), shas[0]) == {"NOTES.md": "."}
    assert (repo.git("tag"), repo.git("status", "--porcelain")) == ("", "")


@pytest.fixture
def library(repo, tmp_path):
    """The commits of `repo` that lack it, add it, move it on and remove it are tagged v0 to v3."""
    library = Repo(tmp_path / "library")
    library.commit(speed="1")
    repo.commit(tag="v0")
    repo.git("submodule", "--quiet", "add", "../library", "the lib")
    repo.git("config", "--file", ".gitmodules", "submodule.the lib.ignore", "all")
    repo.commit(tag="v1")
    library.commit(speed="2")
    repo.git("-C", "the lib", "pull", "--quiet")
    repo.commit(tag="v2")
    repo.git("rm", "--quiet", "the lib")
    repo.commit(tag="v3")
    return library


@pytest.mark.parametrize("where", ["original", "clone", "bare", "url"])
def test_a_submodule_that_comes_changes_and_goes(repo, library, where):
    place = {"original": repo.path, "url": repo.path.as_uri()}.get(where) or clone(
        repo, *["--bare"] * (where == "bare")
    )
    if where == "original":
        library.path.rename("gone")
    made = checkouts(place, "v0", "v3")
    assert [files(made, f"v{n}").get("the lib/speed") for n in range(4)] == [None, "1", "2", None]


def test_a_submodule_that_the_user_does_without_is_fetched_only_if_it_changes(repo, library):
    where = clone(repo)
    steady, changing = checkouts(where, "v2", "v2"), checkouts(where, "v1", "v2")
    assert (files(steady, "v2"), files(changing, "v2")) == ({}, {"the lib/speed": "2"})
    assert steady.key != changing.key  # or a build without it would be set against one with it


def test_a_revision_whose_submodule_commit_is_lost_fails(repo, library):
    repo.git("switch", "--quiet", "--detach", "v2")
    repo.git("update-index", "--cacheinfo", f"160000,{'1' * 40},the lib")
    repo.git("commit", "--quiet", "--message", "points to what was never pushed")
    lost = repo.git("rev-parse", "HEAD")
    for place in (repo.path, clone(repo)):
        with pytest.raises(RevisionFailed, match="its submodule the lib is at 111111111"):
            files(checkouts(place, "v1", "v2"), lost)
    repo.git("config", "submodule.the lib.update", "none")
    assert files(checkouts(repo.path, "v1", "v2"), lost) == {}


def test_a_submodule_that_changes_and_cannot_be_had_is_named(repo, library):
    library.path.rename("gone")
    assert ["submodule the lib changes" in each for each in checkouts(clone(repo), "v1", "v2").warnings] == [True]


def test_a_change_of_submodule_is_a_likely_culprit(repo, library):
    line = repo.git("rev-parse", "v1", "v2").split()
    assert Prior(Repository(repo.path), line, {"the lib/speed"}).by_inputs(True, False)[1] == 1


@pytest.mark.parametrize(
    ("base", "url", "whole"),
    [
        ("git@host:team/project.git", "../lib.git", "git@host:team/lib.git"),
        ("git@host:team/project.git", "../../other/lib", "git@host:other/lib"),
        ("ssh://host/team/project/", "../lib", "ssh://host/team/lib"),
        ("/src/c#/project", "./lib", "/src/c#/project/lib"),
    ],
)
def test_a_relative_submodule_url(base, url, whole):
    assert _absolute(url, base) == whole


def test_ends_that_differ_in_a_bare_lfs_pointer_are_refused(repo, monkeypatch):
    repo.write("data.bin", "abc")
    repo.add_script(tag="v1")
    repo.commit(**{".gitattributes": "*.bin filter=lfs\n", "data.bin": POINTER.format("0" * 64)})
    ran = repo.start_script()
    assert (ran.status, "data.bin" in ran.err, "git lfs install" in ran.err) == (1, True, True)
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    assert repo.start_script().json["outcome"] == "no-regression"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
@pytest.mark.parametrize("where", ["original", "url"])
def test_each_revision_gets_its_own_lfs_file(repo, tmp_path, monkeypatch, where):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    subprocess.check_output(["git", "lfs", "install", "--skip-repo"])
    repo.write(".gitattributes", "*.bin filter=lfs\n")
    shas = repo.notes(2, "data.bin")
    made = checkouts(repo.path.as_uri() if where == "url" else repo.path, *shas)
    assert [files(made, sha, full)["data.bin"] for sha in shas for full in (False, True)] == [".", ".", "..", ".."]
