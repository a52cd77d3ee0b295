import pytest

from perfbisect.errors import UserError
from perfbisect.lab.cache import Shelf
from perfbisect.lab.history import Repository, resolve


@pytest.fixture
def numbered(repo, monkeypatch):
    shas = []
    for day in range(1, 8):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-01-0{day}T18:00:00")
        shas.append(repo.commit(tag=f"b{day}" if day in (1, 2, 6) else None))
    return shas


def test_a_missing_build_tag_is_a_commit_number(repo, numbered):
    for number in (4, 7):
        resolved = resolve(Repository(repo.path), f"b{number}")
        assert resolved.sha == numbered[number - 1]
        assert f"commit number {number}" in resolved.how


def test_a_missing_build_tag_is_never_taken_for_the_start_of_a_sha(repo, numbered, monkeypatch):
    repo.git("tag", "b3", numbered[4])
    repository = Repository(repo.path)
    monkeypatch.setattr(repository, "find", lambda name: numbered[0] if name == "b3915" else None)
    with pytest.raises(UserError, match="no tag b3915"):
        resolve(repository, "b3915")


def test_a_tag_wins_over_a_branch_and_a_sha(repo, numbered):
    name = numbered[5][:8]
    repo.git("branch", name, numbered[3])
    repo.git("tag", "--annotate", "--message", "annotated", name, numbered[2])
    assert resolve(Repository(repo.path), name).sha == numbered[2]


@pytest.mark.parametrize(("date", "index"), [("2024-01-03", 2), ("2024-01-03 09:00", 1), ("1 day ago", 6)])
def test_a_date_is_the_last_commit_up_to_it(repo, numbered, date, index):
    assert resolve(Repository(repo.path), date).sha == numbered[index]


@pytest.mark.parametrize("date", ["01/02/2024", "2.1.2024", "2 Jan 2024", "2024/01/02"])
def test_a_date_in_another_order_is_not_guessed(repo, numbered, date):
    with pytest.raises(UserError, match="Write a date as"):
        resolve(Repository(repo.path), date)


def test_the_line_leaves_first_parents_to_reach_a_good_end_on_a_branch(repo):
    root = repo.commit()
    main = repo.notes(1, "main")
    repo.git("switch", "--quiet", "--create", "side", root)
    side = repo.notes(2, "side")
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--no-edit", "side")
    merge, repository = repo.git("rev-parse", "HEAD"), Repository(repo.path)
    assert [commit.sha for commit in repository.line(root, merge)] == [root, *main, merge]
    assert [commit.sha for commit in repository.line(side[0], merge)] == [*side, merge]
    assert repository.changed_paths([root, *main, merge]) == {main[0]: ["main"], merge: ["side"]}


def test_a_url_is_fetched_again_each_time(repo, tmp_path):
    repo.commit()
    Repository.open(repo.path.as_uri(), Shelf(tmp_path / "mirrors"))
    newer = repo.commit()
    assert resolve(Repository.open(repo.path.as_uri(), Shelf(tmp_path / "mirrors")), "HEAD").sha == newer
