"""`stew-tetris train AGENT`: a subcommand for each learner, with the learner's settings as its options."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path

from cyclopts import App

from agents import training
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
from agents.scoring.statistics import without_nan
from agents.training.scores import PRECISION
from regression.terminal import print_table, printable
from tetris_gym import Rules


def _command(settings: type[Learner]) -> Callable[..., None]:
    def train(
        *,
        out: Path,
        replications: int = 1,
        games: int = settings.scoring_games,
        curve_games: int | None = None,
        score: ScoreOption = None,
        precision: PrecisionOption = PRECISION,
        fresh: Fresh = False,
        learner: learner_options(settings) = None,  # type: ignore[valid-type]
        rules: RuleOptions = NO_RULE_OPTIONS,
        run: RunOptions = NO_RUN_OPTIONS,
    ) -> None:
        """
        Args:
            out: The folder for the results. The same command again does only what is missing.
            replications: Independent runs.
            games: Scoring games for each final policy.
            curve_games: Scoring games at the earlier checkpoints, by default as many.
        """
        result = training.train(
            learner or settings(),  # type: ignore[call-arg]
            out,
            rules=chosen_rules(rules, Rules()),
            replications=replications,
            games=games,
            curve_games=curve_games,
            score=score,
            precision=precision,
            fresh=fresh,
            **run.keywords(),
        )
        if run.json:
            print(json.dumps(without_nan(result.summary()) | {"reused": result.reused}))
            return
        rows = [(at.iteration, f"{at.calls:,.0f}", f"{at.seconds:.2f}", at.score) for at in result.curve.checkpoints()]
        print_table("Learning curve", ("iteration", "calls", "seconds", "lines"), rows)
        print(result)
        for name, value in {"nominal_calls": result.summary()["nominal_calls"], **result.figures}.items():
            digits = 2 if value < 100 else 0
            print(f"{name.replace('_', ' ')}: {value:,.{digits}f}")
        print(f"Results are in {printable(out)}")

    train.__doc__ = f"{inspect.cleandoc(settings.__doc__ or '').splitlines()[0]}\n\n{inspect.getdoc(train)}"
    return train


def __getattr__(name: str) -> Callable[..., None]:
    """The subcommands, made on first use so that one learner's command does not import the others."""
    if name.replace("_", "-") not in LEARNERS:
        raise AttributeError(name)
    return _command(learner_class(name.replace("_", "-")))


app = App(name="train", help="Train an agent over replications.", version_flags=[])
for _name in LEARNERS:
    app.command(f"{__name__}:{_name.replace('-', '_')}", name=_name)
