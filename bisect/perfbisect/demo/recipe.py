"""The commits of the demo's history, as edits to the engine's real source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from perfbisect.lab.history import Draft

FIRST, LAST = 1920, 1979
PACKAGE = "demo_engine"  # another name, so that the installed engine can never stand in for a revision


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str

    def reversed(self) -> "Edit":
        return Edit(self.file, self.new, self.old)

    def apply(self, files: Mapping[str, str]) -> dict[str, str]:
        path = f"{PACKAGE}/{self.file}"
        if self.old not in files[path]:
            raise LookupError(f"the demo's recipe expects {self.old!r} in {self.file}")
        return {path: files[path].replace(self.old, self.new)}


_TEAM = "kernels/_team.pyx"
_NEW_FORMAT = [Edit(file, '"layers.{', '"blk.{') for file in ("model.py", "weights/layout.py")]
_TYPO = Edit(_TEAM, "cdef void barrier(Worker* worker)", "cdef void barrier(Member* worker)")
_BACK_OFF = Edit(
    _TEAM,
    "            spin_hint()\n",
    "            for _round in range(128):  # each look at the flag pulls its cache line from the writer\n"
    "                spin_hint()\n",
)
# It adds no barrier, so the two slowdowns do not multiply. The check alone is too quick to stand out from noise.
_QUADRATIC_CHECK = Edit(
    "context.py",
    "        check_tokens(tokens, ",
    "        for end in range(len(tokens)):\n            check_tokens(list(map(np.int32, tokens[: end + 1])), ",
)

_CODE = {
    1936: ("gguf : name the tensors of a layer blk.N (breaking: convert your models again)", _NEW_FORMAT),
    1946: ("threads : rename Worker to Member", [_TYPO]),
    1949: ("threads : fix the build", [_TYPO.reversed()]),
    1952: ("threads : poll the barrier less often, to spare the memory bus", [_BACK_OFF]),
    1966: ("context : check a prompt as it grows, to stop at the first bad token", [_QUADRATIC_CHECK]),
}
_TOPICS = ("building", "converting", "quantisation", "sampling", "threads", "benchmarks", "the API")
_RELEASE_EVERY = 5  # commits; the others between the changes above touch only documents


def history(today: Mapping[str, str]) -> Iterator[Draft]:
    """From the files of a project that holds today's engine."""
    files = dict(today)
    for edit in _NEW_FORMAT:
        files |= edit.reversed().apply(files)
    yield Draft("Import the engine", f"b{FIRST}", dict(files))
    for number in range(FIRST + 1, LAST + 1):
        changed: dict[str, str] = {}
        if number in _CODE:
            subject, edits = _CODE[number]
            for edit in edits:
                changed |= edit.apply(files)
        elif number % _RELEASE_EVERY == 0:
            version = f"0.{(number - FIRST) // _RELEASE_EVERY}"
            subject, changed = f"release {version}", {"VERSION": f"{version}\n"}
        else:
            topic = _TOPICS[number % len(_TOPICS)]
            page = f"docs/{topic.removeprefix('the ').lower()}.md"
            subject, changed = f"docs : more on {topic}", {page: f"{files.get(page, '')}Revised for b{number}.\n"}
        files |= changed
        yield Draft(subject, f"b{number}", changed)
