"""What `train` keeps in its folder, and the checks on what it finds there."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from agents.learner import SCALAR_KEYS, Learner
from agents.policies.files import decode_policy, missing_code, stored_rules, write_policy
from agents.reports.plots import plot_curves
from agents.scoring import rulebook
from agents.scoring.statistics import without_nan
from agents.training.fingerprint import method_of
from agents.training.outcome import Training
from agents.training.recorded import Recorded
from agents.training.replication import StoredReplication
from agents.training.scalars import event_file, events_name, scalar_table
from agents.training.scores import Terms
from regression.errors import Refusal
from regression.replications.folder import START_AGAIN, ResultsFolder, Settings
from regression.replications.stored import result_name
from regression.storage import converted, save_figure, write_csv, write_json

_REPORTS = ("curve.csv", "curve.png", "summary.json")
_SCALARS = "scalars.csv"


class TrainingFolder(ResultsFolder):
    """Its settings are those of learning alone: each checkpoint records the games on which it was scored."""

    def __init__(self, path: str | os.PathLike[str], learner: Learner, terms: Terms, count: int, fresh: bool) -> None:
        self.learner, self.terms = learner, terms
        recorded = Recorded(learner.resolved())
        settings = {"agent": learner.name, "learner": recorded.settings, **shared_settings(terms)}
        method = method_of(learner, recorded.functions)
        super().__init__(path, settings, method, fresh=fresh, upgrade=self._upgraded)
        if self.holds(_policy_name(count)) or (self.holds("summary.json") and self.holds(result_name(count))):
            raise Refusal(
                f"{path} holds a finished run of more than {count} replications: ask for as many, {START_AGAIN}"
            )
        self.check_free([*_REPORTS, _SCALARS, *map(_policy_name, range(count))])

    def check_result(self, result: dict[str, Any]) -> None:
        """Refuse a stored replication that cannot be one of this run's."""
        stored = converted(result, StoredReplication)
        iterations = [point["iteration"] for point in stored["curve"]]
        last = self.learner.iterations or max(iterations, default=1)
        expected = sorted({at for at in self.learner.checkpoints() if 1 <= at < last} | {last})
        if iterations[-1:] != [last] or (self.same_method and iterations != expected):
            raise Refusal(f"its curve has other checkpoints than {expected}")
        if len(stored["lines"]) != stored["curve"][-1].get("games", self.record.settings.get("games")):
            raise Refusal("it has the lines of more or fewer games than were played")
        if not all(0 <= lines < 1 << 63 for lines in stored["lines"]) or not all(stored["tables"].values()):
            raise Refusal("it has an impossible score, or a table without a header")
        if any(not {"iteration", "calls"} <= row.keys() for row in stored.get("scalars", [])):
            raise Refusal("it has scalars without their iteration and calls")
        policies = [stored["policy"], *(point["policy"] for point in stored["curve"] if "policy" in point)]
        for policy in (decode_policy(one) for one in policies if one is not None and not missing_code(one, ())):
            # Version 1 has no stamp to tell a stranger by. Our learners give their policies the rules of the run.
            if self.same_method and self.record.stamp is None and policy.rules != self.terms.rules:
                raise Refusal(f"it comes from a run with other rules ({policy.rules})")

    def complete_points(self, result: dict[str, Any]) -> None:
        """Version 1 has the games of all its checkpoints in the settings."""
        settings, final = self.record.settings, result["curve"][-1]
        for point in result["curve"]:
            point.setdefault("games", settings.get("games" if point is final else "curve_games"))
            point.setdefault("max_pieces", settings.get("max_pieces"))

    def write_reports(self, training: Training, results: list[dict[str, Any]]) -> None:
        named = {
            f"{Path(name).name}{_suffix(index)}.csv": table
            for index, result in enumerate(results)
            for name, table in result["tables"].items()
        }
        if "curve.csv" in named:
            raise Refusal("a learner's table cannot be named curve, which is the learning curve's name")
        header, rows = scalar_table([result.get("scalars", []) for result in results])
        if len(header) > len(SCALAR_KEYS):
            if _SCALARS in named:
                raise Refusal("a learner that logs scalars cannot also have a table named scalars")
            named[_SCALARS] = [header, *rows]
        policies = {_policy_name(index): result["policy"] for index, result in enumerate(results) if result["policy"]}
        self.claim([*_REPORTS, *named, *policies])
        for name, policy in policies.items():
            write_policy(policy, self.file(name))
        for name, (header, *rows) in named.items():
            write_csv(self.file(name), header, rows)
        training.curve.save(self.file("curve.csv"))
        write_json(self.file("summary.json"), "stew-training", without_nan(training.summary()))
        figure = plot_curves({training.learner.name: training.curve}, "calls", training.curve.label)
        save_figure(self.file("curve.png"), figure)

    def write_events(self, results: dict[int, dict[str, Any]]) -> None:
        """Of replications that ran elsewhere or earlier, by their indexes. One that runs here writes its own."""
        for index, result in results.items():
            with event_file(self.file(events_name(index)), result.get("scalars", [])):
                pass

    def _upgraded(self, stored: Settings) -> Settings:
        """A setting that came later has its default. Version 1 has null for each value that a preset gave."""
        learner = converted(stored.get("learner", {}), dict[str, Any])
        if "games" in stored:
            given, resolved = Recorded(self.learner).settings, Recorded(self.learner.resolved()).settings
            from_preset = [name for name, value in learner.items() if value is None and given.get(name, 0) is None]
            learner |= {name: resolved[name] for name in from_preset}
        fields = dataclasses.fields(self.learner)
        defaults = {field.name: field.default for field in fields if isinstance(field.default, int | float | str)}
        return upgraded_terms(stored) | {"learner": defaults | learner}


def shared_settings(terms: Terms) -> Settings:
    return rulebook.as_json(terms.rules, terms.keys) | {"seed": terms.seed}


def upgraded_terms(stored: Settings) -> Settings:
    """Version 1 has the scoring games among its settings, and any version may lack a rule that came later."""
    settings = {name: value for name, value in stored.items() if name not in ("games", "curve_games", "max_pieces")}
    return settings | {"rules": dataclasses.asdict(stored_rules(stored.get("rules", {})))}


def snapshot_name(index: int) -> str:
    return f"snapshots/{index:04d}.npz"


def _policy_name(index: int) -> str:
    return f"policy{_suffix(index)}.json"


def _suffix(index: int) -> str:
    return f"-{index}" if index else ""
