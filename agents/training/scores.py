"""How the policies of a run are scored, and what is stored of each score."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from agents.policies.base import Policy, plays_compiled
from agents.policies.function import as_policy
from agents.policies.keys import KeyPolicy, pressing_keys
from agents.policies.linear import published
from agents.scoring import rulebook
from agents.scoring.games import evaluate
from agents.settings import PRECISION, Within, check_settings
from regression.errors import Refusal
from regression.progress import Advance
from tetris_gym import Rules
from tetris_gym.features import Features
from tetris_gym.keys.rules import KeyRules
from tetris_gym.players import remembers
from tetris_gym.rules import MAX_SEED, NO_CAP, scans_for_a_move, whole_number

Score = Literal["games", "estimate"]
Games = Annotated[int, Within(1, 1_000_000)]

ESTIMATE_PIECES = 500_000_000  # for one checkpoint, unless `max_pieces` is given
_TRIAL_GAMES = 16
_TRIED_GAMES = 3


@dataclass
class Terms:
    """What learners must share for their scores to be compared. `train` describes the fields."""

    rules: Rules = None  # type: ignore[assignment]
    seed: int = 0
    games: Games = 100
    curve_games: Games | None = None
    max_pieces: Annotated[int, Within(1, NO_CAP)] | None = None
    score: Score | None = None
    precision: Annotated[float, Within(0, 0.5, without=0)] = PRECISION
    keys: KeyRules | None = None
    max_steps: Annotated[int, Within(1, NO_CAP)] | None = None

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, 0, MAX_SEED)
        check_settings(self)
        self.keys = rulebook.key_rules(self.keys)
        self.rules = self.rules or rulebook.default_rules(self.keys)
        self.max_steps = rulebook.step_limit(self.keys, self.max_steps)
        if self.keys is not None:
            if self.score == "estimate":
                raise Refusal("games by key presses cannot be estimated: they are played, up to --max-steps")
            self.score = "games"
        if self.score == "estimate" and self.rules.randomizer == "sequence":
            raise Refusal("a sequence has no chance in it, so there is nothing to estimate: give --score games")

    def asked(self, final: bool) -> dict[str, Any]:
        """How a checkpoint is to be scored, as its stored point records it."""
        if self.score == "estimate":
            return {"games": 0, "max_pieces": self.max_pieces, "precision": self.precision}
        games = self.games if final or self.curve_games is None else self.curve_games
        steps = {} if self.keys is None else {"max_steps": self.max_steps}
        return {"games": games, "max_pieces": self.max_pieces, "precision": None, **steps}

    def stale(self, result: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any] | None]]:
        """The checkpoints of a stored replication that were scored otherwise, each with its stored policy."""
        final = result["curve"][-1]
        return [
            (point, result["policy"] if point is final else point.get("policy"))
            for point in result["curve"]
            if any(point.get(name) != value for name, value in self.asked(point is final).items())
        ]

    def player(self, policy: Any, features: Features = "bcts", observation: str | None = None) -> Policy:
        """A `Policy` as it is, or a function as one that plays this game."""
        if self.keys is None:
            return as_policy(policy, self.rules, features, observation or "features")
        return pressing_keys(policy, observation)

    def try_out(self, policy: Policy) -> None:
        """Raise now whatever its first move would raise when it is scored."""
        if self.score == "estimate" and remembers(policy):
            raise Refusal("a policy with a memory cannot be estimated: give --score games, perhaps with --max-pieces")
        if self.keys is not None:
            evaluate(policy, _TRIED_GAMES, self.seed, rules=self.rules, keys=self.keys, max_steps=1, jobs=1)
        elif plays_compiled(policy) or isinstance(policy, KeyPolicy):
            policy.simulator(self.rules, 1)
        else:
            evaluate(policy, _TRIED_GAMES, self.seed, rules=self.rules, max_pieces=1, jobs=1)

    def measure(
        self, policy: Policy, replication: int, final: bool, jobs: int, advance: Advance
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields of the checkpoint's point, and those that a replication keeps of its final policy."""
        asked = self.asked(final)
        shared: dict[str, Any] = {"rules": self.rules, "replication": replication, "jobs": jobs, "progress": advance}
        if self.score != "estimate":
            shared |= {"max_pieces": self.max_pieces, "keys": self.keys, "max_steps": self.max_steps}
            played = evaluate(policy, asked["games"], self.seed, **shared)
            point = {"mean_lines": played.mean_lines, "capped_games": played.capped_games, "unconverged": 0}
            details = {"lines": played.lines, "whole_game_mean": played.whole_game_mean, "std_error": played.std_error}
            return self._with_points(point | asked, details, played)
        from agents.scoring.splitting import estimate  # which `--help` need not wait for

        limit = self.max_pieces or ESTIMATE_PIECES
        found = estimate(policy, precision=self.precision, seed=self.seed, max_pieces=limit, **shared)
        mean = found.mean_lines if found.converged else found.at_least
        point = {"mean_lines": mean, "capped_games": 0, "unconverged": int(not found.converged)}
        details = {"lines": [], "whole_game_mean": [math.nan] * 3, "std_error": found.std_error}
        return self._with_points(point | asked, details, found)

    def _with_points(
        self, point: dict[str, Any], details: dict[str, Any], scored: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.rules.scoring == "lines":
            return point, details
        return point | {"mean_points": scored.mean_points}, details | {"points_std_error": scored.points_std_error}


@functools.cache
def has_long_games(rules: Rules, pieces: int) -> bool:
    """Whether BCTS loses fewer than a quarter of its games within so many pieces, or as much work under a preview."""
    pieces //= scans_for_a_move(rules)
    trial = evaluate(published("bcts"), _TRIAL_GAMES, rules=rules, max_pieces=pieces)
    return trial.capped_games > 0.75 * _TRIAL_GAMES
