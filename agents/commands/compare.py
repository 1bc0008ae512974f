"""`stew-tetris compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from agents.commands.options import (
    NO_KEY_OPTIONS,
    NO_RULE_OPTIONS,
    NO_RUN_OPTIONS,
    Fresh,
    KeyOptions,
    PrecisionOption,
    RuleOptions,
    RunOptions,
    ScoreOption,
    TensorBoard,
    chosen_rules,
)
from agents.settings import PRECISION
from regression.errors import Refusal
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable

if TYPE_CHECKING:
    from agents.comparison import Comparison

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
    tensorboard: TensorBoard = False,
    rules: RuleOptions = NO_RULE_OPTIONS,
    keys: KeyOptions = NO_KEY_OPTIONS,
    run: RunOptions = NO_RUN_OPTIONS,
    table: TableFormat = DEFAULT_FORMAT,
) -> None:
    """Train several agents under the same rules, and score them on the same games.

    Args:
        agents: Each a learner with any of train's settings, as in m-learning:penalty=ridge,iterations=50 or
            mine.py:Mine:rate=0.1; a fixed policy such as bcts, policy:value or mine.py:act, for a reference line; or
            a curve.csv. A fixed policy takes evaluate's features, observation and code as settings. The setting label
            names an agent in the tables. By default both presets of M-learning and a small CBMPI.
        out: The folder for the results. The same command again does only what is missing.
        replications: Independent runs of each agent.
        games: Scoring games for each final policy.
        curve_games: Scoring games at the earlier checkpoints, by default as many.
        features: For every learner or function that does not name its own, such as dt or bcts,mine.py:bumps.
        iterations: For every learner that does not name its own.
    """
    from agents import comparison  # which `--help` need not wait for
    from agents.commands.lineup import chosen_agent
    from agents.scoring import rulebook

    chosen = chosen_rules(rules, rulebook.default_rules(keys.chosen()))
    shared = {name: value for name, value in (("features", features), ("iterations", iterations)) if value is not None}
    labelled: dict[str, comparison.Agent] = {}
    for text in agents or DEFAULT_AGENTS:
        label, agent = chosen_agent(text, shared, chosen, keys.chosen(), table)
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
        tensorboard=tensorboard,
        **keys.keywords(),
        **run.keywords(),
    )
    if run.json:
        print(json.dumps(result.summary() | {"reused": result.reused}))
    else:
        _print(result)
        print(f"In {printable(out)}: the plots calls and seconds (.png, .pdf, .svg), and comparison (.csv, .md, .tex)")


def _print(result: "Comparison") -> None:
    from agents.reports.tables import caption, cells

    # Agents that are scored at the same iterations share a table.
    tables: dict[tuple[int, ...], list[list[str]]] = {}
    for label, curve in result.curves.items():
        checkpoints = curve.checkpoints()
        row = [label, *(at.score for at in checkpoints)]
        tables.setdefault(tuple(at.iteration for at in checkpoints), []).append(row)
    for iterations, rows in tables.items():
        header, *columns = zip(["iteration", *iterations], *rows, strict=True)
        print_table("Mean lines while learning", header, columns)

    titles, *finals = cells(result.standings)
    print_table(caption(result.label), titles, finals)
    print_table("Told in advance", ("agent", "knowledge"), ((own.agent, own.told) for own in result.standings))
    for note in result.notes():
        print(printable(note))
