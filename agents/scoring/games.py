"""Scores a policy on whole games."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction, as_policy
from agents.policies.keys import KeyPolicy, pressing_keys
from agents.scoring import rulebook
from agents.scoring.capped import whole_game_mean
from agents.scoring.keys import KeyReferee, key_seeds
from agents.scoring.referee import Games, Referee, joined
from agents.scoring.statistics import UNKNOWN, Interval, format_scores, standard_error
from regression.progress import Advance, duration, optional_progress
from regression.replications.workers import Job, Result, Workers
from tetris_gym import Rules
from tetris_gym.features import Features
from tetris_gym.keys.bridge import Bridge
from tetris_gym.keys.rules import KeyRules
from tetris_gym.rules import NO_CAP, whole_number
from tetris_gym.states import MAX_GAMES, points

LONG_GAMES_ADVICE = "Games can last for hours on tall boards: `estimate` takes seconds, and --max-pieces caps them"
ENDLESS_GAMES_ADVICE = "Under these rules a game may never end: --max-pieces caps it"
SEQUENCE_NOTE = "Every game has the same sequence of pieces, so the error says nothing of other sequences"
_AT_ONCE = 2048  # games in play
_ROUND_SECONDS = 0.25
_LONG_WAIT_SECONDS = 300
_CLUSTER_TASKS = 128


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` found. Each array has an entry for each game, in the order of their seeds.

    Attributes:
        rules: Those that the games were played by.
        lines: The lines cleared.
        points: The rewards: the lines again, unless the rules have another scoring.
        placed: The pieces placed.
        capped: Whether `max_pieces` or `max_steps` stopped the game, which makes the mean too low.
        masked: Whether the game was lost by playing a masked action.
        seconds: The time of play alone.
        keys: The further rules of games by key presses, or else None.
        steps: The keys pressed in such games, or else None.
    """

    rules: Rules
    lines: NDArray[np.int64]
    points: NDArray[np.float64]
    placed: NDArray[np.int64]
    capped: NDArray[np.bool_]
    masked: NDArray[np.bool_]
    seconds: float
    keys: KeyRules | None = None
    steps: NDArray[np.int64] | None = None

    @property
    def games(self) -> int:
        """The number of games."""
        return len(self.lines)

    @property
    def pieces(self) -> int:
        """The pieces placed in all games together."""
        return int(self.placed.sum())

    @property
    def mean_lines(self) -> float:
        """The mean lines of a game."""
        return float(self.lines.mean())

    @property
    def std_error(self) -> float:
        """The standard error of `mean_lines`; NaN for a single game."""
        return standard_error(self.lines)

    @property
    def mean_points(self) -> float:
        """The mean points of a game."""
        return float(self.points.mean())

    @property
    def points_std_error(self) -> float:
        """The standard error of `mean_points`."""
        return standard_error(self.points)

    @property
    def capped_games(self) -> int:
        """The number of games that a limit stopped."""
        return int(self.capped.sum())

    @property
    def masked_games(self) -> int:
        """The number of games lost by playing a masked action."""
        return int(self.masked.sum())

    @cached_property
    def whole_game_mean(self) -> Interval:
        """`lines_per_lost_game` with the ends of its interval, as `estimate`, `low` and `high`."""
        if self.keys is not None and self.capped.any():  # the method needs games that stop after equally many pieces
            return UNKNOWN
        return whole_game_mean(self.rules, self.lines, self.placed, self.capped)

    @property
    def lines_per_lost_game(self) -> float:
        """An estimate of the mean that the games would have had with no cap, or NaN if they cannot support one."""
        return self.whole_game_mean.estimate

    @property
    def lines_per_lost_game_interval(self) -> list[float] | None:
        """The two ends of the 95% interval of `lines_per_lost_game`, or None."""
        return self.whole_game_mean.ends

    def summary(self) -> dict[str, Any]:
        """Sum up the games.

        Returns:
            The figures and the rules by name, as `stew-tetris evaluate --json` prints them.
        """
        names = ["mean_lines", "std_error", "mean_points", "points_std_error", "games", "capped_games", "masked_games"]
        names += ["lines_per_lost_game", "lines_per_lost_game_interval", "pieces", "seconds"]
        steps = {} if self.steps is None else {"steps": int(self.steps.sum())}
        return {name: getattr(self, name) for name in names} | steps | rulebook.as_json(self.rules, self.keys)

    def __str__(self) -> str:
        count = f"{self.games:,} game{'s' * (self.games > 1)}"
        # Where every game is capped, the cap sets the mean, and a small error would look like precision.
        errors = (math.nan, math.nan) if self.capped.all() else (self.std_error, self.points_std_error)
        score = format_scores(self.rules, self.mean_lines, errors[0], self.mean_points, errors[1])
        lines = [f"{score} over {count} ({rulebook.label(self.rules, self.keys)})"]
        if self.rules.randomizer == "sequence":
            lines.append(SEQUENCE_NOTE)
        if self.capped_games:
            lines.append(describe_capping(self.capped_games, self.whole_game_mean, self.keys))
        if self.masked_games:
            lines.append(f"{self.masked_games:,} were lost by playing a masked action: does the policy use the mask?")
        return "\n".join(lines)


