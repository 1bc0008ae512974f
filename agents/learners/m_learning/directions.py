"""Whether more of each feature is better: what M-learning is told of that, and how it learns the rest."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regression.errors import Refusal
from tetris_gym.features import Feature

Directions = str | Mapping[str, int | str]

MORE_IS_BETTER = ("eroded_cells", "pattern_diversity", "lines")  # of every other built-in feature, more is worse
MOST_CHOICES, MOST_ITERATIONS = 300, 100  # then the majority decides
TIE_BREAK = 1e-4  # small beside a direction, yet not lost in the engine's single precision
_SIGNS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1, "learned": 0, "0": 0}


def named_directions(directions: Directions) -> dict[str, int]:
    """The features that the setting names, each with +1, -1, or 0 for a direction to learn."""
    if isinstance(directions, Mapping):
        pairs = list(directions.items())
    elif isinstance(directions, str) and directions in ("known", "learned"):
        pairs = []
    elif isinstance(directions, str) and all("=" in part for part in directions.split(",")):
        pairs = [part.rpartition("=")[::2] for part in directions.split(",")]
    else:
        raise Refusal(
            "directions must be known, learned, or given by feature, as in holes=-,lines=+"
            f' ({{"holes": -1, "lines": 1}} in Python), not {directions!r:.80}'
        )
    signs: dict[str, int] = {}
    for key, sign in pairs:
        if not isinstance(key, str):
            raise Refusal(f"directions takes the names of features, not {key!r:.80}")
        name, text = key.strip(), f"{sign:g}" if isinstance(sign, float | np.floating) else str(sign).strip()
        if text not in _SIGNS:
            raise Refusal(f"the direction of {name!r} must be + (or 1), - (or -1) or learned, not {sign!r:.80}")
        if name in signs:
            raise Refusal(f"directions names {name!r} twice")
        signs[name] = _SIGNS[text]
    return signs


def told_directions(directions: Directions, features: Sequence[Feature], names: Sequence[str]) -> NDArray[np.float64]:
    """+1, -1, or 0 for a direction to learn, for each of a `feature_list` and its names."""
    if directions == "learned":
        return np.zeros(len(names))
    built_in = {name: 1 if name in MORE_IS_BETTER else -1 for name in features if isinstance(name, str)}
    signs = built_in | named_directions(directions)
    if strangers := [name for name in signs if name not in names]:
        raise Refusal(f"directions names {strangers[0]!r}, which is none of the features: {', '.join(names)}")
    if missing := [name for name in names if name not in signs]:
        on_command_line = ",".join(f"{name}=-" for name in missing)
        raise Refusal(
            f"M-learning must know whether more of {', '.join(missing)} is better (+) or worse (-): give, for example,"
            f" --directions {on_command_line} (directions={dict.fromkeys(missing, -1)} in Python),"
            ' or have it find out with --directions learned (directions="learned")'
        )
    return np.array([signs[name] for name in names], np.float64)


class Votes:
    """Learns the `directions` that are 0, after Lichtenberg and Şimşek (arXiv 1912.02532).

    A direction is fixed for good when its votes pass the sign test at the level of `significance`.
    """

    def __init__(self, directions: NDArray[np.float64], significance: float, rng: np.random.Generator) -> None:
        self.directions, self._significance, self._rng = directions.copy(), significance, rng
        self._choices = self._iterations = 0
        self._learned = np.flatnonzero(directions == 0).tolist()
        self._for, self._against = np.zeros((2, len(directions)), np.int64)

    @property
    def undecided(self) -> int:
        return int(np.count_nonzero(self.directions == 0))

    def rollout_weights(self) -> NDArray[np.float64]:
        """The directions, with tiny random weights for the undecided. Else a tie would always go to the left wall."""
        return np.where(self.directions == 0, self._rng.normal(0, TIE_BREAK, len(self.directions)), self.directions)

    def cast(self, chosen: NDArray[np.float32], others: NDArray[np.float32], worse: NDArray[np.bool_]) -> None:
        """An iteration's N choices: the (N, F) features of the chosen, against the `worse` of (N, K, F) others."""
        # vote = sign(Σ sign(chosen - other))
        votes = np.sign((np.sign(chosen[:, None] - others) * worse[..., None]).sum(1)) * (self.directions == 0)
        self._for += (votes > 0).sum(0)
        self._against += (votes < 0).sum(0)
        self._choices += int(worse.any(1).sum())
        self._iterations += 1
        is_over = self._choices >= MOST_CHOICES or self._iterations >= MOST_ITERATIONS
        for column in np.flatnonzero(self.directions == 0):
            ayes, noes = int(self._for[column]), int(self._against[column])
            if is_over or sign_test(ayes, noes) < self._significance:
                self.directions[column] = np.sign(ayes - noes) or self._rng.choice([-1, 1])

    def table(self, names: Sequence[str]) -> list[list[Any]]:
        """A row for each direction that was to be learned."""
        rows = [
            [names[at], int(self.directions[at]), int(self._for[at]), int(self._against[at])] for at in self._learned
        ]
        return [["feature", "direction", "votes_for", "votes_against"], *rows]


def sign_test(ayes: int, noes: int) -> float:
    """The two-sided binomial test's p-value: the chance that a fair coin splits at least so unevenly."""
    votes = ayes + noes
    return min(2 * sum(math.comb(votes, fewer) for fewer in range(min(ayes, noes) + 1)) / (1 << votes), 1.0)
