"""`stew-tetris compare`."""

import dataclasses
import json
import math
import re
from pathlib import Path
from typing import Any

from cyclopts import App, CycloptsError

from agents import comparison
from agents.commands.options import (
    NO_RULE_OPTIONS,
    NO_RUN_OPTIONS,
    Fresh,
    PrecisionOption,
    RuleOptions,
    RunOptions,
    ScoreOption,
    chosen_rules,
    learner_options,
)
from agents.learner import Learner
from agents.learners import LEARNERS, learner_class
from agents.reports.curves import Curve, read_curve
from agents.scoring.statistics import format_score
from agents.training.scores import PRECISION
from regression.errors import Refusal, is_refusal
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable, refuse_fractions
from tetris_gym import Rules

DEFAULT_AGENTS = ("m-learning", "m-learning:preset=efficient", "cbmpi:states=1000")


def compare(
    *agents: str,
    out: Path,
    replications: int = 5,
    games: int = 100,
    curve_games: int | None = None,
    features: str | None = None,
    iterations: int | None = None,
    score: ScoreOption = None,
    precision: PrecisionOption = PRECISION,
    fresh: Fresh = False,
    rules: RuleOptions = NO_RULE_OPTIONS,
    run: RunOptions = NO_RUN_OPTIONS,
    table: TableFormat = DEFAULT_FORMAT,
) -> None:
    """Train several agents under the same rules, and score them on the same games.

    Args:
        agents: Each an agent with any of train's settings, as in m-learning:penalty=ridge,iterations=50, or the
            curve.csv of your own method. The setting label names an agent in the tables. By default both presets of
            M-learning and a small CBMPI.
        out: The folder for the results. The same command again does only what is missing.
        replications: Independent runs of each agent.
        games: Scoring games for each final policy.
        curve_games: Scoring games at the earlier checkpoints, by default as many.
        features: One feature set for every agent that does not name its own.
        iterations: For every agent that does not name its own.
    """
    chosen = chosen_rules(rules, Rules())
    shared = {name: value for name, value in (("features", features), ("iterations", iterations)) if value is not None}
    labelled: dict[str, Learner | Curve] = {}
    for text in agents or DEFAULT_AGENTS:
        label, agent = _agent(text, shared, chosen, table)
        if label in labelled:
            raise Refusal(f"{label} is listed twice")
        labelled[label] = agent
    result = comparison.compare(
        labelled,
        out,
        rules=chosen,
        replications=replications,
        games=games,
        curve_games=curve_games,
        score=score,
        precision=precision,
        fresh=fresh,
        **run.keywords(),
    )
    if run.json:
        print(json.dumps(result.summary() | {"reused": result.reused}))
    else:
        _print(result)
        print(f"The plots are calls.png and seconds.png in {printable(out)}")


def _agent(text: str, shared: dict[str, Any], rules: Rules, table: TableFormat) -> tuple[str, Learner | Curve]:
    """The label and the agent that an argument stands for."""
    name, _, settings = text.partition(":")
    if name not in LEARNERS and ((path := Path(text)).exists() or path.suffix.lower() in (".csv", ".xlsx")):
        return text, read_curve(path / "curve.csv" if path.is_dir() else path, rules, table)
    kind = learner_class(name)
    fields = {field.name for field in dataclasses.fields(kind)} | {"label"}
    given = {key: value for key, value in shared.items() if key in fields}
    # A comma separates settings only before another name=, since a list of features has commas too.
    for setting in filter(None, re.split(r",\s*(?=[\w-]+=)", settings)):
        key, equals, value = setting.partition("=")
        if not equals or key.replace("-", "_") not in fields:
            raise Refusal(f"{text}: {setting!r} is not name=value with one of {', '.join(sorted(fields))}")
        given[key.replace("-", "_")] = value

    def parse(*, learner: learner_options(kind) = None) -> Learner:  # type: ignore[valid-type]
        return learner or kind()  # type: ignore[call-arg]

    label = given.pop("label", text)
    tokens = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
    try:
        parser = App(default_command=parse, result_action="return_value", config=refuse_fractions)
        return label, parser(tokens, exit_on_error=False, print_error=False)
    except Exception as error:
        if not isinstance(error, CycloptsError) and not is_refusal(error):
            raise
        raise Refusal(f"{text}: {error}") from error


def _print(result: comparison.Comparison) -> None:
    # Agents that are scored at the same iterations share a table.
    tables: dict[tuple[int, ...], list[list[str]]] = {}
    for label, curve in result.curves.items():
        checkpoints = curve.checkpoints()
        row = [label, *(at.score for at in checkpoints)]
        tables.setdefault(tuple(at.iteration for at in checkpoints), []).append(row)
    for iterations, rows in tables.items():
        header, *columns = zip(["iteration", *iterations], *rows, strict=True)
        print_table("Mean lines while learning", header, columns)

    first = result.standings[0]
    finals = []
    for own in result.standings:
        interval = (
            "" if math.isnan(own.difference_low) else f" [{own.difference_low:+,.0f}, {own.difference_high:+,.0f}]"
        )
        difference = "" if own is first or math.isnan(own.difference) else f"{own.difference:+,.0f}{interval}"
        score = format_score(own.mean_lines, own.std_error, bool(own.capped_games or own.unconverged))
        finals.append((own.agent, score, difference, own.replications, f"{own.calls:,.0f}", f"{own.seconds:.2f}"))
    header = ("agent", "lines", "less the first [95%]", "runs", "calls", "seconds")
    print_table(f"Final policies ({result.rules})", header, finals)
    print_table("Told in advance", ("agent", "knowledge"), ((own.agent, own.told) for own in result.standings))
    for note in result.notes():
        print(printable(note))
