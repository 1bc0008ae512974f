"""Trains several agents under the same rules, scores them on the same games, and sets them side by side."""

import os
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.learner import Learner
from agents.learners.fixed import Fixed
from agents.policies.base import Policy
from agents.policies.function import PolicyFunction
from agents.reports import tables
from agents.reports.curves import Curve, read_curve
from agents.reports.plots import plot_curves
from agents.reports.standings import Standing, notes, standing
from agents.scoring import rulebook
from agents.scoring.games import SEQUENCE_NOTE
from agents.scoring.statistics import without_nan
from agents.training.folder import shared_settings, upgraded_terms
from agents.training.outcome import Training
from agents.training.plan import Plan
from agents.training.scores import Terms
from regression.errors import Refusal
from regression.replications.folder import ResultsFolder, Settings
from regression.storage import converted, save_figure, write_atomic, write_csv, write_json
from tetris_gym import Rules
from tetris_gym.keys.rules import KeyRules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Agent = Learner | Policy | PolicyFunction | Curve | str | os.PathLike[str]

_PLOTS = {against: [f"{against}.{suffix}" for suffix in ("png", "pdf", "svg")] for against in ("calls", "seconds")}
_TABLES = ("comparison.csv", "comparison.md", "comparison.tex", "summary.json")


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Each dict goes by the agents' labels.

    Attributes:
        rules: The rules of all the games.
        curves: The learning curves of the learners, and those that were given.
        standings: For each agent, its final score and its difference from the first agent's.
        reused: How many replications the folder already held.
        references: The scores of the fixed policies, as curves with one checkpoint.
        trainings: Each learner's `Training`, with its final `policies`.
        keys: The rules of the keys, if the games were by key presses.
    """

    rules: Rules
    curves: dict[str, Curve]
    standings: list[Standing]
    reused: int = 0
    references: dict[str, Curve] = field(default_factory=dict)
    trainings: dict[str, Training] = field(default_factory=dict)
    keys: KeyRules | None = None

    @property
    def label(self) -> str:
        """The rules in a few words, as plots and tables show them."""
        return rulebook.label(self.rules, self.keys)

    def summary(self) -> dict[str, Any]:
        """Collect the standings.

        Returns:
            What `summary.json` holds: the rules, and under `"agents"` a dict for each standing.
        """
        agents = [without_nan(own._asdict()) for own in self.standings]
        return rulebook.as_json(self.rules, self.keys) | {"agents": agents}

    def notes(self) -> list[str]:
        """List what a reader of the standings must know, such as that a score is only a lower bound.

        Returns:
            The notes, as sentences.
        """
        return notes(self.standings) + ([SEQUENCE_NOTE] if self.rules.randomizer == "sequence" else [])

    def plot(self, against: str = "calls", log: bool | None = None) -> "Figure":
        """Plot the learning curves, with a line for each fixed policy.

        Args:
            against: The horizontal axis: `"calls"`, `"nominal_calls"` or `"seconds"`.
            log: Whether the scores' axis is logarithmic. By default the scores decide.

        Returns:
            A matplotlib figure.
        """
        return plot_curves(self.curves, against, self.label, self.references, log)

    def to_markdown(self) -> str:
        """Write the standings as a Markdown table.

        Returns:
            The table, with its notes.
        """
        return tables.markdown(tables.cells(self.standings), self._caption())

    def to_latex(self) -> str:
        """Write the standings as a LaTeX tabular in the manner of `booktabs`.

        Returns:
            The tabular, with its notes.
        """
        return tables.latex(tables.cells(self.standings), self._caption())

    def _caption(self) -> list[str]:
        return [tables.caption(self.label), *self.notes()]


def compare(
    agents: Mapping[str, Agent],
    out: str | os.PathLike[str] | None = None,
    *,
    replications: int = 5,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    tensorboard: bool = False,
    **terms: Any,
) -> Comparison:
    """Train and score several agents under the same rules, and set them side by side.

    Replication r of every learner and policy is scored on the same games, so their differences are paired.

    Args:
        agents: By label, each a `Learner`; a policy or a function that `evaluate` takes, which becomes a reference
            line; or a curve measured elsewhere, as the path of its file or of a folder that `train` wrote.
        out: The folder for the tables and plots. Each learner's results go to a folder of its own in it, and are not
            computed again when another agent joins. None stores nothing.
        replications: Independent runs of each learner.
        jobs: Cores; None means all. The results do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        fresh: Remove the results in `out` and start again.
        tensorboard: Also write the scores and the logged scalars for TensorBoard, which needs that extra.
        **terms: How all are scored, as for `train`: `rules`, `seed`, `games` (here 100 by default), `curve_games`,
            `max_pieces`, `score`, `precision`, `keys` and `max_steps`.

    Returns:
        The curves and the standings.

    Examples:
        >>> from agents import load_policy
        >>> from agents.learners.m_learning import MLearning
        >>> agents = {"stew": MLearning(iterations=5), "bcts": load_policy("bcts")}
        >>> result = compare(agents, rules=Rules(width=6, height=6), replications=2, games=10, jobs=1)
        >>> [(standing.agent, standing.replications) for standing in result.standings]
        [('stew', 2), ('bcts', 2)]
    """
    shared = Terms(**{name: value for name, value in terms.items() if value is not None})
    names = {label: re.sub(r"[^\w=-]+", "_", label.lower())[:200] for label in agents}
    if not agents or len(set(names.values())) < len(agents) or "" in names.values():
        raise Refusal(f"give at least one agent, and labels that differ in letters or digits, not {list(agents)}")

    folder = None
    if out is not None:
        folder = ResultsFolder(out, {"compare": shared_settings(shared)}, fresh=fresh, upgrade=_upgraded)
        folder.check_free([*_TABLES, *_PLOTS["calls"], *_PLOTS["seconds"]])
    entries: dict[str, Plan | Curve] = {}
    for label, agent in agents.items():
        entry = _learner_or_curve(label, agent, shared)
        if isinstance(entry, Curve):
            entries[label] = entry
            continue
        is_kept = not isinstance(entry, Fixed) or entry.checksum is not None
        own_folder = folder.path / names[label] if folder is not None and is_kept else None
        logs = tensorboard and not isinstance(entry, Fixed)
        entries[label] = plan = Plan(entry, own_folder, shared, replications, jobs, scheduler, fresh, logs)
        if isinstance(entry, Fixed):
            plan.terms.try_out(entry.policy)

    with nullcontext() if folder is None else folder.held():
        results = {
            label: entry.carry_out(label) if isinstance(entry, Plan) else entry for label, entry in entries.items()
        }
        comparison = _side_by_side(results, shared)
        if folder is not None:
            _write(folder, comparison)
    return comparison


def _learner_or_curve(label: str, agent: Agent, terms: Terms) -> Learner | Curve:
    if isinstance(agent, Learner):
        return agent
    if isinstance(agent, type):
        raise Refusal(f"{label} is a class: give an instance of it, as in {agent.__name__}()")
    if isinstance(agent, str | os.PathLike):
        if not Path(agent).exists() or Path(agent).suffix.lower() == ".json":
            raise Refusal(
                f"{label}: {str(agent)!r} is no file of a curve. For a policy, give load_policy({str(agent)!r})"
            )
        return read_curve(agent, terms.rules, keys=terms.keys)
    if not isinstance(agent, Curve):
        return Fixed(terms.player(agent))
    if agent.label not in ("", ours := rulebook.label(terms.rules, terms.keys)):
        raise Refusal(f"{label} was measured under other rules ({agent.label}), not these ({ours})")
    return agent


def _side_by_side(results: Mapping[str, Training | Curve], terms: Terms) -> Comparison:
    runs = {label: result for label, result in results.items() if isinstance(result, Training)}
    fixed = {label for label, run in runs.items() if isinstance(run.learner, Fixed)}
    curves = {label: result.curve if isinstance(result, Training) else result for label, result in results.items()}
    first = next(iter(curves.values()))
    standings = []
    for label, curve in curves.items():
        own = standing(label, curve, first)
        if run := runs.get(label):
            own = own._replace(std_error=run.std_error, std_error_over=run.std_error_over, fixed=label in fixed)
            own = own._replace(told=run.learner.told, provenance=run.provenance)
            if terms.rules.scoring != "lines":
                own = own._replace(points_std_error=run.points_std_error)
        standings.append(own)
    return Comparison(
        terms.rules,
        {label: curve for label, curve in curves.items() if label not in fixed},
        standings,
        sum(run.reused for run in runs.values()),
        {label: curve for label, curve in curves.items() if label in fixed},
        {label: run for label, run in runs.items() if label not in fixed},
        terms.keys,
    )


def _upgraded(stored: Settings) -> Settings:
    return stored | {"compare": upgraded_terms(converted(stored.get("compare", {}), Settings))}


def _write(folder: ResultsFolder, comparison: Comparison) -> None:
    folder.claim([*_TABLES, *_PLOTS["calls"], *_PLOTS["seconds"]])
    rows = ((*without_nan(own._asdict()).values(), comparison.label) for own in comparison.standings)
    write_csv(folder.file("comparison.csv"), (*Standing._fields, "rules"), rows)
    write_json(folder.file("summary.json"), "stew-comparison", comparison.summary())
    write_atomic(folder.file("comparison.md"), comparison.to_markdown().encode())
    write_atomic(folder.file("comparison.tex"), comparison.to_latex().encode())
    for against, names in _PLOTS.items():
        figure = comparison.plot(against)
        for name in names:
            save_figure(folder.file(name), figure)
            figure.set_layout_engine("none")  # the first has laid it out
