"""perfbisect as a player: the search that `perfbisect start` uses, with default settings."""

from world import COMMITS, METRICS, Answer, World

from perfbisect.search import Build, Built, Goal, Result, Search, Skipped, Timing


def play(world: World) -> Answer:
    search = Search(COMMITS, Goal(METRICS))
    while not isinstance(step := search.next(), Result):
        for commit in step.commits if isinstance(step, Build) else (step.commit,):
            started = world.cost
            if not isinstance(step, Build):
                rates = world.run(commit)
                search.record(Timing(commit, step.tag, started, world.cost - started, rates))
            elif world.build(commit):
                search.record(Built(commit, str(commit), world.cost - started))
            else:
                search.record(Skipped(commit, world.cost - started))
    return None if step.outcome == "inconclusive" else [found.commits for found in step.culprits + step.slides]
