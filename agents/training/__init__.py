"""Trains a learner over replications, and writes its results."""

import os

from agents.learner import Learner
from agents.training.outcome import Training
from agents.training.plan import Plan
from agents.training.scores import PRECISION, Score, Terms
from tetris_gym import Rules
from tetris_gym.keys.rules import KeyRules


def train(
    learner: Learner,
    out: str | os.PathLike[str] | None = None,
    *,
    rules: Rules | None = None,
    seed: int = 0,
    replications: int = 1,
    games: int | None = None,
    curve_games: int | None = None,
    max_pieces: int | None = None,
    score: Score | None = None,
    precision: float = PRECISION,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    keys: KeyRules | bool | None = None,
    max_steps: int | None = None,
    tensorboard: bool = False,
    description: str = "Replications",
) -> Training:
    """Run independent replications of `learner`, scoring each at its checkpoints on games that it never sees.

    Args:
        out: The folder for the results. Called again with the same settings, `train` does only what is missing.
        games: Scoring games for each final policy; by default the learner's `scoring_games`.
        curve_games: Scoring games at the earlier checkpoints; by default `games`.
        max_pieces: A cap on the pieces of each scoring game, or of each estimate.
        score: By whole `"games"`, or by `"estimate"`. By default games, unless they would take hours and have no cap.
        precision: Of each estimate: its standard error over its mean.
        jobs: Cores; None means all. The results do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        fresh: Remove the results in `out` and start again, as is needed after an edit to the learner.
        keys: Score by key presses, as `evaluate` does, in games of at most `max_steps`.
        tensorboard: Also write the scores and the logged scalars for TensorBoard, which needs that extra.
    """
    games = learner.scoring_games if games is None else games
    terms = Terms(rules, seed, games, curve_games, max_pieces, score, precision, keys, max_steps)  # type: ignore[arg-type]
    return Plan(learner, out, terms, replications, jobs, scheduler, fresh, tensorboard).carry_out(description)
