"""Independent ensembles of one kind, what they have yielded so far, and whether that can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from agents.scoring.capped import warm_up_pieces
from agents.scoring.splitting.danger import Danger
from agents.scoring.splitting.ensembles import GAMES_IN_A_BIN, Ensemble, Floats, Yield
from agents.scoring.statistics import standard_error
from regression.seeding import seed_sequence
from tetris_gym import Rules, Simulator

ENSEMBLES = 40
DISCARDED_SHARE = 0.1  # of a long series, in case it settles more slowly than the warm-up allows for
LEAST_EVEN_SHARES = 20  # the losses must be spread as if over this many ensembles
DRIFT = 3.0  # standard errors between the early and the late rate of losses
PLAIN_ROUND = 32  # pieces
_SURELY_NO_LINE = 10_000  # lost games


class Stretch(NamedTuple):
    """Some rounds of all the ensembles. An age is the pieces that a game has had the time for."""

    first_age: int
    lines: Floats
    losses: Floats
    bursts: Floats
    points: Floats
    pieces: int


class Verdict(NamedTuple):
    mean_lines: float
    relative_error: float
    doubt: str | None  # why neither can be trusted yet


class Series:
    """Split by a measure of `danger`, or with None plain games that restart when they are lost."""

    def __init__(self, rules: Rules, danger: Danger | None, seed: int, replication: int) -> None:
        self.danger = danger
        # In a round a game rises by about a row at most, so that it seldom skips bins.
        self.round_pieces = (
            PLAIN_ROUND if danger is None else math.ceil(rules.width / (4 if danger.network is None else 5))
        )
        self.most_games = ENSEMBLES * GAMES_IN_A_BIN * (1 if danger is None else danger.binning(rules)[0])
        simulator, purpose = Simulator(rules, jobs=1), "estimate plain" if danger is None else "estimate split"
        self.ensembles = [
            Ensemble.new(simulator, seed_sequence(seed, purpose, replication, i)) for i in range(ENSEMBLES)
        ]
        self.least_length = 2 * rules.width * rules.height  # in pieces for each game, once it has settled
        self.warm_up = self._settled_age = warm_up_pieces(rules)
        self.age = self.pieces = 0
        self._stretches: list[Stretch] = []

    def add(self, ensembles: list[Ensemble], played: Yield, rounds: int) -> None:
        self._stretches.append(Stretch(self.age, *played))
        self.ensembles = ensembles
        self.age += rounds * self.round_pieces
        self.pieces += played.pieces
        if len(kept := self._kept()) >= 3 and _drifts(kept):
            self._settled_age = kept[len(kept) // 3].first_age

    def totals(self) -> tuple[float, float, int]:
        """The lines, the losses and the pieces since the ensembles settled. For plain games these are counts."""
        kept = self._kept()
        lines = GAMES_IN_A_BIN * float(sum(stretch.lines.sum() for stretch in kept))
        losses = GAMES_IN_A_BIN * float(sum(stretch.losses.sum() for stretch in kept))
        return lines, losses, sum(stretch.pieces for stretch in kept)

    def points_for_a_line(self) -> float:
        """Far better known than the rate of losses, since every game clears lines."""
        kept = self._kept()
        lines = sum(stretch.lines.sum() for stretch in kept)
        return float(sum(stretch.points.sum() for stretch in kept) / lines) if lines else 0.0

    def verdict(self) -> Verdict:
        kept = self._kept()
        if len(kept) < 3 or self.age - kept[0].first_age < self.least_length:
            return Verdict(math.nan, math.inf, "the games have not settled")
        lines, losses = np.array([stretch.lines for stretch in kept]), np.array([stretch.losses for stretch in kept])
        if not losses.any():
            return Verdict(math.nan, math.inf, "no game was lost")
        if not lines.any():
            return Verdict(0.0, 0.0, None if self.totals()[1] >= _SURELY_NO_LINE else "no line was cleared")

        # Rates are averaged, never their inverses. By the delta method, the error is that of lines - mean × losses.
        mean = float(lines.sum() / losses.sum())
        residuals = (lines - mean * losses) / lines.sum()
        # The ensembles are independent, and so nearly are the thirds of each. The greater of the two errors counts,
        # since a run that stops on a small error would otherwise stop on an error that is small by luck.
        thirds = np.array([third.sum(0) for third in np.array_split(residuals, 3)])
        error = max(ENSEMBLES * standard_error(thirds.sum(0)), thirds.size * standard_error(thirds.ravel()))
        if self.danger is not None:
            error += _unseen_share(np.concatenate([stretch.bursts for stretch in kept]))
        shares = losses.sum(0) / losses.sum()
        if 1 / (shares @ shares) < LEAST_EVEN_SHARES:
            return Verdict(mean, error, "a few ensembles carry most of the losses")
        if self.danger is not None and self.age - kept[0].first_age < _lengthening(mean) * self.least_length:
            return Verdict(mean, error, "losses this rare need a longer run")
        return Verdict(mean, error, "the rate of losses is still changing" if _drifts(kept) else None)

    def _kept(self) -> list[Stretch]:
        settled = max(self._settled_age, DISCARDED_SHARE * self.age)
        return [stretch for stretch in self._stretches if stretch.first_age >= settled]


def _lengthening(mean_lines: float) -> float:
    """Of the least length. A measure's errors pile up over the bins, and a short run then looks too good."""
    return min(max(math.log10(mean_lines / 1e7), 1) ** 2, 20)


def _unseen_share(bursts: Floats) -> float:
    """The losses to expect from bursts greater than any so far, as a share of those seen, if their tail is heavy.

    Where the measure of danger is blind, a heavy game gets far before it is split. Such bursts are rare and huge, so
    most runs miss them. Hill's estimate k of the Pareto shape comes from the m greatest. From k = 1/2 the variance is
    infinite, and the bursts past q = x_m m^k, the greatest to expect, add q k / (1 - k).
    """
    falling = np.sort(bursts[bursts > 0])[::-1]
    m = int(min(len(falling) / 5, 3 * math.sqrt(len(falling))))
    shape = float(np.log(falling[:m] / falling[m]).mean()) if m else 1.0
    if shape <= 0.5:
        return 0.0
    return min(falling[m] * m**shape * shape / (1 - shape) / falling.sum(), 1.0) if shape < 1 else 1.0


def _drifts(stretches: list[Stretch]) -> bool:
    """Whether the first third of the stretches have another share of the losses than of the lines."""
    lines, losses = np.array([each.lines for each in stretches]), np.array([each.losses for each in stretches])
    if not lines.any() or not losses.any():
        return False
    early = len(stretches) // 3
    surplus = losses[:early].sum(0) - losses.sum(0) * lines[:early].sum() / lines.sum()
    return bool(abs(surplus.mean()) > DRIFT * standard_error(surplus) > 0)
