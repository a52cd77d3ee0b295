"""What differs between two revisions besides their source: flags, features, libraries, memory and the model file."""

from collections import Counter
from collections.abc import Collection, Iterator

from perfbisect.lab.builders import Build
from perfbisect.lab.footprint import Footprint, footprint
from perfbisect.lab.lab import Subject
from perfbisect.lab.models import ModelFile
from perfbisect.progress import counted, listed
from perfbisect.readers import differences as context_differences
from perfbisect.workflows.study import Study
from perfbisect.workflows.triage.results import Difference

_NOT_FEATURES = ("build", "commit", "model")
_NOTABLE_MEMORY = 0.05, 4 << 20  # a share and a number of bytes, both of which a change must exceed


def differences(study: Study) -> Iterator[Difference]:
    """Of the study's second end against its first."""
    subjects = [Subject(sha) for sha in study.ends]
    old, new = map(study.lab.ready, subjects)
    yield from _compilation(old.build, new.build)
    study.job.progress.step("Looking at the running programs")
    yield from _running(*(footprint(study.lab, subject, study.workload, study.timeout) for subject in subjects))
    if old.model and new.model:
        yield _model(old.model, new.model)


def _compilation(old: Build, new: Build) -> Iterator[Difference]:
    if not (old.flags or new.flags):
        return
    files_by_change: dict[str, list[str]] = {}
    for file in sorted(old.flags.keys() & new.flags.keys()):
        if change := _gained_and_lost(old.flags[file], new.flags[file]):
            files_by_change.setdefault(change, []).append(file)
    for change, files in files_by_change.items():
        yield Difference("compiler flags", f"{change}, in {listed(files)}", True)
    if not files_by_change:
        yield Difference("compiler flags", "the same", False)
    if change := _gained_and_lost(old.flags, new.flags):
        yield Difference("compiled files", change, True)


def _running(old: Footprint, new: Footprint) -> Iterator[Difference]:
    if old.context and new.context and old.context.features and new.context.features:
        changed = [each for each in context_differences(old.context, new.context) if each.name not in _NOT_FEATURES]
        text = "; ".join(f"{name} went from {before} to {after}" for name, before, after in changed)
        yield Difference("system_info", text or "the same", bool(changed))
    else:
        yield Difference("system_info", "not printed by this benchmark", False)
    if old.libraries and new.libraries:
        change = _gained_and_lost(old.libraries, new.libraries)
        yield Difference("libraries", change or "the same", bool(change))
    if old.memory and new.memory:
        notable = abs(new.memory - old.memory) > max(_NOTABLE_MEMORY[0] * old.memory, _NOTABLE_MEMORY[1])
        yield Difference("peak memory", f"{old.memory / 2**20:,.0f} MiB, then {new.memory / 2**20:,.0f} MiB", notable)


def _model(old: ModelFile, new: ModelFile) -> Difference:
    if old == new:
        return Difference("model file", "the same bytes", False)
    before, after = old.tensor_types(), new.tensor_types()
    retyped = Counter((before[name], after[name]) for name in before if after.get(name, before[name]) != before[name])
    parts = [
        " bytes, then ".join(f"{file.path.stat().st_size:,}" for file in (old, new)),
        *(f"{counted(count, 'tensor')} went from {was} to {now}" for (was, now), count in retyped.most_common()),
        before and after and _gained_and_lost(before, after),
    ]
    return Difference("model file", "; ".join(part for part in parts if isinstance(part, str) and part), True)


def _gained_and_lost(old: Collection[str], new: Collection[str]) -> str:
    sides = {"gained": sorted({*new} - {*old}), "lost": sorted({*old} - {*new})}
    return " and ".join(f"{verb} {listed(names)}" for verb, names in sides.items() if names)
