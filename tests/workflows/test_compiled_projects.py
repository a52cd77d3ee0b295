"""Whole bisections of a C project, with real compilers and the project's own converter."""

import shutil
import subprocess
from pathlib import Path

import pytest

needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


@pytest.mark.parametrize("builder", ["cmake", pytest.param("make", marks=needs_make), "meson"])
def test_finds_the_culprit_with_no_settings(repo, builder):
    repo.add_engine(builder)
    before = repo.notes(6)
    repo.edit("engine.c", "PP 400.0", "PP 401.0")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 40.0")
    after = repo.notes(6)
    ran = repo.start_engine()
    assert ran.culprits == [[culprit]]
    assert ran.change("tg") == pytest.approx(-0.2, abs=0.005)
    assert ran.change("pp") == pytest.approx(0, abs=0.005)
    assert {ran.verdicts[sha] for sha in before} == {"good"}
    assert {ran.verdicts[sha] for sha in [culprit, *after]} == {"bad"}
    assert ran.json["setup"]["builder"] == builder
    assert "own converter" in ran.json["setup"]["conversion"]
    assert ran.json["builds"] <= 5


def test_a_changed_default_of_an_option_is_seen(repo):
    repo.add_engine()
    repo.edit("engine.c", "PP 400.0", "PP 401.0")
    culprit = repo.edit("CMakeLists.txt", "OFF", "ON")
    repo.edit("engine.c", "PP 401.0", "PP 402.0")
    assert repo.start_engine().culprits == [[culprit]]
    assert repo.start_engine("--build-flags=-DTOY_SLOW_PATH=OFF").json["outcome"] == "no-regression"


def test_an_input_that_the_build_system_does_not_declare(repo):
    repo.add_engine()
    repo.write("mode.md", "OFF")
    repo.edit("CMakeLists.txt", "if(TOY_SLOW_PATH)", "file(READ mode.md MODE)\nif(MODE)")
    repo.notes(3)
    culprit = repo.edit("mode.md", "OFF", "ON")
    repo.notes(3)
    repo.edit("engine.c", "PP 400.0", "PP 401.0")
    assert repo.start_engine().culprits == [[culprit]]


def test_identical_programs_need_no_comparison(repo):
    repo.add_engine()
    stamp = "execute_process(COMMAND git rev-parse HEAD OUTPUT_VARIABLE SHA OUTPUT_STRIP_TRAILING_WHITESPACE)\n"
    repo.write("engine.c", (repo.path / "engine.c").read_text() + "const char *version = SHA;\n")
    good = repo.edit("CMakeLists.txt", "add_library", stamp + 'add_compile_definitions(SHA="${SHA}")\nadd_library')
    repo.edit("engine.h", "void load", "/* a comment */\nvoid load")
    ran = repo.start_engine(good=good)
    assert (ran.status, ran.json["outcome"], ran.json["runs"]) == (0, "no-regression", 2)


def test_a_change_of_model_format_in_mid_range(repo):
    repo.add_engine()
    repo.notes(2)
    repo.edit("convert.py", "FMT1", "FMT2", commit=False)
    format_change = repo.edit("engine.c", "FMT1", "FMT2")
    culprit = repo.edit("engine.c", "PP 400.0", "PP 200.0")
    repo.notes(2)
    ran = repo.start_engine()
    assert ran.culprits == [[culprit]]
    assert ran.verdicts[format_change] == "good"
    assert "skip" not in ran.verdicts.values()


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([("quantize.c", '"%s %s"', '"%s heavy %s"')], "model"),
        ([("convert.py", "FMT1", "FMT1 new"), ("engine.c", "PP 400.0", "PP 200.0")], "program"),
        ([("convert.py", "FMT1", "FMT2 heavy"), ("engine.c", "FMT1", "FMT2")], "inseparable"),
    ],
)
def test_program_and_model_file_are_cross_tested(repo, edits, cause):
    repo.add_engine()
    for edit in edits:
        repo.edit(*edit, commit=False)
    culprit = repo.commit()
    repo.notes(2)
    ran = repo.start_engine()
    assert ran.culprits == [[culprit]]
    assert ran.json["culprits"][0]["cause"] == cause
    assert "skip" not in ran.verdicts.values()


def test_commits_that_do_not_build_make_a_range_and_a_patch_opens_it(repo, tmp_path):
    repo.add_engine()
    broken = repo.edit("bench.c", "int main", "innt main")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 25.0")
    mended = repo.edit("bench.c", "innt main", "int main")
    repo.notes(2)
    ran = repo.start_engine()
    assert ran.culprits == [[broken, culprit, mended]]
    skipped = [commit for commit in ran.json["commits"] if commit["verdict"] == "skip"]
    assert [commit["sha"] for commit in skipped] == [broken, culprit]
    assert "innt" in Path(skipped[0]["log"]).read_text()
    (tmp_path / "fix.diff").write_text(repo.git("diff", culprit, mended) + "\n")
    assert repo.start_engine("--patch", "fix.diff").culprits == [[culprit]]


