"""What the evidence says about each gap. It steers the search; only comparisons convict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfbisect.search.evidence import Evidence
from perfbisect.search.lead import Lead
from perfbisect.search.ledger import Ledger, settle, steepest_stretch
from perfbisect.search.line import Line
from perfbisect.stats.changepoints import infer_steps
from perfbisect.stats.levels import Floats, Indices, fit_levels

_DOUBT = 0.04  # a gap that is less likely than this to hold a change is left alone
_DEAR_BUILD = 10  # in runs: beyond this, runs are so small a part of the wait that smaller doubts are worth them
_PRECISE = 0.25  # of the threshold: with a deviation this small, the estimate decides
_LONGEST_PAUSE = 1e4  # in runs: by then the machine's earlier level is forgotten
_WELL_MEASURED = 6  # runs of each end of a recovery, which no comparison will check
_SLIDE_TOLL = 0.1  # of the threshold: a gap that loses less does not extend a slide


@dataclass(frozen=True)
class Profile:
    """One metric, gap by gap. Sizes are changes of log rate, positive in the sought direction."""

    sizes: Floats
    deviations: Floats
    losses: Floats
    """The probability of a change that matters, in the sought direction."""
    gains: Floats
    """The same, in the other direction."""
    noise: float
    """The variance of one run."""
    ledger: Ledger


class Survey:
    """A view of the evidence at one moment. Each metric is fitted when it is first needed."""

    def __init__(self, evidence: Evidence, line: Line) -> None:
        self.evidence = evidence
        self.gaps = line.gaps(evidence.measured(), evidence.programs.keys(), evidence.skipped)
        self._doubt = _DOUBT / max(1, evidence.build_cost / _DEAR_BUILD) ** 0.5
        self._profiles: dict[str, Profile] = {}

    def profile(self, metric: str) -> Profile:
        if metric not in self._profiles:
            goal = self.evidence.goal
            places, programs, values, times = self._runs
            column = values[:, goal.metrics.index(metric)]
            levels = fit_levels(programs, column, times, int(places.max()) + 1, goal.threshold)
            steps = infer_steps(levels, places, np.array([gap.share for gap in self.gaps]), goal.threshold)
            sizes = goal.sign * steps.mean
            losses, gains = (steps.falls, steps.rises) if goal.sign < 0 else (steps.rises, steps.falls)
            ledger = settle(sizes, steps.deviation, goal.threshold, self.confirmed)
            self._profiles[metric] = Profile(sizes, steps.deviation, losses, gains, levels.noise.effective, ledger)
        return self._profiles[metric]

    @cached_property
    def _runs(self) -> tuple[Indices, Indices, Floats, Floats]:
        """The program at each place between gaps; and each run's program, log rates and time, in runs."""
        numbers: dict[str, int] = {}
        commits = [0, *(gap.after for gap in self.gaps)]
        places = [numbers.setdefault(self.evidence.programs[commit], len(numbers)) for commit in commits]
        samples = [sample for sample in self.evidence.samples if sample.program in numbers]
        pauses = np.abs(np.diff([sample.started for sample in samples]))
        usual = np.sort(pauses)[len(pauses) // 3] or 1.0  # builds can lie in half of the pauses
        times = np.append(0, np.clip(pauses / usual, 1, _LONGEST_PAUSE).cumsum())
        programs = np.array([numbers[sample.program] for sample in samples])
        return np.array(places), programs, np.array([sample.values for sample in samples]), times

    @cached_property
    def confirmed(self) -> dict[int, list[str]]:
        """The closed gaps that a comparison has convicted, by index, with the metrics in which it did."""
        found = {i: self.evidence.confirmed(gap.before, gap.after) for i, gap in enumerate(self.gaps) if gap.closed}
        return {index: metrics for index, metrics in found.items() if metrics}

    def lasts(self, index: int) -> bool:
        """Whether a confirmed change is still in effect at the end."""
        return any(index not in self.profile(metric).ledger.undone_by for metric in self.confirmed[index])

    def losses(self, metric: str) -> list[Lead]:
        """The gaps that may hold a lasting change of the sought kind and have no verdict, most rewarding first."""
        profile, ranked = self.profile(metric), []
        for index, gap in enumerate(self.gaps):
            comparison = self.evidence.comparison(gap.before, gap.after) if gap.closed else None
            cleared = comparison and not comparison.is_open(metric)
            if cleared or index in self.confirmed or index in profile.ledger.undone_by:
                continue
            if self._in_doubt(profile, index, profile.losses[index]):
                # Dividing by the time left makes the search finish one culprit before it turns to the next.
                lead = self._lead(profile, index, profile.losses[index])
                time_left = lead.runs_left + gap.builds * self.evidence.build_cost
                ranked.append((lead.probability * profile.ledger.left[index] / time_left, lead))
        return [lead for _, lead in sorted(ranked, key=lambda pair: -pair[0])]

    def recoveries(self, metric: str) -> list[Lead]:
        """The gaps that may take back part of a culprit's change, likeliest first.

        Such a gap may hold a full revert and a new culprit, and then the first one is not to blame for the end.
        """
        profile = self.profile(metric)
        ledger = profile.ledger
        matters = ledger.left > self.evidence.goal.threshold
        standing = [index for index in self.confirmed if matters[index]]
        exact = {gain for loss, gain in ledger.undone_by.items() if gain in ledger.reverts and not matters[loss]}
        leads = [
            self._lead(profile, index, profile.gains[index])
            for index in range(min(standing, default=len(self.gaps)) + 1, len(self.gaps))
            if index not in exact and self._in_doubt(profile, index, profile.gains[index])
        ]
        leads = [lead for lead in leads if not lead.gap.closed or lead.runs < _WELL_MEASURED]
        return sorted(leads, key=lambda lead: -lead.probability)

    def last_resort(self) -> Lead | None:
        """While nothing explains why the ends differ: the gap with the largest change, however small."""
        if self.slides or any(map(self.lasts, self.confirmed)):
            return None
        profile = self.profile(self.evidence.pursued[0])
        index = int(profile.ledger.left.argmax())
        return self._lead(profile, index, profile.losses[index])

    def _in_doubt(self, profile: Profile, index: int, probability: float) -> bool:
        precise = profile.deviations[index] < _PRECISE * self.evidence.goal.threshold
        return probability >= (0.5 if precise else self._doubt)

    def _lead(self, profile: Profile, index: int, probability: float) -> Lead:
        gap, threshold = self.gaps[index], self.evidence.goal.threshold
        mean, deviation = abs(float(profile.sizes[index])), float(profile.deviations[index])
        # Both are exact if the gap holds either one change of known size or none, and too large otherwise.
        size = min(mean / max(probability, self._doubt), mean + deviation**2 / (mean or threshold))
        runs = min(map(self.evidence.runs_of, (gap.before, gap.after)))
        return Lead(gap, min(float(probability), 1.0), max(size, threshold), deviation, profile.noise, runs, threshold)

    @cached_property
    def slides(self) -> list[tuple[int, int]]:
        """The confirmed changes between two commits that no gap between them accounts for."""
        slides: list[tuple[int, int]] = []
        # The ends come last: they differ in any case, and are a slide only when nothing narrower is.
        for before, after in reversed(self.evidence.compared):
            inside = self._inside(before, after)
            metrics = self.evidence.confirmed(before, after)
            if (
                len(inside) > 1
                and metrics
                and not any(index in self.confirmed for index in inside)
                and not any(before < end and start < after for start, end in slides)
                and not any(self.losses(metric) for metric in metrics)
                and self._is_gradual(inside, metrics)
            ):
                slides.append((before, after))
        return sorted(slides)

    def _is_gradual(self, inside: list[int], metrics: list[str]) -> bool:
        """Whether no step that matters explains the change, nor one gap that only just fails to."""
        profile = self.profile(metrics[0])
        if any(profile.losses[index] > 0.5 and profile.ledger.undone_by.get(index) not in inside for index in inside):
            return False
        sizes = profile.ledger.left[inside]
        return bool(sizes.sum() - sizes.max() > self.evidence.goal.threshold / 3)

    def _inside(self, before: int, after: int) -> list[int]:
        return [index for index, gap in enumerate(self.gaps) if before <= gap.before and gap.after <= after]

    def possible_slide(self, metric: str) -> tuple[int, int] | None:
        """Two commits between which small changes seem to add up to one that matters, not yet compared to the end."""
        threshold = self.evidence.goal.threshold
        profile = self.profile(metric)
        sizes = np.where(profile.losses + profile.gains > 0.5, -np.inf, profile.ledger.left)
        sizes[list(self.confirmed)] = -np.inf
        for before, after in self.evidence.compared:
            comparison = self.evidence.comparison(before, after)
            if comparison and comparison is not self.evidence.ends and not comparison.is_open(metric):
                sizes[self._inside(before, after)] = -np.inf
        stretch = steepest_stretch(sizes, _SLIDE_TOLL * threshold)
        if len(stretch) < 2 or sizes[stretch].sum() < threshold:
            return None
        pair = self.gaps[stretch[0]].before, self.gaps[stretch[-1]].after
        comparison = self.evidence.comparison(*pair)
        return None if comparison and not comparison.is_open(metric) else pair
