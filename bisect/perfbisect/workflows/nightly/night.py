"""One night: fetch, measure, bisect what showed, and tidy up."""

import contextlib
import time
from collections.abc import Mapping
from datetime import date

from rich.filesize import decimal

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import fetching
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.kit import Kit
from perfbisect.progress import Progress, counted
from perfbisect.settings import workloads
from perfbisect.workflows.job import Job, open_job
from perfbisect.workflows.nightly import ledger, references, yardsticks
from perfbisect.workflows.nightly.conditions import conditions
from perfbisect.workflows.nightly.leads import Leads
from perfbisect.workflows.nightly.logbook import Logbook
from perfbisect.workflows.nightly.measuring import Measuring, measure
from perfbisect.workflows.nightly.outcome import Tally
from perfbisect.workflows.nightly.records import News, Night
from perfbisect.workflows.upkeep import keep_within

_BROKEN_NIGHTS = 3  # in a row before it is news; most breaks are mended within a day
_LONG_GAP = 3  # days; a weekend off is not worth a notice


def run_night(book: Logbook, progress: Progress) -> tuple[Night, Tally]:
    state, settings = book.state, book.settings
    named = workloads(settings)
    night = _fetch(book, progress)
    head = night.head.sha
    references.follow(book, night, named, progress)

    tally = Tally.of_new_commits(book.repository, [state.tracks[name].references.last for name in named], head)
    kits = {
        name: Kit.assemble(
            own, book.home, book.repository, [*state.tracks[name].references.against(head), head], progress
        )
        for name, own in named.items()
    }
    # With the day in its key, an interrupted night resumes that day and never with another night's runs.
    key = key_of(book.key, night.number, head, date.today(), [kit.traits for kit in kits.values()])
    due = [name for name, kit in kits.items() if _is_due(book, name, kit, head)]
    if due or state.pending:
        with open_job(key, next(iter(kits.values())), names=("nightly", f"{state.branch} {head[:9]}")) as job:
            night.job = job.row.id
            job.note(f"night {night.number}")
            jobs = {name: job.using(kit) for name, kit in kits.items()}
            _measure(book, night, {name: jobs[name] for name in due})
            book.save(night)
            with contextlib.suppress(Cancelled):
                Leads(book, night, jobs, tally).follow()
            tally.add_job(job)
            job.note(f"finished: night {night.number}")
    ledger.accept_listed(state, settings.nightly.accepted)
    book.save(night)
    _prune(book, night)
    book.save(night)
    return night, tally


def _fetch(book: Logbook, progress: Progress) -> Night:
    state = book.state
    progress.step(f"Fetching {state.branch}")
    head = fetching.newest(book.repository, state.branch, book.settings.nightly.fetch, references.known(state))
    _check_not_stale(book, head)
    before = next(iter(book.latest(1)), None)
    night = Night(before.number + 1 if before else 1, time.time(), book.repository.commit(head.sha), book.machine)
    progress.event(f"{state.branch} is at {night.head.name} {head.source}")
    if head.unpushed:
        progress.event(f"This leaves out {counted(head.unpushed, 'unpushed commit')}, which --no-fetch would measure")
    if before and (days := int((night.started - before.started) / 86400)) > _LONG_GAP:
        night.notice(f"The last run was {counted(days, 'day')} ago. Tonight covers all the commits since.")
    return night


def _check_not_stale(book: Logbook, head: fetching.Head) -> None:
    """A fetch moves no ref, so the clone's own branch falls behind. That must not pass for a force-push."""
    state = book.state
    if not head.is_fetched and state.fetched and not book.repository.is_ancestor(state.fetched, head.sha):
        raise UserError(
            f"The last night measured {state.fetched[:9]} from the remote, and {state.branch} in this clone does not"
            f" have that commit. Merge it (git pull, or git merge {state.fetched[:9]}), or take the branch from the"
            " remote again."
        )
    state.fetched = head.sha if head.is_fetched else None


def _is_due(book: Logbook, name: str, kit: Kit, head: str) -> bool:
    track = book.state.tracks[name]
    return track.references.last != head or track.is_repinned or track.conditions != conditions(kit)


def _measure(book: Logbook, night: Night, jobs: Mapping[str, Job]) -> None:
    if not jobs:
        return
    each = [Measuring(name, job, book.state, night) for name, job in jobs.items()]
    with contextlib.suppress(Cancelled):
        measure(each, leave_time=bool(book.state.pending))
    with contextlib.suppress(Cancelled):
        yardsticks.consult(each, book.state, night, book.settings.nightly.yardstick)
    for one in each:
        one.conclude()
    night.status = "broken" if any(one.is_broken for one in each) else "measured"
    if night.status == "measured" and len(night.readings) < len(each):
        night.status = "unfinished"
    earlier = [*reversed([before.status == "broken" for before in book.latest(_BROKEN_NIGHTS)]), False]
    if night.status == "broken" and earlier.index(False) == _BROKEN_NIGHTS - 1:
        book.state.news.append(News("broken", _BROKEN_NIGHTS))


def _prune(book: Logbook, night: Night) -> None:
    limit, home = book.settings.nightly.cache_limit, book.home
    limit = book.settings.cache_limit if limit is None else limit
    # A bisection that goes on tomorrow would have to make its builds again, and the summary may name a log.
    unfinished = {each.sha for p in book.state.pending for each in book.repository.line(p.lead.good, p.lead.bad)}
    builds = [folder for folder in home.shelf("builds").root.glob("*-*") if folder.name.partition("-")[0] in unfinished]
    if (left := keep_within(home, limit, [*builds, *home.logs.glob(f"{night.head.sha[:12]}-*")], book.key)) > limit:
        night.notice(f"The cache holds {decimal(left)} that is in use, over --cache-limit of {decimal(limit)}.")
