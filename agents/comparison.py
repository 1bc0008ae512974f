"""Trains several agents under the same rules, scores them on the same games, and sets them side by side."""

import dataclasses
import os
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from agents.learner import Learner
from agents.reports.curves import Curve
from agents.reports.plots import plot_curves
from agents.scoring.statistics import (
    UNKNOWN,
    Interval,
    difference_interval,
    mean_interval,
    standard_error,
    without_nan,
)
from agents.training.folder import shared_settings, upgraded_terms
from agents.training.outcome import Training
from agents.training.plan import Plan
from agents.training.scores import Terms
from regression.errors import Refusal
from regression.replications.folder import ResultsFolder, Settings
from regression.storage import converted, save_figure, write_csv, write_json
from tetris_gym import Rules

Basis = Literal["paired", "unpaired", "capped", "unconverged"]

_REPORTS = ("comparison.csv", "summary.json", "calls.png", "seconds.png")


class Standing(NamedTuple):
    """One agent's final policies. The difference is from the first agent, with its 95% interval."""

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
    difference_basis: Basis  # paired where both have the same replications; there is none from a lower bound
    std_error_over: str  # replications, or the games or estimate of a single one
    provenance: str | None  # set if stored results come from an earlier release
    score: str  # games or estimate
    unconverged: int  # estimates that count with their lower bound


@dataclass(frozen=True)
class Comparison:
    rules: Rules
    curves: dict[str, Curve]
    standings: list[Standing]
    reused: int = 0  # replications that the folder already held

    def summary(self) -> dict[str, Any]:
        agents = [without_nan(standing._asdict()) for standing in self.standings]
        return {"rules": dataclasses.asdict(self.rules), "agents": agents}

    def notes(self) -> list[str]:
        """What a reader of the standings must know."""
        estimated = [own.agent for own in self.standings if own.score == "estimate"]
        notes = [f"The scores are estimates for {', '.join(estimated)}"] if estimated else []
        for own in self.standings:
            if own.capped_games:
                capped = f"{own.capped_games:,} games were capped, so its mean is only a lower bound"
                notes.append(f"{own.agent}: {capped}, and no difference is taken from it")
            if own.difference_basis == "unpaired":
                notes.append(f"{own.agent}: its replications are not the first agent's, so the difference is unpaired")
            if own.unconverged:
                bound = f"{own.unconverged:,} estimates did not converge, so its mean is only a lower bound"
                notes.append(f"{own.agent}: {bound}, and no difference is taken from it")
            if own.std_error_over != "replications":
                notes.append(f"{own.agent}: the standard error covers one policy's score, not how runs differ")
            if own.provenance:
                notes.append(f"{own.agent}: {own.provenance}")
        return notes


def compare(
    agents: Mapping[str, Learner | Curve],
    out: str | os.PathLike[str] | None = None,
    *,
    replications: int = 5,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    **terms: Any,
) -> Comparison:
    """Compare labelled learners, and curves measured elsewhere. Takes the keywords of `train`; `games` is 100.

    Replication r of every learner is scored on the same games, so their differences are paired. Each learner's
    results go to a folder of its own in `out`, and are not computed again when another agent joins.
    """
    shared = Terms(**{name: value for name, value in terms.items() if value is not None})
    names = {label: re.sub(r"[^\w=-]+", "_", label.lower())[:200] for label in agents}
    if not agents or len(set(names.values())) < len(agents) or "" in names.values():
        raise Refusal(f"give at least one agent, and labels that differ in letters or digits, not {list(agents)}")

    folder = None
    if out is not None:
        folder = ResultsFolder(out, {"compare": shared_settings(shared)}, fresh=fresh, upgrade=_upgraded)
        folder.check_free(_REPORTS)
    entries: dict[str, Plan | Curve] = {}
    for label, agent in agents.items():
        if isinstance(agent, Learner):
            own_folder = None if folder is None else folder.path / names[label]
            entries[label] = Plan(agent, own_folder, shared, replications, jobs, scheduler, fresh)
        elif agent.rules in (None, shared.rules):
            entries[label] = agent
        else:
            raise Refusal(f"{label} was measured under other rules ({agent.rules}), not these ({shared.rules})")

    with nullcontext() if folder is None else folder.held():
        results = {
            label: entry.carry_out(label) if isinstance(entry, Plan) else entry for label, entry in entries.items()
        }
        first = next(iter(results.values()))
        comparison = Comparison(
            shared.rules,
            {label: _curve(result) for label, result in results.items()},
            [_standing(label, result, _curve(first)) for label, result in results.items()],
            sum(result.reused for result in results.values() if isinstance(result, Training)),
        )
        if folder is not None:
            _write(folder, comparison)
    return comparison


def _upgraded(stored: Settings) -> Settings:
    return stored | {"compare": upgraded_terms(converted(stored.get("compare", {}), Settings))}


def _write(folder: ResultsFolder, comparison: Comparison) -> None:
    rows = ((*without_nan(standing._asdict()).values(), comparison.rules) for standing in comparison.standings)
    write_csv(folder.file("comparison.csv"), (*Standing._fields, "rules"), rows)
    write_json(folder.file("summary.json"), "stew-comparison", comparison.summary())
    for against in ("calls", "seconds"):
        save_figure(folder.file(f"{against}.png"), plot_curves(comparison.curves, against, comparison.rules))


def _curve(result: Training | Curve) -> Curve:
    return result.curve if isinstance(result, Training) else result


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


def _standing(label: str, result: Training | Curve, first: Curve) -> Standing:
    finals = list(_curve(result).finals().values())
    scores = [point.mean_lines for point in finals]
    difference, basis = _difference(_curve(result), first)
    if isinstance(result, Training):
        error, over, told, provenance = result.std_error, result.std_error_over, result.learner.told, result.provenance
    else:
        told = "not stated, nor its rules" if result.rules is None else "not stated"
        error, over, provenance = standard_error(scores), "replications", None
    return Standing(
        label,
        float(np.mean(scores)),
        error,
        *difference,
        replications=len(finals),
        calls=float(np.mean([point.calls for point in finals])),
        seconds=float(np.mean([point.seconds for point in finals])),
        capped_games=sum(point.capped_games for point in finals),
        told=told,
        difference_basis=basis,
        std_error_over=over,
        provenance=provenance,
        score="estimate" if any(point.estimated for point in finals) else "games",
        unconverged=sum(point.unconverged for point in finals),
    )
