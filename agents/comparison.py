"""Trains several agents under the same rules, scores them on the same games, and sets them side by side."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.curves import Curve, plot_curves
from agents.evaluation import standard_error, without_nan
from agents.learner import Learner
from agents.replication import Protocol
from agents.training import Training, train
from regression.errors import Refusal
from regression.replications import results_folder
from regression.storage import save_figure, write_csv, write_json
from tetris_gym import Rules


class Standing(NamedTuple):
    """One agent's final policies. The difference is from the first agent, with its paired 95% interval."""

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


@dataclass(frozen=True)
class Comparison:
    rules: Rules
    curves: dict[str, Curve]
    standings: list[Standing]

    def summary(self) -> dict[str, Any]:
        agents = [without_nan(standing._asdict()) for standing in self.standings]
        return {"rules": dataclasses.asdict(self.rules), "agents": agents}


def compare(
    agents: Mapping[str, Learner | Curve],
    out: str | os.PathLike[str] | None = None,
    *,
    replications: int = 5,
    jobs: int | None = None,
    scheduler: str | None = None,
    **protocol: Any,
) -> Comparison:
    """Compare labelled learners, and curves measured elsewhere. Takes the keywords of `train`; `games` is 100.

    Replication r of every learner is scored on the same games, so their differences are paired. Each learner's
    results go to a folder of its own in `out`, and are not computed again when another agent joins.
    """
    shared = Protocol(**{name: value for name, value in protocol.items() if value is not None})
    folders = {label: re.sub(r"[^\w=-]+", "_", label.lower())[:200] for label in agents}
    if not agents or len(set(folders.values())) < len(agents) or "" in folders.values():
        raise Refusal(f"give at least one agent, and labels that differ in letters or digits, not {list(agents)}")
    for label, agent in agents.items():
        if isinstance(agent, Learner):
            agent.check(shared.rules)
        elif agent.rules not in (None, shared.rules):
            raise Refusal(f"{label} was measured under other rules ({agent.rules}), not these ({shared.rules})")

    running: dict[str, Any] = {"replications": replications, "jobs": jobs, "scheduler": scheduler, **vars(shared)}
    with nullcontext() if out is None else results_folder(Path(out), {"compare": dataclasses.asdict(shared)}) as folder:
        results = {
            label: train(agent, folder and folder / folders[label], description=label, **running)
            if isinstance(agent, Learner)
            else agent
            for label, agent in agents.items()
        }
        first = next(iter(results.values()))
        comparison = Comparison(
            shared.rules,
            {label: _curve(result) for label, result in results.items()},
            [_standing(label, result, first) for label, result in results.items()],
        )
        if folder is not None:
            rows = ((*without_nan(standing._asdict()).values(), shared.rules) for standing in comparison.standings)
            write_csv(folder / "comparison.csv", (*Standing._fields, "rules"), rows)
            write_json(folder / "summary.json", "stew-comparison", comparison.summary())
            for against in ("calls", "seconds"):
                save_figure(folder / f"{against}.png", plot_curves(comparison.curves, against, shared.rules))
    return comparison


def paired_interval(differences: list[float]) -> tuple[float, float, float]:
    """The mean of paired differences, and the ends of its 95% t interval."""
    from scipy.special import stdtrit

    mean = float(np.mean(differences)) if differences else math.nan
    reach = float(stdtrit(len(differences) - 1, 0.975)) * standard_error(differences)
    return mean, mean - reach, mean + reach


def _curve(result: Training | Curve) -> Curve:
    return result.curve if isinstance(result, Training) else result


def _standing(label: str, result: Training | Curve, first: Training | Curve) -> Standing:
    own, theirs = _curve(result).finals(), _curve(first).finals()
    differences = [point.mean_lines - theirs[index].mean_lines for index, point in own.items() if index in theirs]
    scores = [point.mean_lines for point in own.values()]
    if isinstance(result, Training):
        error, told = result.std_error, result.learner.told
    else:
        error, told = standard_error(scores), "not stated" + ", nor its rules" * (result.rules is None)
    return Standing(
        label,
        float(np.mean(scores)),
        error,
        *paired_interval(differences),
        replications=len(own),
        calls=float(np.mean([point.calls for point in own.values()])),
        seconds=float(np.mean([point.seconds for point in own.values()])),
        capped_games=sum(point.capped_games for point in own.values()),
        told=told,
    )
