"""Trains a learner over replications, and writes its results."""

import os

from agents.learner import Learner
from agents.settings import PRECISION
from agents.training.outcome import Training
from agents.training.plan import Plan
from agents.training.scores import Score, Terms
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
    """Run independent replications of a learner, and score each at its checkpoints on games that it never sees.

    Args:
        learner: The algorithm with its settings, such as `MLearning()`.
        out: The folder for the results. Called again with the same settings, `train` does only what is missing.
            None stores nothing.
        rules: The game's rules; by default `Rules()`, or with `keys` those of the game by key presses.
        seed: Every random stream derives from it.
        replications: Independent runs of the learner.
        games: Scoring games for each final policy; by default the learner's `scoring_games`.
        curve_games: Scoring games at the earlier checkpoints; by default `games`.
        max_pieces: A cap on the pieces of each scoring game, or of each estimate.
        score: By whole `"games"`, or by `"estimate"`. By default games, unless they would take hours and have no cap.
        precision: Of each estimate: its standard error over its mean.
        jobs: Cores; None means all. The results do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        fresh: Remove the results in `out` and start again, as is needed after an edit to the learner.
        keys: Score by key presses, as `evaluate` does: True, or the rules of the keys.
        max_steps: A cap on the steps of each game by key presses.
        tensorboard: Also write the scores and the logged scalars for TensorBoard, which needs that extra.
        description: The label of the progress bar.

    Returns:
        The learning curve, and the final policies with their scores.

    Examples:
        >>> from agents.learners.m_learning import MLearning
        >>> result = train(MLearning(iterations=5), rules=Rules(width=6, height=6), games=10, jobs=1)
        >>> [checkpoint.iteration for checkpoint in result.curve.checkpoints()]
        [3, 5]
        >>> result.lines.shape
        (1, 10)
    """
    games = learner.scoring_games if games is None else games
    terms = Terms(rules, seed, games, curve_games, max_pieces, score, precision, keys, max_steps)  # type: ignore[arg-type]
    return Plan(learner, out, terms, replications, jobs, scheduler, fresh, tensorboard).carry_out(description)
