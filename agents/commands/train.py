"""`stew-tetris train AGENT`: a subcommand for each learner, with the learner's settings as its options."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from pathlib import Path

from cyclopts import App

from agents.commands.learners import learner_options, made_learner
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
from agents.commands.own_code import load_named
from agents.learner import Learner
from agents.learners import LEARNERS, learner_class
from agents.settings import PRECISION
from regression.errors import Refusal
from regression.terminal import print_table, printable
from tetris_gym import Rules
from tetris_gym.keys.rules import KeyRules

_TAKEN = {"out", "replications", "games", "curve_games", "score", "precision", "fresh", "tensorboard"}
_TAKEN |= {field.name for options in (Rules, KeyRules, KeyOptions, RunOptions) for field in dataclasses.fields(options)}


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
        tensorboard: TensorBoard = False,
        learner: learner_options(settings, _TAKEN) = None,  # type: ignore[valid-type]
        rules: RuleOptions = NO_RULE_OPTIONS,
        keys: KeyOptions = NO_KEY_OPTIONS,
        run: RunOptions = NO_RUN_OPTIONS,
    ) -> None:
        """
        Args:
            out: The folder for the results. The same command again does only what is missing.
            replications: Independent runs.
            games: Scoring games for each final policy.
            curve_games: Scoring games at the earlier checkpoints, by default as many.
        """
        from agents import training  # which `--help` need not wait for
        from agents.scoring import rulebook
        from agents.scoring.statistics import without_nan

        result = training.train(
            made_learner(settings, learner),
            out,
            rules=chosen_rules(rules, rulebook.default_rules(keys.chosen())),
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
            print(json.dumps(without_nan(result.summary()) | {"reused": result.reused}))
            return
        rows = [(at.iteration, f"{at.calls:,.0f}", f"{at.seconds:.2f}", at.score) for at in result.curve.checkpoints()]
        print_table("Learning curve", ("iteration", "calls", "seconds", "lines"), rows)
        print(result)
        for name, value in {"nominal_calls": result.summary()["nominal_calls"], **result.figures}.items():
            digits = 2 if value < 100 else 0
            print(f"{name.replace('_', ' ')}: {value:,.{digits}f}")
        print(f"Results are in {printable(out)}")

    summary = inspect.cleandoc(settings.__doc__ or settings.name).partition("\n")[0]
    train.__doc__ = f"{summary}\n\n{inspect.getdoc(train)}"
    return train


def __getattr__(name: str) -> Callable[..., None]:
    """The subcommands, made on first use so that one learner's command does not import the others."""
    if name.replace("_", "-") not in LEARNERS:
        raise AttributeError(name)
    return _command(learner_class(name.replace("_", "-")))


def add_own_learner(text: str) -> None:
    """Make a subcommand of a user's `mine.py:Name`."""
    kind = load_named(text, Learner)
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise Refusal(f"{text} is no subclass of agents.Learner")
    if text in app:
        del app[text]
    app.command(_command(kind), name=text)


app = App(name="train", help="Train an agent over replications: one of these, or mine.py:NAME.", version_flags=[])
for _name in LEARNERS:
    app.command(f"{__name__}:{_name.replace('-', '_')}", name=_name)
