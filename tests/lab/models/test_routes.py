from concurrent.futures import ThreadPoolExecutor

import pytest

from perfbisect.errors import RevisionFailed
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.models import files

BROKEN = {"convert.py": "raise ValueError('cannot read /some/where/model.safetensors')"}


def stored(project):
    return list(project.home.cache.glob("models/*/model.*"))


def test_a_change_of_format_in_mid_range_converts_once_on_each_side(project):
    line = [
        project.commit(project.converter("OLD1"), loads="OLD1"),
        project.commit({"main.c": "1", "format-py/container/unused.py": ""}, loads="OLD1"),
        project.commit(project.converter("NEW2"), loads="NEW2"),
        project.commit({"main.c": "2"}, loads="NEW2"),
    ]
    models = project.models()
    assert "each revision's own converter and quantised to Q4_0" in models.choose_route([line[0], line[-1]])
    contents = [models.file_for(revision).path.read_bytes() for revision in line]
    assert [data[:8] + data[-4:] for data in contents] == 2 * [b"OLD1 f16Q4_0"] + 2 * [b"NEW2 f16Q4_0"]
    assert (project.count("CONVERTED"), project.count("QUANTISED")) == (2, 2)


def test_equal_bytes_have_one_path_even_if_the_converter_records_its_paths(project):
    good = project.commit(project.converter())
    bad = project.commit(project.converter(before="# a comment"), build="another")
    models = project.models()
    models.choose_route([good, bad])
    assert models.file_for(good) == models.file_for(bad)
    assert (project.count("CONVERTED"), project.count("QUANTISED"), len(stored(project))) == (2, 2, 2)


def test_the_users_folder_is_left_alone(project, folder):
    weights = folder("mine")
    before = {file: file.read_bytes() for file in weights.iterdir()}
    end = project.commit(project.converter(before="import sys; open(sys.argv[1] + '/config.json', 'w')"))
    assert "own converter and" in project.models(model=str(weights)).choose_route([end])
    assert {file: file.read_bytes() for file in weights.iterdir()} == before


def test_a_converter_that_fails_at_one_end_is_used_at_neither(project):
    good, bad = project.commit(project.converter()), project.commit(BROKEN)
    models = project.models()
    sentence = models.choose_route([good, bad])
    assert "perfbisect's GGUF writer" in sentence
    assert f"at {bad.sha[:9]}, convert.py exited with status 1: ValueError: cannot read model.safetensors" in sentence
    assert models.file_for(good).path.read_bytes()[:4] == b"GGUF"


def test_a_converter_whose_file_does_not_load_gives_way(project):
    end = project.commit(project.converter("JUNK"))
    assert "the benchmark exited with status 1" in project.models().choose_route([end])


def test_the_next_candidate_is_tried_and_kept(project):
    second = "import sys; open(sys.argv[2], 'w').write('NEW2' + open(sys.argv[1] + '/model.safetensors', 'rb').name)"
    end = project.commit(project.converter("JUNK") | {"tools/convert_hf_to_new.py": second}, loads="NEW2")
    for models in (project.models(), project.models()):
        assert "own converter and" in models.choose_route([end])
        assert models.file_for(end).path.read_bytes()[:4] == b"NEW2"


def test_a_revision_off_the_route_is_skipped(project):
    good = project.commit(project.converter())
    without_quantizer = project.commit({}, quantizer=None)
    broken = project.commit(BROKEN)
    without_converter = project.commit({"convert.py": None})
    models = project.models()
    models.choose_route([good, project.commit(project.converter())])
    for revision, reason in (
        (without_quantizer, "no quantiser"),
        (broken, "ValueError"),
        (without_converter, "no conv"),
    ):
        with pytest.raises(RevisionFailed, match=reason):
            models.file_for(revision)


def test_a_quantiser_that_only_one_end_has_is_not_used(project):
    good, bad = project.commit({}, quantizer=None), project.commit({})
    models = project.models()
    assert "GGUF writer, straight to Q4_0" in models.choose_route([good, bad])
    assert models.file_for(good) == models.file_for(bad)


