"""Estimates the mean score of a policy that hardly ever loses, without playing whole games.

If lost games restart, the mean score is the long run's lines for each loss. Two series measure that ratio. One is
split by danger, and sees losses that take trillions of pieces. The other is plain, and is the check on it.
"""

import math
import time
from typing import Literal

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction, as_policy
from agents.policies.value import ValuePolicy
from agents.scoring.splitting.crew import Crew
from agents.scoring.splitting.danger import Danger
from agents.scoring.splitting.outcome import Estimate
from agents.scoring.splitting.series import Series
from regression.errors import Refusal
from regression.progress import Advance, duration, optional_progress
from tetris_gym import Rules
from tetris_gym.features import Features
from tetris_gym.players import refuse_memory
from tetris_gym.rules import NO_CAP, whole_number

MAX_PIECES = 2_000_000_000
FLAW_PIECES = 1_000_000  # of plain games: a flaw that strikes once in 100,000 pieces is then all but sure to show
PLAIN_SHARE = 0.05  # of a long estimate's pieces
_MOST_IN_A_STRETCH = 20_000_000  # pieces, so that progress shows


def estimate(
    policy: Policy | PolicyFunction,
    *,
    rules: Rules | None = None,
    precision: float = 0.05,
    seed: int = 0,
    max_pieces: int | None = None,
    danger: Literal["auto", "height", "none"] | ValuePolicy = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Advance = False,
    replication: int = 0,
    features: Features = "bcts",
    observation: str = "features",
) -> Estimate:
    """Estimate the mean lines of games that are too long to play out.

    It uses *splitting*: games that come into danger are cloned and safe ones are thinned out, with weights that make
    up for it, so that rare losses are seen often. The result depends on `seed` and `replication`, and never on `jobs`.

    Args:
        policy: Anything that `evaluate` takes. Its choice may depend on the position, but not on the score so far.
        rules: By default the policy's own.
        precision: Go on until the standard error is at most this share of the mean.
        seed: Decides the pieces.
        max_pieces: Give up after this many pieces in all; by default two billion.
        danger: Split by `"height"` or by a network's risk, or with `"none"` never. `"auto"` takes a network's own risk
            or else height, and splits only where plain games would take longer.
        jobs: Processes; None means one for each core.
        scheduler: The address of a Dask scheduler to play on.
        progress: Show progress on standard error, or give a function the millions of pieces played and a note.
        replication: Picks other pieces for the same seed.
        features: For a function, the features in its observations.
        observation: For a function, which of the environment's observations it gets.

    Returns:
        The mean with its standard error, or why there is none.

    Examples:
        >>> from agents import estimate, load_policy
        >>> result = estimate(load_policy("bcts"), precision=0.2, seed=0, jobs=1)
        >>> result.converged, round(result.mean_lines, -2)
        (True, 4100.0)
    """
    player = as_policy(policy, rules, features, observation)
    refuse_memory(player, "estimate")
    rules = player.rules if rules is None else rules
    if rules.randomizer == "sequence":
        raise Refusal("a sequence has no chance in it, so there is nothing to estimate: `evaluate` plays its one game")
    if not isinstance(precision, int | float) or not 0 < precision < 1:
        raise Refusal(f"precision is the standard error over the mean, above 0 and below 1, not {precision!r}")
    limit = MAX_PIECES if max_pieces is None else whole_number("max_pieces", max_pieces, 1, NO_CAP)
    player.simulator(rules, 1)  # which refuses rules that it cannot play by

    began, crew = time.perf_counter(), Crew(player, rules, jobs, scheduler)
    plain = Series(rules, None, seed, replication)
    split = None if danger == "none" else Series(rules, _measure(danger, player), seed, replication)
    course = _Course(plain, split, precision, must_split=danger not in ("auto", "none"))
    with optional_progress(progress, "Million pieces", None) as advance:
        while (series := course.next_series()) and (rounds := course.rounds(series, limit - course.pieces)):
            before = course.pieces
            crew.play(series, rounds)
            if advance:
                advance((course.pieces - before) / 1e6, course.note(time.perf_counter() - began))
    return course.outcome(rules, time.perf_counter() - began)


