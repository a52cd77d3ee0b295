import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.models.shape import bytes_per_token, default_shape
from perfbisect_engine.weights.checkpoint import Checkpoint
from perfbisect_engine.weights.convert import Conversion


@pytest.mark.parametrize("mebibytes", [0, 8, 32, 96, 384])
def test_the_default_model_just_exceeds_the_cache(mebibytes):
    shape = default_shape(mebibytes << 20)
    assert mebibytes < bytes_per_token(shape) / 2**20 < max(1.5 * mebibytes, 36)
    assert shape.hidden_size % 256 == shape.intermediate_size % 256 == 0


def test_the_default_model_has_a_largest_size():
    assert bytes_per_token(default_shape(1 << 40)) < 600e6


def test_the_key_follows_content_and_settings_but_not_location(project, folder):
    one, two = folder("one"), folder("two")
    models = project.models(model=str(one))
    assert (models.description, models.wants_quantizer) == ("one, Q4_0", True)
    assert project.models(model=str(two)).key == models.key
    assert project.models(model=str(one), converter="builtin").key != models.key
    floats = project.models(model=str(one), quant="f16")
    assert (floats.key != models.key, floats.wants_quantizer) == (True, False)
    (one / "model.safetensors").write_bytes((two / "model.safetensors").read_bytes()[:-1] + b"\0")
    assert project.models(model=str(one)).key != models.key


def test_a_ready_file_is_used_as_it_is(project, folder):
    Conversion(Checkpoint(folder("weights"))).write(file := project.root / "ready.gguf")
    models, end = project.models(model=str(file), quant="Q8_0"), project.commit(project.converter())
    assert models.choose_route([end]) == "Every revision loads ready.gguf as it is, so --quant does not apply."
    assert (models.file_for(end).path, models.wants_quantizer) == (file, False)
    assert (models.fixed_file, project.models().fixed_file) == (models.file_for(end), None)
    with pytest.raises(RevisionFailed, match="give --model the original weights"):
        models.choose_route([end, project.commit({}, loads="OLD1")])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "./missing"}, "no file or folder ./missing"),
        ({"model": "models/missing.gguf"}, "no file or folder"),
        ({"model": "project"}, "no weights"),
        ({"model": "shape.json"}, "only one file of a model"),
        ({"model": "project/.git/HEAD"}, "not a GGUF file"),
        ({"shape": "missing.json"}, "Cannot read missing.json"),
        ({"quant": "Q4"}, "no quantisation called Q4"),
    ],
)
def test_bad_settings_are_refused_at_once(project, monkeypatch, given, message):
    monkeypatch.chdir(project.root)
    with pytest.raises(UserError, match=message):
        project.models(**given)


def test_a_shape_too_large_for_the_disk(project):
    project.shape.write_text(json.dumps(json.loads(project.shape.read_text()) | {"hidden_size": 1 << 26}))
    with pytest.raises(UserError, match="GB free"):
        project.models()


def test_another_architecture_matters_only_to_our_writer(project, folder):
    (weights := folder("other")).joinpath("config.json").write_text('{"model_type": "mamba"}')
    assert "own converter and" in project.models(model=str(weights)).choose_route([project.commit(project.converter())])
    with pytest.raises(UserError, match="describes a mamba model"):
        project.models(model=str(weights), converter="builtin")


def test_a_downloaded_model_needs_no_network(project, folder, monkeypatch):
    repository = folder(f"hub/models--owner--tiny/snapshots/{'0' * 40}").parent.parent
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert project.models(model="owner/tiny").description == "tiny, Q4_0"
    shutil.rmtree(repository)
    with pytest.raises(UserError, match="cannot be downloaded"):
        project.models(model="owner/tiny")


class RefusingHub(BaseHTTPRequestHandler):
    """Answers with the error that the model is named after."""

    def do_HEAD(self):
        code = self.path.split("/")[2]
        self.send_response(404 if code == "EntryNotFound" else 401)
        self.send_header("X-Error-Code", code)
        self.end_headers()


def test_the_hubs_refusals_are_explained(tmp_path):
    script = """
from perfbisect_engine.weights import hub
for name in ("GatedRepo", "RepoNotFound", "EntryNotFound"):
    try:
        hub.download(f"owner/{name}", print)
    except hub.WeightsError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        gated, unknown, bare = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).splitlines()
        server.shutdown()
    assert "is gated" in gated
    assert "no such model" in unknown
    assert "no config.json" in bare


def test_importing_loads_no_heavy_library():
    script = "import sys, perfbisect.lab.models; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "gguf", "huggingface_hub", "sentencepiece"} & set(loaded)
