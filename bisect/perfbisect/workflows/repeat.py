"""The comparisons that show whether another machine has what a dossier found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from perfbisect.errors import UserError
from perfbisect.search import Change
from perfbisect.settings import EXCLUSIVE, ONLY_WHERE_OR_WHEN, Settings
from perfbisect.workflows.dossier import Dossier
from perfbisect.workflows.outcome import Bisection
from perfbisect.workflows.request import Options, Request
from perfbisect.workflows.triage.results import Compared, Explained
from perfbisect.workflows.triage.sides import WORKING_TREE

# A file has no say in which repository or cluster is used, or in what is written.
_ACCEPTED = Settings.model_fields.keys() - ONLY_WHERE_OR_WHEN - {"repo", "find"}


@dataclass(frozen=True)
class Rematch:
    request: Request
    there: Sequence[Mapping[str, Change]]
    """What was measured for each side but the first."""


def rematches(dossier: Dossier, own: Options) -> Iterator[Rematch]:
    """The options that are the user's `own` replace the file's, and those of the file that exclude them."""
    result = dossier.parts[0].result
    shas = [commit.sha for commit in result.commits]
    excluded = {one for pair in EXCLUSIVE for one, other in (pair, pair[::-1]) if other in own}

    def rematch(
        sides: Sequence[str], *there: Mapping[str, Change], options: Options = result.request.options
    ) -> Rematch:
        kept = {name: options[name] for name in options if name in _ACCEPTED - excluded}
        return Rematch(Request("compare", sides, {**kept, **own}), there)

    revisions = (*result.request.arguments, *result.request.options.get("bad", ()))
    if any(side.split()[:1] == [WORKING_TREE] for side in revisions):
        raise UserError("That job used a working tree, which is not in the file. Ask for it as a patch.")
    if isinstance(result, Bisection):
        for culprit in (*result.culprits, *result.slides):
            before = culprit.before or shas[shas.index(culprit.commits[0]) - 1]
            yield rematch([before[:12], culprit.commits[-1][:12]], culprit.changes)
        if not (result.culprits or result.slides):
            yield rematch([result.good[:12], result.bad[:12]], result.ends)
    elif isinstance(result, Compared):
        yield rematch(result.request.arguments, *(side.changes for side in result.sides))
    elif isinstance(result, Explained):
        yield rematch([sha[:12] for sha in shas], result.match.changes if result.match else {})
    elif result.clearest:
        yield rematch(
            [sha[:12] for sha in shas], result.cells[result.clearest.cell].changes, options=result.clearest.options
        )
    else:
        raise UserError("That sweep found no regression to repeat. The report has the command for the whole sweep.")