def _measure(danger: object, policy: Policy) -> Danger:
    if isinstance(danger, ValuePolicy):
        return Danger(danger)
    if danger not in ("auto", "height"):
        raise Refusal(f"danger must be auto, height, none or a value network, not {danger!r:.60}")
    return Danger(policy if danger == "auto" and isinstance(policy, ValuePolicy) else None)


class _Course:
    """Decides what to play next, and when to stop, by the results alone."""

    def __init__(self, plain: Series, split: Series | None, precision: float, must_split: bool) -> None:
        self.plain, self.split, self.precision, self.must_split = plain, split, precision, must_split

    @property
    def pieces(self) -> int:
        return self.plain.pieces + (self.split.pieces if self.split else 0)

    def next_series(self) -> Series | None:
        """None once there is an answer."""
        leader = self._leader()
        if leader is self.split and self._owes_plain_games():
            return self.plain
        return leader if self._doubt(leader) else None

    def rounds(self, series: Series, pieces_left: int) -> int:
        """Enough to finish, but few enough that the need is judged again in good time."""
        growth = min(max(self._pieces_needed(series) / max(series.pieces, 1), 0.08), 0.3)
        length = max(growth * series.age, series.least_length / 4)
        affordable = min(pieces_left, _MOST_IN_A_STRETCH) // (series.most_games * series.round_pieces)
        return min(math.ceil(length / series.round_pieces), affordable)

    def note(self, seconds: float) -> str:
        leader = self._leader()
        error, needed = leader.verdict().relative_error, self._pieces_needed(leader)
        if math.isinf(error):
            return str(self._doubt(leader))
        return f"error {error:.1%} so far, roughly {duration(needed * seconds / self.pieces)} left"

    def outcome(self, rules: Rules, seconds: float) -> Estimate:
        from scipy.special import gammaincinv

        leader = self._leader()
        doubt = self._doubt(leader)
        if leader is self.split and self._owes_plain_games():
            doubt = doubt or "too few plain games were played to check it"
        mean, error, _ = leader.verdict() if doubt is None else (math.nan, math.nan, doubt)
        method = "plain games" if leader.danger is None else f"splitting by {leader.danger}"
        # With D losses, the Poisson mean is at most the 95% quantile of Gamma(D + 1): 3.0 if there were none.
        lines, losses, pieces = self.plain.totals()
        at_least = lines / float(gammaincinv(round(losses) + 1, 0.95))
        points = mean * leader.points_for_a_line()
        scores = mean, mean * error, points, abs(points) * error
        return Estimate(rules, *scores, doubt, method, at_least, pieces, round(losses), self.pieces, seconds)

    def _leader(self) -> Series:
        """The series that will give the answer."""
        if self.split is None or self._plain_games_contradict(self.split):
            return self.plain
        if self.must_split or self._pieces_needed(self.split) < self._pieces_needed(self.plain):
            return self.split
        return self.plain

    def _doubt(self, series: Series) -> str | None:
        _, error, doubt = series.verdict()
        return doubt or (f"the error is still {error:.0%} of the mean" if error > self.precision else None)

    def _pieces_needed(self, series: Series) -> float:
        """Roughly how many more. An error falls as the root of the pieces."""
        _, error, doubt = series.verdict()
        _, losses, pieces = series.totals()
        if math.isinf(error):
            if series is self.plain:
                return pieces / self.precision**2 / losses if losses >= 3 else math.inf
            return max((series.warm_up + series.least_length) * series.most_games - series.pieces, series.pieces / 2)
        return max(pieces * ((error / self.precision) ** 2 - 1), series.pieces / 2 if doubt else 0)

    def _owes_plain_games(self) -> bool:
        """A flaw on safe boards is invisible to any measure of danger. Only plain games can show it."""
        _, losses, pieces = self.plain.totals()
        seen_enough = losses >= 3 / self.precision  # then a flaw that has not struck yet is too rare to matter
        return not seen_enough and pieces < max(FLAW_PIECES, PLAIN_SHARE * self.pieces)

    def _plain_games_contradict(self, split: Series) -> bool:
        """Whether they lost more often than the split games allow for, at odds of a thousand to one."""
        from scipy.special import gammainc

        mean, error, _ = split.verdict()
        lines, losses, _ = self.plain.totals()
        if not losses or not mean > 0:
            return False
        most_expected = lines / mean * (1 + 3 * error)
        return bool(gammainc(round(losses), most_expected) < 1e-3)  # the Poisson chance of so many or more
