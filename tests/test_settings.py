import pytest

from perfbisect.errors import SettingsError
from perfbisect.settings import Settings, find_file, load, workloads


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("budget", "2s", 2),
        ("budget", "1h 30m", 5400),
        ("timeout", "250ms", 0.25),
        ("min_effect", "2.5%", 0.025),
        ("confidence", "0.95", 0.95),
        ("cpus", "0x1e", (1, 2, 3, 4)),
        ("cpus", "0-2,8", (0, 1, 2, 8)),
        ("metric", ("pp,tg", "pp"), ("pp", "tg")),
        ("quant", "q8_0", "Q8_0"),
        ("env", ("A=b=c",), {"A": "b=c"}),
        ("build_flags", "-DA='b c' -DD=1", ("-DA=b c", "-DD=1")),
    ],
)
def test_values_as_users_write_them(name, text, value):
    assert getattr(load({name: text}, None), name) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    file = tmp_path / "perfbisect.toml"
    file.write_bytes('bench = "./médir"\r\nmin-effect = "5%"\r\nn_gen = 8\r\n[env]\r\nA = 1\r\n'.encode(encoding))
    assert load({}, file) == Settings(bench="./médir", min_effect=0.05, n_gen=8, env={"A": "1"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "Did you mean 'threads'"),
        ("threads = 0", "threads in .* is 0"),
        ("threads = true", "no switch"),
        ("threads =", "line 1|end of"),
        ("n-gen = 8\nmodel = “a”\n", "line 2.*curly quotes"),
        ("n-gen\u00a0= 8", "no-break space"),
        ("budget = 2h", "in quotes"),
        ("good = 780e24", "in quotes"),
        (r'model = "C:\Users\me\m.gguf"', "single ones"),
        (r'model = "C:\temp\big.gguf"', "temp.*single ones"),
        (r'model = "models\new.gguf"', "model in .*single ones"),
        (r'bench = "build\release\tool.exe"', "release.*single ones"),
        (r'pattern = "\bspeed (.+)"', "speed.*single ones"),
        (r'bench = "a\u0000"', "NUL"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("a." * 30_000 + "a = 1", "nested too deeply", id="dotted"),
        pytest.param("#" * 70_000, "larger than 64 KB", id="large"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    (tmp_path / "perfbisect.toml").write_text(text, "utf-8")
    with pytest.raises(SettingsError, match=message):
        load({}, tmp_path / "perfbisect.toml")


def test_backslashes_that_are_meant(tmp_path):
    (file := tmp_path / "perfbisect.toml").write_text(
        r"""model = 'C:\temp\new.gguf'
        bench = "cd .\nprintf 'a \t b'"
        env = { FAST = true }"""
    )
    assert load({}, file) == Settings(model=r"C:\temp\new.gguf", bench="cd .\nprintf 'a \t b'", env={"FAST": "true"})


def test_the_name_that_notepad_gives_is_not_passed_over(tmp_path):
    (tmp_path / "perfbisect.toml.txt").touch()
    with pytest.raises(SettingsError, match="Rename it"):
        find_file(".")


def test_a_file_in_a_legacy_encoding_is_refused(tmp_path):
    (tmp_path / "perfbisect.toml").write_bytes('model = "modèles"\n\n'.encode("cp1252"))
    with pytest.raises(SettingsError, match="UTF-8"):
        load({}, tmp_path / "perfbisect.toml")


def test_the_command_line_adds_to_the_files_variables(tmp_path):
    (tmp_path / "perfbisect.toml").write_text("good = 2024-01-22\nenv = { A = 1, B = 2 }")
    loaded = load({"env": ("B=3",)}, tmp_path / "perfbisect.toml")
    assert (loaded.good, loaded.env) == ("2024-01-22", {"A": "1", "B": "3"})


def test_a_workload_outranks_the_shared_settings(tmp_path):
    (tmp_path / "m.gguf").touch()
    (tmp_path / "perfbisect.toml").write_text(
        'shape = "s.json"\nenv = { A = 1 }\n[nightly]\nsite = "out"\nbranch = "dev"\ncache-limit = "2 GiB"\n'
        '[nightly.workloads.usual]\n[nightly.workloads.own]\nmodel = "m.gguf"\nthreads = 1\nenv = { B = 2 }'
    )
    loaded = load({"threads": "4", "nightly": {"branch": "main"}}, tmp_path / "perfbisect.toml")
    nightly, (usual, own) = loaded.nightly, workloads(loaded).values()
    assert (nightly.branch, nightly.site, nightly.cache_limit) == ("main", str(tmp_path / "out"), 2 << 30)
    assert (usual.threads, usual.model, usual.env) == (4, None, {"A": "1"})
    assert (own.threads, own.model, own.shape, own.env) == (1, str(tmp_path / "m.gguf"), None, {"A": "1", "B": "2"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nightly = 1", "must be a table"),
        ("site = 'x'", r"belongs under \[nightly\]"),
        ("[nightly]\nthreads = 2", "belongs above the first table"),
        ("[nightly]\nbrnch = 'x'", "Did you mean 'branch'"),
        ("[nightly]\ncache-limit = 20", "nightly.cache-limit in .* is 20: write a size"),
        ("[[nightly.workloads]]\nthreads = 2", r"\[nightly.workloads.NAME\]"),
        ("[nightly.workloads.a]\nbudget = '1h'", "no setting called 'budget'"),
        ("[nightly.workloads.a]\nthreads = 0", "In the workload 'a', threads is 0"),
    ],
)
def test_a_mistake_in_the_nightly_table_is_named(tmp_path, text, message):
    (tmp_path / "perfbisect.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        workloads(load({}, tmp_path / "perfbisect.toml"))
