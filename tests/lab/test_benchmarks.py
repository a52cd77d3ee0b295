import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect.lab.benchmarks import Workload, benchmarks_for
from perfbisect.lab.builders import QUANTIZE, Build, Program
from perfbisect.platforms import SHELL
from perfbisect.settings import Settings

WORKLOAD = Workload(n_prompt=64, n_gen=16, batch_size=32, threads=2)


def command(options, **given):
    program = Program(Path("bench"), frozenset(options.split()), "identity")
    build = Build(Path(), "cmake", {"bench": program}, {}, frozenset(), True, {}, 1)
    return " ".join(benchmarks_for(Settings(**given))[0].command(build, Path("m.gguf"), WORKLOAD))


def test_each_setting_is_spelt_out_where_the_revision_has_the_flag():
    assert command("") == "bench -m m.gguf -p 64 -n 16 -t 2 -r 2 -o json"
    assert command("-m -b -ub -fa --no-warmup").endswith("json -b 32 -ub 32 -fa 0 --no-warmup")


def test_the_users_flag_replaces_ours_since_a_repeated_one_adds_a_test():
    assert command("-m -fa --flash-attn", bench_flags="--flash-attn 1").endswith("json --flash-attn 1")


def test_tests_are_told_apart_by_their_lengths_and_the_cold_repetition_is_dropped():
    rows = [(64, 16, 1), (0, 16, 1e9), (512, 0, 1), (64, 0, 2e9)]
    output = "\n".join(f'{{"n_prompt": {p}, "n_gen": {n}, "samples_ns": [7, {ns:.0f}]}}' for p, n, ns in rows)
    assert benchmarks_for(Settings())[0].read(output, "", WORKLOAD).rates == pytest.approx({"pp": 32, "tg": 16})


def test_programs_are_ranked_by_role():
    names = ["batched-bench", "benchmark", "llama-bench", "test-bench", "llava-cli", "main", "quantize-stats"]
    bench, cli = (protocol.role for protocol in benchmarks_for(Settings()))
    assert bench.candidates(names) == ["llama-bench", "batched-bench", "benchmark"]
    assert cli.candidates(names) == ["main", "llava-cli"]
    assert QUANTIZE.candidates(names) == []


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.text("ab '\"\\$`;{}\n*é", min_size=1), st.sampled_from(["{model}", '"{model}"', "'{model}'"]))
def test_a_path_reaches_the_command_as_it_is(path, placeholder):
    filled = SHELL.fill(f"model=x; printf '%s|' \"it's\" {placeholder} ${{model}} '{{print}}'", {"model": path})
    assert subprocess.check_output(filled, shell=True).decode() == f"it's|{path}|x|{{print}}|"