def test_a_renamed_program_is_found_and_its_stub_is_not_used(repo):
    repo.add_engine()
    repo.write("stub.c", '#include <stdio.h>\nint main() { return puts("deprecated: use the other instead") > 0; }')
    repo.edit("CMakeLists.txt", "(quantize quantize.c)", "(quantize stub.c)\nadd_executable(toy-quantize quantize.c)")
    repo.edit("CMakeLists.txt", "toy-bench", "new-toy-bench", commit=False)
    repo.edit("CMakeLists.txt", "add_executable(main", "add_executable(bench stub.c)\nadd_executable(main")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 25.0")
    ran = repo.start_engine()
    assert ran.culprits == [[culprit]]
    assert "toy-bench then new-toy-bench" in ran.json["setup"]["benchmark"]


def test_the_cli_protocol_is_used_where_an_end_has_no_bench(repo):
    repo.add_engine()
    good = repo.edit("CMakeLists.txt", "toy-bench", "toy-tool")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 25.0")
    repo.edit("CMakeLists.txt", "toy-tool", "toy-bench")
    ran = repo.start_engine(good=good)
    assert ran.culprits == [[culprit]]
    assert ran.json["setup"]["benchmark"].startswith("main,")
    assert repo.start_engine("--metric", "load", good=good).json["outcome"] == "no-regression"


def test_an_end_that_does_not_build_stops_the_job_with_the_failing_lines(repo):
    repo.add_engine()
    repo.notes(3)
    repo.edit("engine.c", "return noisy(PP)", "return undeclared_name")
    ran = repo.start_engine()
    assert (ran.status, ran.json) == (1, None)
    assert "The bad end" in ran.err
    assert "undeclared_name" in ran.err


def test_own_commands(repo):
    repo.add_engine()
    repo.notes(2)
    culprit = repo.edit("engine.c", "TG 50.0", "TG 25.0")
    repo.notes(2)
    build = "mkdir out && cc engine.c bench.c -o out/toy-bench"
    bench = 'out/toy-bench -m "{model}" -t {threads} -p 8 -n 8'
    assert repo.start_engine("--build", build, "--bench", bench).culprits == [[culprit]]
    assert repo.start_engine("--build", build).culprits == [[culprit]]
    assert repo.start_engine("--bench", bench.removeprefix("out/")).culprits == [[culprit]]


def test_the_chosen_compiler_builds(repo, tmp_path):
    repo.add_engine()
    repo.edit("engine.c", "#ifdef SLOW_PATH", "#ifdef OTHER_COMPILER")
    compiler = tmp_path / "other-cc"
    compiler.write_text('#!/bin/sh\nexec cc -DOTHER_COMPILER "$@"\n')
    compiler.chmod(0o755)
    assert repo.start_engine().json["outcome"] == "no-regression"
    assert repo.start_engine("--cc", compiler).change("pp") == pytest.approx(-0.5, abs=0.005)


def test_submodules_follow_the_revision(repo, tmp_path):
    library = type(repo)(tmp_path / "library")
    library.commit(**{"speed.h": "#define PP 400.0\n"})
    repo.add_engine()
    repo.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.path), "library")
    good = repo.edit("engine.c", "#define PP 400.0", '#include "library/speed.h"')
    library.edit("speed.h", "400", "200")
    repo.git("-C", "library", "pull", "--quiet")
    culprit = repo.commit()
    repo.notes(2)
    assert repo.start_engine(good=good).culprits == [[culprit]]
    assert repo.start_engine("--repo", repo.path.as_uri(), "--fresh", "--cc=cc", good=good).culprits == [[culprit]]


BACKEND = """
import base64, hashlib, pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = {
        "toy.py": pathlib.Path("src/toy.py").read_bytes(),
        "toy-1.dist-info/METADATA": b"Metadata-Version: 2.1\\nName: toy\\nVersion: 1\\n",
        "toy-1.dist-info/WHEEL": b"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "toy-1.dist-info/entry_points.txt": b"[console_scripts]\\ntoy-bench = toy:main\\n",
    }
    digest = lambda data: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    record = "".join(f"{name},sha256={digest(data)},{len(data)}\\n" for name, data in files.items())
    with zipfile.ZipFile(f"{folder}/toy-1-py3-none-any.whl", "w") as wheel:
        for name, data in (files | {"toy-1.dist-info/RECORD": record}).items():
            wheel.writestr(name, data)
    return "toy-1-py3-none-any.whl"
"""


