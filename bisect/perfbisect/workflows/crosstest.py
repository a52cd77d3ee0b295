"""Where the model file changed along with the program, which of the two is to blame."""

from perfbisect.lab.lab import Subject
from perfbisect.workflows.inquiry import compare
from perfbisect.workflows.outcome import Cause
from perfbisect.workflows.study import Study


def cross_test(study: Study, before: str, after: str) -> Cause | None:
    """Change one at a time, in whichever order gives a program and a file that work together."""
    old, new = Subject(before), Subject(after)
    if study.lab.ready(old).model == study.lab.ready(new).model:
        return None
    orders = {Subject(after, before): ("program", "model"), Subject(before, after): ("model", "program")}
    for mixed, order in orders.items():
        outcomes = {}
        for changed, pair in zip(order, ((old, mixed), (mixed, new)), strict=True):
            outcomes[changed] = compare(study, *pair, f"Changing only the {changed}").outcome
            if outcomes[changed] == "inconclusive":  # that program does not load that file
                break
        else:
            if outcomes["program"] == outcomes["model"]:
                return "both"
            return "program" if outcomes["program"] == "found" else "model"
    return "inseparable"
