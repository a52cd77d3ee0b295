import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner, Result

from perfbisect.readers import read
from perfbisect_engine import Engine, Sampler, bounds
from perfbisect_engine.cli import engine


@pytest.fixture
def call(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text("hello to the world " * 30)
    files = {"MODEL": tiny("F16"), "SMALL": tiny("Q4_0"), "FOLDER": tiny("F16").parent}
    files["SHARD"] = files["FOLDER"] / "model.safetensors"

    def call(line: str, status: int = 0) -> Result:
        result = CliRunner().invoke(
            engine, [str(files.get(word, word)) for word in line.split()], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return call


def test_run_prints_text_and_timings_that_the_driver_reads(call):
    result = call("run -m MODEL -p hello -n 9 -t 1 -b 1 -s 1 --ignore-eos")
    assert result.stdout.startswith("hello")
    assert "system_info: n_threads = 1 /" in result.stderr
    assert {each.metric: each.tokens for each in read(result.stderr)} == {"load": None, "sample": 9, "pp": 2, "tg": 8}


def test_run_writes_the_same_text_however_it_loads_and_flushes(call, tiny):
    text = "".join(Engine(tiny("F16")).generate("hello", 200, Sampler(seed=1), ignore_eos=True))
    for flag in ("", "--no-mmap"):
        shown = call(f"run -m MODEL -p hello -n 200 -s 1 --ignore-eos {flag}").stdout_bytes
        assert shown.decode().replace(os.linesep, "\n") == f"hello{text}\n"


def test_run_says_when_the_context_is_full(call):
    assert "context of 8 tokens is full" in call("run -m MODEL -c 8 --ignore-eos").stderr


@pytest.mark.parametrize("style", ["md", "csv", "json", "jsonl"])
def test_the_driver_reads_every_output_of_bench(call, style):
    found = read(call(f"bench -m MODEL -p 8,0 -n 4 -d 0,5 -t 1 -r 2 -o {style}").stdout)
    expected = [(metric, tokens, depth, 1) for depth in (0, 5) for metric, tokens in (("pp", 8), ("tg", 4))]
    assert [(each.metric, each.tokens, each.depth, each.threads) for each in found] == expected


def test_bench_runs_every_combination(call):
    rows = list(csv.DictReader(call("bench -m MODEL -m SMALL -p 0 -n 2 -t 1,99 -b 1 -b 4 -o csv").stdout.splitlines()))
    assert len({(row["model_type"], row["n_threads"], row["n_batch"]) for row in rows}) == len(rows) == 8


def test_bench_counts_the_tokens_of_all_sequences(call):
    (row,) = json.loads(call("bench -m SMALL -p 0 -n 0 -pg 5,3 -np 4 -r 1 --limits -o json").stdout)
    assert row["avg_ts"] == pytest.approx(32e9 / row["samples_ns"][0])
    assert {"compute_share", "bandwidth_share"} < set(row)


def test_perplexity(call):
    assert call("perplexity -m MODEL -f text.txt -c 32 --chunks 2").stdout.count("[") == 2


def test_quantising_a_conversion_equals_converting_to_that_type(call, tmp_path):
    call("convert FOLDER direct.gguf --quant q4_0")
    call("quantize MODEL later.gguf Q4_0")
    assert (tmp_path / "direct.gguf").read_bytes() == (tmp_path / "later.gguf").read_bytes()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run -m absent.gguf", 1, "Cannot read absent.gguf"),
        ("run -m text.txt", 1, "not a GGUF file"),
        ("run -m FOLDER", 1, "is a folder"),
        ("run -m MODEL -f text.txt -c 16", 1, "do not fit in the context of 16"),
        ("run -m MODEL -f absent.txt", 1, "Cannot read absent.txt"),
        ("run -m MODEL -f text.txt -p a", 2, "not both"),
        ("run -m MODEL --top-p 3", 2, "top-p must be from 0 to 1"),
        ("run -m MODEL -c 99999999999", 1, "context size must be"),
        ("run -m MODEL -C zz", 2, "write a mask"),
        ("run -m MODEL -C 8000-8000", 1, "CPUs"),
        ("run -m MODEL -C 3", 2, "0x3 for a mask, or 3-3"),
        ("run -m MODEL -C 1-0", 2, "lower end first"),
        ("run -m MODEL -ngl 99", 2, "runs on the CPU"),
        ("run -m MODEL -fa -nkvo", 2, "-nkvo"),
        ("bench -m MODEL -mmp 1", 2, "only 0"),
        ("bench -m MODEL -ctk q8_0", 2, "only f16"),
        ("bench -m MODEL -fa 0,1", 2, "is not one of"),
        ("bench -m MODEL -m absent.gguf -o json", 1, "Cannot read absent.gguf"),
        ("perplexity -m MODEL -f text.txt --chunks 0", 2, "nothing to score"),
        ("bench -m MODEL -p 0 -n 0", 2, "nothing to time"),
        ("bench -m MODEL -t 1,,2", 2, "not a list"),
        ("bench -m MODEL -pg 3", 2, "two numbers"),
        ("perplexity -m MODEL -f text.txt", 1, "one chunk needs 512"),
        ("convert ./absent out.gguf", 1, "no folder"),
        ("convert MODEL out.gguf", 1, "is a file"),
        ("convert FOLDER absent/out.gguf", 1, "Cannot write"),
        (f"convert FOLDER {'x' * 300}", 1, "Cannot write"),
        (f"run -m {'x' * 300}", 1, "Cannot read"),
        ("convert FOLDER SHARD", 1, "another name"),
        ("convert FOLDER .", 1, "not a regular file"),
        ("quantize SMALL out.gguf Q8_0", 1, "quantised already"),
        ("quantize MODEL MODEL Q8_0", 1, "another name"),
        ("quantize MODEL out.gguf Q4_K_M", 2, "is not one of"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(call, tmp_path, line, status, message):
    result = call(line, status)
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["text.txt"]


@pytest.mark.parametrize(("line", "also"), [("--help", {"numpy"}), ("bench -m {} -p 1 -n 1", set())])
def test_starting_imports_nothing_slow(tiny, line, also):
    command = [sys.executable, "-X", "importtime", "-m", "perfbisect_engine", *(w.format(tiny()) for w in line.split())]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert not imported & {"scipy", "gguf", "regex", "pydantic", "psutil", "perfbisect", *also}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (r"-p a\n\t\\n\xc3\xa9\q", "a\n\t\\né\\q"),
        (r"-p a\n -e", "a\n"),
        (r"-p a\n --no-escape", r"a\n"),
        ("-p --top_k", "--top_k"),
        ("-p -name", "-name"),
    ],
)
def test_the_prompt_as_read(call, arguments, shown):
    assert call(f"run -m MODEL -n 0 {arguments}").stdout == shown + "\n"


@pytest.mark.parametrize(
    "line",
    [
        "run -n 2 -ngl 0 -no-cnv -fa -ub 64 -t -1 --temp -1 --top_k -1 --min-p 0.1 --no-mmap",
        "bench -p 2 -n 0 -r 1 -fa 1 -mmp 0 -ngl 0",
        "bench -p 2 -n 0 -r 1 -pg 0,0 -fa 0 -ctk f16 -ctv f16 --no-warmup",
        "perplexity -f text.txt -c 32 --chunks -1 -fa",
    ],
)
def test_flags_of_llama_cpp(call, line):
    assert "-fa changes nothing" in call(f"{line} -m MODEL").stderr


def test_the_table_shows_how_many_threads_ran(call):
    assert "running" not in call("bench -m MODEL -p 2 -n 0 -r 1 -t 1").stdout
    table = call("bench -m MODEL -p 2 -n 0 -r 1 -t 9999").stdout
    headings, _, row = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    assert int(row[headings.index("running")]) <= os.cpu_count()
    assert [each.threads for each in read(table)] == [9999]


def test_ctrl_c_in_bench_leaves_whole_json(call, monkeypatch):
    def measure(_context, test, *_):
        if test.n_gen:
            raise KeyboardInterrupt
        return [1000]

    monkeypatch.setattr("perfbisect_engine.bench.timing.measure", measure)
    assert len(json.loads(call("bench -m MODEL -p 2 -n 2 -o json", 130).stdout)) == 1


def test_sigterm_leaves_no_draft(call, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "perfbisect_engine.weights.requantize.requantize", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    call("quantize MODEL out.gguf Q8_0", 143)
    assert [file.name for file in tmp_path.iterdir()] == ["text.txt"]


def test_only_this_machines_drafts_are_swept(call, tmp_path):
    others = [tmp_path / name for name in (".out.gguf.20270102.part", ".out.gguf.0123abcd-20270102.part")]
    for file in others:
        file.touch()
    call("quantize MODEL out.gguf Q8_0")
    assert all(file.exists() for file in others)


def test_no_part_of_the_source_is_overwritten(call, tiny, tmp_path):
    for part in (1, 2):
        (tmp_path / f"s-0000{part}-of-00002.gguf").write_bytes(tiny("F16").read_bytes())
    assert "is being read" in call("quantize s-00001-of-00002.gguf s-00002-of-00002.gguf Q8_0", 1).stderr


_INTERRUPTED = """
import os, resource, signal, sys
from perfbisect_engine.cli import main
limit, fate = int(sys.argv.pop()), sys.argv.pop()
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
if fate == "killed":
    signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("fate", ["killed", "full"])
@pytest.mark.parametrize("line", ["convert {0.parent} out.gguf", "quantize {0} out.gguf Q8_0"])
def test_a_write_that_is_cut_short_keeps_the_old_file(call, tiny, tmp_path, line, fate):
    (out := tmp_path / "out.gguf").write_text("old")
    words = [word.format(tiny("F16")) for word in line.split()]
    command = [sys.executable, "-Bc", _INTERRUPTED, *words, fate, "60000"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == (1 if fate == "full" else -signal.SIGKILL)
    assert result.stderr.startswith("Error: Cannot write out.gguf") == (fate == "full")
    assert out.read_text() == "old"
    assert len(list(tmp_path.glob(".out.gguf.*"))) == (fate == "killed")
    call("quantize MODEL out.gguf Q8_0")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.gguf", "text.txt"]


def test_text_past_the_limits_is_never_encoded(call, tmp_path, monkeypatch):
    monkeypatch.delattr("perfbisect_engine.tokenizer.Tokenizer.encode")
    (tmp_path / "text.txt").write_text("a" * 1_000_000)
    assert "1000000 characters do not fit" in call("run -m MODEL -f text.txt", 1).stderr
    os.truncate(tmp_path / "text.txt", bounds.TEXT_BYTES + 1)
    assert "over the limit of 16 MiB" in call("perplexity -m MODEL -f text.txt", 1).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["run -p a -n 1", "bench -p 1 -n 0 -r 1 -o json"])
def test_a_full_disk_gets_one_message(tiny, line):
    command = [sys.executable, "-m", "perfbisect_engine", *line.split(), "-m", tiny()]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Cannot write the output")
