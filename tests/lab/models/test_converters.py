"""Finding converters, telling them apart, and installing what they need."""

import zipfile
from pathlib import Path

import pytest

from perfbisect.lab.models.converters import converts_weights, find_converters


def found(root: Path, files: dict[str, str]):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return find_converters(root, "llama")


def publish(project, name: str, version: str, needs: str = "") -> None:
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(project.root / f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} {version}')")
        requires = f"Requires-Dist: {needs}\n" if needs else ""
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_scripts_are_judged_by_name():
    wanted = ["convert", "convert-hf-to-gguf", "convert_legacy_llama", "convert-llama-hf-to-gguf", "convert_to_tiny"]
    others = ["convert-lora-to-ggml", "convert-llama-ggml-to-gguf", "convert_hf_to_gguf_update", "convert-pth-to-ggml"]
    others += ["convert-falcon-hf-to-gguf", "convert-persimmon-to-gguf", "convert_model_to_hf"]
    assert [stem for stem in wanted + others if converts_weights(stem, "llama")] == wanted


def test_the_cheapest_comes_first(tmp_path):
    scripts = {"convert.py": "import torch", "tools/convert.py": "import numpy", "scripts/convert_model.py": "("}
    assert [c.name for c in found(tmp_path, scripts | {"tests/convert.py": ""})] == [*scripts][::-1]


def test_only_imports_that_always_run_are_needed_at_the_start(tmp_path):
    script = (
        "import os, numpy.linalg\nfrom own import a\nif TYPE_CHECKING:\n import torch\ndef f():\n import late, tqdm"
    )
    (converter,) = found(tmp_path, {"convert.py": script, "own/a.py": "import yaml", "late.py": "import jax"})
    assert converter.script.packages == {"numpy", "yaml"}


@pytest.mark.parametrize(
    ("changed", "matters"),
    [("lib/own.py", True), ("data/format.json", True), ("lib/other.py", False), ("README.md", False)],
)
def test_the_key_follows_what_the_script_imports_or_names(tmp_path, changed, matters):
    script = "sys.path.append('../lib')\ndef f():\n import own\nopen('format.json'), open('README.md')"
    (before,) = found(tmp_path, {"tools/convert.py": script, "lib/own.py": "", changed: "1"})
    (after,) = found(tmp_path, {changed: "2"})
    assert (before.key != after.key) == matters


def test_only_imported_packages_are_installed_at_their_pins_and_revisions_share_them(project):
    for name, version in (("numpy", "1.24"), ("numpy", "2.0"), ("late", "1.0")):
        publish(project, name, version)
    requirements = "--extra-index-url file:///missing\nnumpy==1.24  # pinned\ntorch~=2.1\nlate"
    imports = "import numpy\ndef f():\n import late\nf()"
    good = project.commit(project.converter(before=imports) | {"requirements/requirements-convert.txt": requirements})
    bad = project.commit(project.converter("GGUF", before=imports))
    assert "own converter and" in project.models().choose_route([good, bad])
    assert (project.count("numpy 2.0"), project.count("late 1.0")) == (0, 2)
    assert len(list(project.home.cache.glob("model-environments/*/venv"))) == 2  # without `late`, and with it


def test_a_pin_without_a_wheel_keeps_its_major_version(project):
    publish(project, "numpy", "1.26")
    publish(project, "numpy", "2.0")
    end = project.commit(project.converter(before="import numpy") | {"requirements.txt": "numpy~=1.24.4"})
    project.models().choose_route([end])
    assert project.count("numpy 1.26") == 1


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("torch", "needs torch, which only --converter revision installs"),
        ("wrapper", "installing wrapper"),
        ("stranger", "the revision's requirements do not list"),
        ("tiktoken", "installing tiktoken"),
    ],
)
def test_what_may_not_or_cannot_be_installed_leads_to_our_writer(project, module, reason):
    for name, needs in (("torch", ""), ("wrapper", "torch"), ("stranger", "")):
        publish(project, name, "1.0", needs)
    end = project.commit(project.converter(before=f"import {module}") | {"requirements.txt": "torch\nwrapper"})
    sentence = project.models().choose_route([end])
    assert "GGUF writer" in sentence
    assert reason in sentence


def test_torch_is_installed_on_request(project):
    publish(project, "torch", "2.1")
    project.models(converter="revision").choose_route([project.commit(project.converter(before="import torch"))])
    assert project.count("torch 2.1") == 1