def python_package(repo):
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    code = 'def main():\n    print(\'{"n_prompt": 512, "n_gen": 0, "avg_ts": 400}\')\n'
    repo.commit(tag="v1", **{"pyproject.toml": project, "backend.py": BACKEND, "src/toy.py": code})
    repo.notes(2)
    culprit = repo.edit("src/toy.py", "400", "300")
    repo.notes(2)
    return culprit


def test_each_revision_of_a_python_package_runs_its_own_code(repo):
    culprit = python_package(repo)
    assert repo.start_engine("--metric", "pp").culprits == [[culprit]]
    assert repo.start("--bench", "python -c 'import toy; toy.main()'").culprits == [[culprit]]


def test_a_file_that_the_program_reads_at_run_time(repo):
    repo.add_engine()
    repo.write("conf/fast.cfg", "")
    good = repo.edit("engine.c", "srand(", 'if (access("conf/fast.cfg", F_OK)) weight = 2;\n    srand(')
    repo.notes(2)
    repo.git("mv", "conf/fast.cfg", "conf/fast.cfg.example")
    culprit = repo.commit()
    repo.notes(2)
    assert repo.start_engine(good=good).culprits == [[culprit]]


def test_a_plug_in_is_built_and_an_installed_library_does_not_stand_in(repo, tmp_path, monkeypatch):
    repo.add_engine()
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "libengine.so", repo.path / "engine.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    repo.write("plug.c", "int plug;")
    repo.edit("engine.c", "srand(", 'if (!access("build/libplug.so", F_OK)) weight = 2;\n    srand(')
    culprit = repo.edit("CMakeLists.txt", "add_executable(main", "add_library(plug MODULE plug.c)\nadd_executable(main")
    assert repo.start_engine().culprits == [[culprit]]


@needs_make
def test_a_variable_that_the_makefile_reads_is_part_of_the_build(repo, monkeypatch):
    repo.add_engine("make")
    repo.edit("Makefile", "all:", "ifdef TOY_SLOW\nCFLAGS += -DSLOW_PATH\nendif\nall:")
    assert repo.start_engine().culprits == []
    monkeypatch.setenv("TOY_SLOW", "1")
    assert len(repo.start_engine().culprits) == 1


def test_a_revision_with_a_file_called_build(repo):
    repo.add_engine()
    repo.write("build", "a script")
    culprit = repo.edit("engine.c", "TG 50.0", "TG 25.0")
    assert repo.start_engine().culprits == [[culprit]]


def test_a_build_command_that_installs_with_pip_gets_an_environment_of_its_own(repo):
    culprit = python_package(repo)
    assert repo.start("--build", "pip install --no-index .", "--bench", "toy-bench").culprits == [[culprit]]


def test_a_benchmark_and_a_quantiser_that_are_subcommands(repo):
    repo.add_engine()
    for name in ("bench", "quantize"):
        repo.edit(f"{name}.c", "int main(", f"int {name}(", commit=False)
    choose = "".join(f'if (!strcmp(v[1], "{name}")) return {name}(n - 1, v + 1);' for name in ("bench", "quantize"))
    includes = '#include <string.h>\n#include "bench.c"\n#include "quantize.c"\n'
    repo.edit("quantize.c", 'TYPE") > 0', 'TYPE") < 0', commit=False)
    repo.write(
        "toy.c", f'{includes}int main(int n, char **v) {{ {choose} return !puts("usage: toy bench|quantize"); }}'
    )
    good = repo.commit(**{"CMakeLists.txt": "project(toy C)\nadd_executable(toy toy.c engine.c)\n"})
    culprit = repo.edit("engine.c", "TG 50.0", "TG 40.0")
    ran = repo.start_engine(good=good)
    assert ran.culprits == [[culprit]]
    assert ran.json["setup"]["benchmark"].startswith("toy bench,")
    assert "each revision's quantiser" in ran.json["setup"]["conversion"]


@needs_make
@pytest.mark.parametrize("name", ["app", "main"])
def test_make_builds_what_a_program_loads(repo, name):
    rules = f"all: {name} rate.txt\n{name}:\n\tcp run.sh $@; chmod +x $@\nrate.txt:\n\tcp rate.in $@\n"
    script = "#!/bin/sh\necho rate $(cat rate.txt || echo 100)\n"
    repo.commit(tag="v1", Makefile=rules, **{"run.sh": script, "rate.in": "100"})
    culprit = repo.edit("rate.in", "100", "70")
    assert repo.start("--bench", f"./{name}", "--pattern", r"rate (\d+)").culprits == [[culprit]]
