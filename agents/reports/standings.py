"""Each agent's final policies beside the first agent's, and what a reader of those figures must know."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from agents.reports.curves import Curve
from agents.scoring.statistics import (
    UNKNOWN,
    Interval,
    difference_interval,
    interquartile_mean,
    mean_interval,
    standard_error,
)

Basis = Literal["paired", "unpaired", "capped", "unconverged"]

RUNS_FOR_A_BOOTSTRAP = 10  # with fewer, its interval misses far more often than 1 time in 20


class Standing(NamedTuple):
    """One agent's final policies, beside the first agent's. Intervals are at 95%.

    Attributes:
        agent: Its label.
        mean_lines: The mean lines a game.
        std_error: The standard error of that mean.
        difference: Its mean lines less the first agent's.
        difference_low: The lower end of that difference's interval.
        difference_high: The upper end.
        replications: The number of runs.
        calls: The mean calls that a run made while learning.
        seconds: The mean time that a run spent learning.
        capped_games: How many scoring games were stopped by the cap.
        told: What the agent knew in advance.
        difference_basis: `"paired"` where both agents have the same replications, or else `"unpaired"`. There is no
            difference from a lower bound: `"capped"` or `"unconverged"`.
        std_error_over: `"replications"`, or the `"games"` or `"estimate"` of a single one.
        provenance: What to know of stored results that come from an earlier release.
        score: `"games"` or `"estimate"`.
        unconverged: How many estimates count with their lower bound.
        iqm: The interquartile mean of the replications' scores.
        iqm_low: The lower end of its bootstrap interval.
        iqm_high: The upper end.
        mean_points: The mean points a game; NaN unless the rules have a scoring.
        points_std_error: The standard error of that mean.
        fixed: Whether it is a policy that does not learn, whose replications are only further games.
    """

    agent: str
    mean_lines: float
    std_error: float
    difference: float
    difference_low: float
    difference_high: float
    replications: int
    calls: float
    seconds: float
    capped_games: int
    told: str
    difference_basis: Basis
    std_error_over: str
    provenance: str | None
    score: str
    unconverged: int
    iqm: float
    iqm_low: float
    iqm_high: float
    mean_points: float
    points_std_error: float
    fixed: bool = False

    @property
    def is_lower_bound(self) -> bool:
        """Whether the true score may be higher, because games were capped or estimates did not converge."""
        return bool(self.capped_games or self.unconverged)


def standing(label: str, curve: Curve, first: Curve) -> Standing:
    """All that the curves alone tell."""
    finals = list(curve.finals().values())
    scores = [point.mean_lines for point in finals]
    difference, basis = _difference(curve, first)
    middle = interquartile_mean(scores)
    points, points_error = curve.final_points()
    return Standing(
        label,
        float(np.mean(scores)),
        standard_error(scores),
        *difference,
        replications=len(finals),
        calls=float(np.mean([point.calls for point in finals])),
        seconds=float(np.mean([point.seconds for point in finals])),
        capped_games=sum(point.capped_games for point in finals),
        told="not stated, nor its rules" if curve.rules is None else "not stated",
        difference_basis=basis,
        std_error_over="replications",
        provenance=None,
        score="estimate" if any(point.estimated for point in finals) else "games",
        unconverged=sum(point.unconverged for point in finals),
        iqm=middle.estimate,
        iqm_low=middle.low,
        iqm_high=middle.high,
        mean_points=points,
        points_std_error=points_error,
    )


def notes(standings: Sequence[Standing]) -> list[str]:
    estimated = [own.agent for own in standings if own.score == "estimate"]
    found = [f"The scores are estimates for {', '.join(estimated)}"] if estimated else []
    for own in standings:
        if own.capped_games:
            capped = f"{own.capped_games:,} games were capped, so its mean is only a lower bound"
            found.append(f"{own.agent}: {capped}, and no difference is taken from it")
        if own.difference_basis == "unpaired":
            found.append(f"{own.agent}: its replications are not the first agent's, so the difference is unpaired")
        if own.unconverged:
            bound = f"{own.unconverged:,} estimates did not converge, so its mean is only a lower bound"
            found.append(f"{own.agent}: {bound}, and no difference is taken from it")
        if own.fixed:
            found.append(f"{own.agent} is a fixed policy, so its runs differ only in their games")
        elif own.std_error_over != "replications":
            found.append(f"{own.agent}: the standard error covers one policy's score, not how runs differ")
        if own.provenance:
            found.append(f"{own.agent}: {own.provenance}")
    if any(own.replications < RUNS_FOR_A_BOOTSTRAP and not math.isnan(own.iqm_low) for own in standings):
        found.append(f"With fewer than {RUNS_FOR_A_BOOTSTRAP} runs, the interquartile mean's interval is too narrow")
    return found


def _difference(curve: Curve, first: Curve) -> tuple[Interval, Basis]:
    own, theirs = curve.finals(), first.finals()
    if any(point.capped_games for point in (*own.values(), *theirs.values())):
        return UNKNOWN, "capped"
    if any(point.unconverged for point in (*own.values(), *theirs.values())):
        return UNKNOWN, "unconverged"
    if own.keys() == theirs.keys():
        return mean_interval([own[index].mean_lines - theirs[index].mean_lines for index in own]), "paired"
    scores = ([point.mean_lines for point in finals.values()] for finals in (own, theirs))
    return difference_interval(*scores), "unpaired"