def may_never_end(rules: Rules) -> bool:
    """Whether the rules lack the chance runs of S and Z that end ordinary games."""
    return rules.randomizer == "sequence" or not {"S", "Z"} <= set(rules.tetrominoes)


def describe_capping(capped_games: int, whole_games: Interval, keys: KeyRules | None) -> str:
    text = f"{capped_games:,} were capped, so the mean is only a lower bound"
    if keys is not None:
        return f"{text}. --max-steps sets the limit"
    if whole_games.ends is None:
        return f"{text}. To estimate that of whole games, raise the cap or play more games"
    estimate, low, high = whole_games
    interval = f"95% interval {low:,.0f} to {high:,.0f}"
    return f"{text}. Whole games would clear an estimated {estimate:,.0f} lines ({interval})"


def evaluate(
    policy: Policy | PolicyFunction,
    games: int = 1000,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    max_pieces: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Advance = False,
    replication: int = 0,
    features: Features = "bcts",
    observation: str | None = None,
    keys: KeyRules | bool | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Score a policy on whole games. Each is played to its end, so that long ones count as much as short ones.

    Game i depends on `seed`, `replication` and i alone: every policy meets the same pieces, which no learner sees.

    Args:
        policy: A `Policy`, or a function from a batch of observations and their (N, A) masks to N actions.
        games: How many to play.
        seed: Decides the pieces.
        rules: By default the policy's own.
        max_pieces: Stop each game after this many pieces. The result says how many were stopped.
        jobs: Threads; None means all cores. The result does not depend on it.
        scheduler: The address of a Dask scheduler to play on.
        progress: Show progress on standard error, or give a function the games just finished and a note.
        replication: Picks another set of games for the same seed.
        features: For a function, the features in its observations.
        observation: For a function, which of the environment's observations it gets; by default the usual one.
        keys: Play `StewTetrisKeys-v0`, by these rules or with True by its defaults. A function then gets the
            observations alone, and returns keys. A `Policy` that makes placements plays through the bridge.
        max_steps: Stop each game by keys after this many steps; by default 10,000.

    Returns:
        Each game's score, and their mean with its standard error.

    Examples:
        >>> from agents import evaluate, load_policy
        >>> print(evaluate(load_policy("bcts"), games=20, seed=0))
        4,477 ± 982 lines over 20 games (10x10, uniform, before_clear)
    """
    cap = NO_CAP if max_pieces is None else whole_number("max_pieces", max_pieces, 1, NO_CAP)
    count, keys = whole_number("games", games, 1, MAX_GAMES), rulebook.key_rules(keys)
    if isinstance(policy, Bridge):
        rules, keys = rules or policy.rules, keys or policy.key_rules
    elif isinstance(policy, KeyPolicy):
        keys = keys or KeyRules()
    limit = rulebook.step_limit(keys, max_steps)

    if keys is None:
        player = as_policy(policy, rules, features, observation or "features")
        rules = player.rules if rules is None else rules
        match: _Placements | _Keys = _Placements(Referee(player, rules, jobs), count, seed, replication, cap)
    else:
        rules = rules or rulebook.default_rules(keys)
        referee = KeyReferee(pressing_keys(policy, observation), rules, keys, limit, cap)
        match = _Keys(referee, key_seeds(count, seed, replication), jobs)

    start = time.perf_counter()
    with optional_progress(progress, "Games", count, match.advice) as advance:
        outcome = match.play(advance) if scheduler is None else _play_on_cluster(scheduler, count, match.job, advance)
    return Evaluation(rules, **outcome, seconds=time.perf_counter() - start, keys=keys)


class _Placements:
    """Games of placements, dealt and ready: to `play` here, or as a `job` for each share of them on a cluster."""

    def __init__(self, referee: Referee, count: int, seed: int, replication: int, cap: int) -> None:
        self.referee, self.games, self.cap = referee, referee.deal(count, seed, replication), cap
        uncapped_advice = ENDLESS_GAMES_ADVICE if may_never_end(referee.rules) else LONG_GAMES_ADVICE
        self.advice = uncapped_advice if cap == NO_CAP else ""

    def play(self, advance: Advance | None) -> Result:
        return _play_out(self.referee, self.games, self.cap, advance)

    def job(self, share: NDArray[np.intp]) -> Job:
        return partial(_play_share, self.referee.policy, self.referee.rules, self.games.part(share), self.cap)


@dataclass(frozen=True)
class _Keys:
    """The same, for games by key presses."""

    referee: KeyReferee
    seeds: NDArray[np.uint64]
    jobs: int | None
    advice: str = ""

    def play(self, advance: Advance | None) -> Result:
        return self.referee.play(self.seeds, self.jobs, advance)

    def job(self, share: NDArray[np.intp]) -> Job:
        return partial(self.referee.play, self.seeds[share], 1, None)


def _play_out(referee: Referee, games: Games, cap: int, advance: Advance | None) -> Result:
    """Play in short rounds, between which new games replace those that ended, and progress is shown."""
    count, begun, live = len(games.states), 0, np.arange(0)
    pieces_in_a_round = 16_384.0
    pace = _Pace(count, cap, "--max-pieces caps them" if may_never_end(referee.rules) else "`estimate` is far quicker")
    while len(live) or begun < count:
        joining = np.arange(begun, min(begun + _AT_ONCE - len(live), count))
        live, begun = np.concatenate([live, joining]), begun + len(joining)
        before = games.placed[live]
        pieces = int(min(pieces_in_a_round / len(live) + 1, cap - before.max()))

        start = time.perf_counter()
        referee.play(games, live, pieces)
        fitting = pieces * len(live) * _ROUND_SECONDS / (time.perf_counter() - start)
        pieces_in_a_round = min(16 * pieces_in_a_round, fitting)

        lost, placed = games.states["lost"][live], games.placed[live]
        over = lost | (placed == cap)
        live = live[~over]
        if advance:
            advance(int(over.sum()), pace.note(int((placed - before).sum()), int(lost.sum()), int(over.sum())))
    states = games.states
    scores = {"lines": states["lines"].copy(), "points": points(states)}
    return scores | {"placed": games.placed, "capped": ~states["lost"], "masked": games.masked}


class _Pace:
    """How long the games will take. A game that goes on has about as far to go as a new one, whatever its age."""

    def __init__(self, games: int, cap: int, remedy: str) -> None:
        self.remedy = remedy
        self.unfinished, self.cap, self.most_pieces = games, cap, games * cap
        self.pieces = self.lost = 0
        self.began = time.perf_counter()

    def note(self, pieces: int, lost: int, finished: int) -> str:
        """Take in one round, and describe the whole."""
        self.pieces += pieces
        self.lost += lost
        self.unfinished -= finished
        until_lost = self.unfinished * self.pieces / max(self.lost, 1)
        until_capped = min(self.unfinished * self.cap, self.most_pieces - self.pieces)
        seconds = min(until_lost, until_capped) * (time.perf_counter() - self.began) / max(self.pieces, 1)
        hedge = "about" if self.lost or until_capped < until_lost else "no game lost yet, so probably over"
        remedy = f": {self.remedy}" if seconds > _LONG_WAIT_SECONDS and self.cap == NO_CAP else ""
        return f"{self.pieces:,} pieces, {hedge} {duration(seconds)} left{remedy}"


def _play_on_cluster(
    scheduler: str, count: int, job_for: Callable[[NDArray[np.intp]], Job], advance: Advance | None
) -> Result:
    shares = np.array_split(np.arange(count), min(count, _CLUSTER_TASKS))
    jobs = list(map(job_for, shares))
    outcomes = {}
    with closing(Workers(scheduler=scheduler).run(dict(enumerate(jobs)))) as finished:
        for index, outcome in finished:
            outcomes[index] = outcome
            if advance:
                advance(len(shares[index]))
    return joined([outcomes[index] for index in range(len(jobs))])


def _play_share(policy: Policy, rules: Rules, games: Games, cap: int) -> Result:
    return _play_out(Referee(policy, rules, 1), games, cap, None)