@pytest.mark.parametrize(
    ("magic", "quant", "said", "start"),
    [
        ("OLD1", "Q8_0", "own converter, straight to Q8_0", b"OLD1 q8_0"),
        ("OLD1", "F32", "own converter, straight to F32", b"OLD1 f32"),
        ("OLD1", "Q4_0", "it does not offer Q4_0", b"OLD1 f16"),
        ("GGUF", "Q4_0", "GGUF writer, straight to Q4_0", b"GGUF\3"),
    ],
)
def test_without_a_quantiser(project, magic, quant, said, start):
    end = project.commit(project.converter(magic), quantizer=None)
    models = project.models(quant=quant)
    assert said in models.choose_route([end])
    assert models.file_for(end).path.read_bytes().startswith(start)


def test_a_quantiser_that_takes_only_numbers(project):
    end = project.commit({}, quantizer="import sys; n = int(sys.argv[3]); open(sys.argv[2], 'w').write(f'GGUF{n}')")
    models = project.models(quant="Q8_0")
    models.choose_route([end])
    assert models.file_for(end).path.read_text() == "GGUF7"


def test_the_converter_setting_forces_a_route(project):
    good, bad = project.commit(project.converter()), project.commit(BROKEN)
    assert "GGUF writer" in project.models(converter="builtin").choose_route([good])
    assert project.count("CONVERTED") == 0
    with pytest.raises(RevisionFailed, match="ValueError") as failure:
        project.models(converter="revision").choose_route([good, bad])
    assert failure.value.log == project.log


def test_when_no_route_works_both_reasons_are_given(project):
    with pytest.raises(RevisionFailed, match=r"it has no converter; .* Q4_K_M needs a quantize program"):
        project.models(quant="Q4_K_M").choose_route([project.commit({}, quantizer=None)])


def test_a_resumed_job_runs_nothing(project):
    ends = [project.commit(project.converter()), project.commit(BROKEN)]
    first, second = project.models(), project.models()
    answers = (first.choose_route(ends), first.file_for(ends[0]))
    project.log.unlink()
    assert (second.choose_route(ends), second.file_for(ends[0])) == answers
    assert not project.log.exists()


def test_the_patch_reaches_the_converter(project):
    end = project.commit(project.converter("OLD1"), loads="NEW2")
    name, end_of_file = "format-py/container/magic.py", "\\ No newline at end of file"
    lines = [f"--- a/{name}", f"+++ b/{name}", "@@ -1 +1 @@", "-MAGIC = b'OLD1'", end_of_file, "+MAGIC = b'NEW2'", ""]
    (patch := project.root / "fix.patch").write_text("\n".join(lines))
    assert "own converter and" in project.models(patch=patch).choose_route([end])


def test_large_drafts_do_not_pile_up_and_are_made_again_at_need(project, monkeypatch):
    monkeypatch.setattr(files, "DRAFT_BYTES", 0)
    line = [project.commit(project.converter(f"OLD{n}")) for n in range(1, 5)]
    models = project.models()
    models.choose_route(line[:1])
    made = [models.file_for(revision) for revision in line]
    assert len(stored(project)) == len(line) + 2
    assert models.file_for(project.commit(project.converter("OLD1"))) == made[0]
    assert project.count("CONVERTED") == 4
    assert models.file_for(project.commit({}, build="another")) == made[0]
    assert project.count("CONVERTED") == 5


def test_a_damaged_file_is_made_again(project):
    end, models = project.commit({}), project.models()
    models.choose_route([end])
    path = models.file_for(end).path
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    assert models.file_for(end).path.read_bytes() == whole


def test_threads_share_one_conversion(project):
    end, models = project.commit(project.converter()), project.models()
    models.choose_route([end])
    later = [project.commit(project.converter("NEW2")) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(models.file_for, later))) == 1
    assert project.count("CONVERTED") == 2


def test_a_cancelled_conversion_leaves_nothing(project):
    end, models = project.commit({}), project.models()
    end.shell.cancel.set()
    with pytest.raises(Cancelled):
        models.choose_route([end])
    assert not list(project.home.cache.rglob("*.gguf"))
    end.shell.cancel.clear()
    models.choose_route([end])
