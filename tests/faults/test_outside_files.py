"""Files that commands and flags name: an input is part of the job, and an output is not."""

import os

import pytest

from perfbisect.lab.home import Home
from perfbisect.lab.outside import OutsideFiles


def opened(*words, **options):
    return OutsideFiles(list(map(str, words)), Home.locate(), print, **options)


@pytest.mark.parametrize("step", ["--build", "--bench"])
def test_a_file_that_a_command_reads_is_part_of_the_job_and_one_that_it_writes_is_not(repo, tmp_path, step):
    repo.add_script(tag="v1")
    first, second = repo.commit(first="1"), repo.commit(second="1")
    given, output, download = tmp_path / "my data.txt", tmp_path / "out.txt", tmp_path / "download"
    output.write_text("left from before")
    prepare = (
        f'FROM=\'{given}\'; chmod 644 "$FROM"; cp "$FROM" slow; echo $$ | tee {output}; : /proc/uptime /dev/stdout'
    )
    prepare += f"; test -e {download} || cp bench.sh {download}"
    bench = 'if test -e "$(cat slow)"; then echo rate 50; else echo rate 100; fi'
    options = ("--build", prepare, "--bench", bench) if step == "--build" else ("--bench", f"{prepare}; {bench}")

    def job(slow):
        given.write_text(slow)
        ran = repo.start(*options, "--pattern", r"rate (?P<tg>\d+)")
        return ran.json["job"], ran.culprits

    assert job("first") == job("first") == (1, [[first]])
    assert job("second") == (2, [[second]])
    download.write_text("another")
    assert job("second") == (3, [[second]])


def test_a_file_that_the_build_flags_name_is_part_of_the_build(repo, tmp_path):
    repo.add_engine()
    included = tmp_path / "mine.cmake"

    def run_with(text):
        included.write_text(text)
        return repo.do("compare", "v1", "v1", *repo.tiny_model(), f"--build-flags=-DCMAKE_PROJECT_INCLUDE={included}")

    assert run_with("").status == 0
    assert "as it is now" in run_with('message(FATAL_ERROR "as it is now")').err


def test_a_job_that_is_not_resumed_is_named(repo, tmp_path):
    repo.add_script(tag="v1")
    repo.add_script(tg=30)
    (script := tmp_path / "mine.sh").write_text("exit 1")
    assert repo.start("--bench", f"sh {script}").status == 1
    script.write_text("sh bench.sh")
    assert "Job 1 had other commits, settings or conditions" in repo.start("--bench", f"sh {script}").err
    assert "had other" not in repo.start("--bench", f"sh {script}", "--min-effect", "5%").err


@pytest.mark.parametrize("form", ["-C{}", "@{}", "-DFLAGS=-O2 -fprofile-use={}", f"other{os.pathsep}{{}}", "a,{}"])
def test_a_path_within_a_word_counts(tmp_path, form):
    (file := tmp_path / "given").write_text("")
    assert opened(form.format(file)).digests == opened(file).digests != []


@pytest.mark.parametrize("name", ["given", "given.patch"])
def test_a_file_that_was_edited_during_a_run_is_not_taken_for_output(tmp_path, name):
    (file := tmp_path / name).write_text("")
    files = opened(file)
    for edit, is_output in [("a", False), ("bb", name == "given"), (None, False), ("ccc", False)]:
        with files.watched():
            if edit:
                file.write_text(edit)
        assert (opened(file).digests == files.digests) == is_output


def test_what_an_interrupted_run_leaves_is_output_only_of_that_command(tmp_path):
    scratch = tmp_path / "scratch"
    with pytest.raises(KeyboardInterrupt), opened("write", scratch).watched():
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert not opened("write", scratch).digests
    assert opened("read", scratch).digests


def test_the_driver_of_a_cluster_goes_by_scripts_alone(tmp_path):
    for name in ("run.sh", "run.log"):
        (tmp_path / name).write_text(name)
    assert opened(*tmp_path.iterdir(), only_scripts=True).digests == opened(tmp_path / "run.sh").digests != []
