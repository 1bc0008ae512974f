"""The noisy cross-entropy method, in the setting of Scherrer et al. (JMLR 16, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from agents.learner import Learner, Run
from agents.policies.linear import LinearPolicy
from agents.settings import Within, check_settings, describe_features
from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.features import Features, feature_names
from tetris_gym.rules import NO_CAP

MAX_GAMES = 1_000_000  # in one iteration


@dataclass(frozen=True, kw_only=True)
class CrossEntropy(Learner):
    """The noisy cross-entropy method: a normal distribution over weights, refitted to its best samples.

    Attributes:
        iterations: Generations.
        population: Weight vectors drawn in each.
        trials: Games that each vector plays.
        elite: The share of the vectors to which the distribution is refitted.
        variance: The first variance of each weight.
        noise: Added to the variance after each generation.
        trial_pieces: Stop each of those games after this many pieces. Tall boards and a hold need it.
        features: Sets, features and functions of your own, as in dt,max_height,mine.py:bumps.

    Examples:
        >>> from agents import train
        >>> learner = CrossEntropy(iterations=2, population=20, trials=1)
        >>> train(learner, rules=Rules(width=6, height=6), games=5, jobs=1).policies[0].weights.shape
        (9,)
    """

    iterations: int = 10
    population: Annotated[int, Within(2, MAX_GAMES)] = 1000
    trials: Annotated[int, Within(1, MAX_GAMES)] = 10
    elite: Annotated[float, Within(0, 1, without=0)] = 0.1
    variance: Annotated[float, Within(0, 1e12, without=0)] = 100.0
    noise: Annotated[float, Within(0, 1e12)] = 4.0
    trial_pieces: Annotated[int, Within(1, NO_CAP)] | None = None
    features: Features = "dt"

    name: ClassVar[str] = "cross-entropy"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self)
        if self.population * self.trials > MAX_GAMES:
            raise Refusal(f"population times trials must be at most {MAX_GAMES:,}")

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        simulator = run.simulator(self.features)
        mean = np.zeros(len(simulator.feature_names))
        variance, done = np.full_like(mean, self.variance), 0
        if run.resumed:
            mean, variance = run.resumed["mean"], run.resumed["variance"]
            done, simulator.calls = run.resumed["counts"].tolist()
        run.snapshot = lambda: {"mean": mean, "variance": variance, "counts": np.array([done, simulator.calls])}

        while done < self.iterations:
            rng = run.rng("iteration", done)
            population = rng.normal(mean, np.sqrt(variance), (self.population, len(mean)))
            games = simulator.new_games(self.population * self.trials, rng)
            games, _ = simulator.play(games, population.repeat(self.trials, 0), self.trial_pieces, look_ahead=False)
            scores = simulator.points(games).reshape(self.population, self.trials).sum(1)
            best = population[np.argsort(-scores, kind="stable")[: max(1, round(self.elite * self.population))]]
            mean, variance, done = best.mean(0), best.var(0) + self.noise, done + 1
            run.log(population_score=scores.mean() / self.trials, variance=variance.mean())
            yield LinearPolicy(mean, self.features, run.rules), simulator.calls

    @property
    def told(self) -> str:
        return f"{describe_features(self.features)} features"

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)
