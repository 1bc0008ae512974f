"""M-learning: Algorithms 1 and 2 of the supplement to Lichtenberg and Şimşek (ICML 2019)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from agents.learner import Learner, Run
from agents.learners.m_learning import dominance
from agents.learners.m_learning.dominance import Filter
from agents.policies.linear import LinearPolicy
from regression.choice_fit import ChoiceSets, Floats, Scoring
from regression.errors import Refusal
from tetris_gym import Rules, Simulator
from tetris_gym.features import feature_names
from tetris_gym.rules import whole_number
from tetris_gym.simulator import MAX_ROLLOUT_PIECES
from tetris_gym.states import States

Penalty = Literal["stew", "ridge", "nonnegative", "none", "equal-weights"]
Preset = Literal["paper", "efficient"]
Starts = Literal["game", "high"]
FirstWeights = Literal["random", "equal"]
Mask = NDArray[np.bool_]

ALPHAS = np.concatenate(([0.0], np.geomspace(1e-8, 1e4, 99)))
HEADROOM = 2  # a high board has at most this many empty rows
MAX_BUDGET, MAX_STATES, MAX_TABLE_ROWS = 100_000, 2_000, 5_000_000


class Settings(NamedTuple):
    """What a preset fixes. `MLearning` describes each one; the defaults are the paper's."""

    filter: Filter = "cumulative"
    shortlist: int = 0
    rollouts: int = 7
    rollout_length: int = 10
    discount: float = 0.995
    loss_penalty: float = 0.0
    bootstrap: float = 0.0
    budget: int = 0
    starts: Starts = "game"
    temperature: float = 0.0
    whole_sets: bool = True
    first_weights: FirstWeights = "random"
    alpha: float | Scoring = "error"
    batch: int = 50
    forget: bool = True
    refit_until: int = 50
    refit_every: int = 100


PRESETS = {
    "paper": Settings(),
    "efficient": Settings(
        filter="none",
        shortlist=4,
        rollouts=4,
        rollout_length=5,
        discount=1.0,
        loss_penalty=10.0,
        bootstrap=0.1,
        budget=2_380,
        starts="high",
        temperature=1.0,
        whole_sets=False,
        first_weights="equal",
        alpha=30.0,
        batch=300,
        forget=False,
        refit_until=5,
        refit_every=10,
    ),
}


class Choices(NamedTuple):
    """The choice sets of one iteration, with a row for each placement."""

    directed: Floats
    shares: Floats  # the targets of the fit, which sum to 1 in each set
    sizes: NDArray[np.intp]
    chosen: Mask


@dataclass(frozen=True, kw_only=True)
class MLearning(Learner):
    """M-learning: fit a conditional logit to the placements that rollouts prefer.

    Attributes:
        iterations: Rounds of rollouts. Under the paper preset each gives one choice set.
        penalty: What regularizes the weights. With equal-weights nothing is fitted.
        preset: Gives each setting from `filter` on its default.
        features: A feature set, or feature names separated by commas.
        write_choices: Write every choice set to choices.csv.
        filter: The dominance filter that picks the candidates to roll out.
        shortlist: Before filtering, keep this many of the placements that the policy likes best; 0 keeps all.
        rollouts: M, the rollouts from each candidate.
        rollout_length: T, the pieces in a rollout, the candidate included.
        discount: γ, for the lines of a rollout.
        loss_penalty: Lines taken off a rollout that loses.
        bootstrap: Lines added to a rollout for each unit of its last placement's utility.
        budget: Calls for each iteration, spent on states with several candidates; 0 means one state of any kind.
        starts: Roll out from the states of the game, or from the highest boards that the last rollouts reached.
        temperature: The fit's targets are the softmax of the values over this; 0 gives all to the best.
        whole_sets: Store the placements that the filter removed too, as not chosen.
        first_weights: Where the weights start.
        alpha: λ for stew and ridge, or the loss by which cross-validation picks it: error or log_loss.
        batch: Fit to the choice sets of at most this many of the newest iterations.
        forget: At iteration k, fit to those of at most k // 2 + 2.
        refit_until: Refit after every iteration up to this one.
        refit_every: From then on, refit after each multiple of this.
    """

    iterations: int = 300
    penalty: Penalty = "stew"
    preset: Preset = "paper"
    features: str = "bcts"
    write_choices: bool = False
    filter: Filter | None = None
    shortlist: int | None = None
    rollouts: int | None = None
    rollout_length: int | None = None
    discount: float | None = None
    loss_penalty: float | None = None
    bootstrap: float | None = None
    budget: int | None = None
    starts: Starts | None = None
    temperature: float | None = None
    whole_sets: bool | None = None
    first_weights: FirstWeights | None = None
    alpha: float | Scoring | None = None
    batch: int | None = None
    forget: bool | None = None
    refit_until: int | None = None
    refit_every: int | None = None

    name: ClassVar[str] = "m-learning"
    revision: ClassVar[int] = 1

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        """Algorithm 1, on an array of states. Under the paper preset there is one."""
        self.check(run.rules)
        settings, simulator, rng = self.settings, run.simulator(self.features), run.rng("m-learning")
        names = simulator.feature_names
        signs, order = dominance.directions(names), dominance.importance(names)
        learns, plays = self.penalty != "equal-weights", settings.starts == "game"
        random = learns and settings.first_weights == "random"
        policy = LinearPolicy(rng.normal(0, 0.1, len(names)) if random else signs, names, run.rules)
        candidate_cost = settings.rollouts * settings.rollout_length
        count = min(max(2 * settings.budget // candidate_cost, 1), MAX_STATES)  # enough to use the budget up
        states = simulator.new_games(count, rng)
        data: deque[Choices] = deque(maxlen=settings.batch)
        if self.write_choices:
            run.tables["choices"] = [["choice_set", "choice", *names, *["share"] * (settings.temperature > 0)]]

        for k in range(1, self.iterations + 1):
            options = simulator.shortlist(states, policy.weights, self._shortlist(run.rules))
            directed, safe = options.features * signs, options.actions >= 0
            candidates = dominance.undominated(directed, safe, settings.filter, order)
            served, rolled = np.ones((2, count), bool)
            if settings.budget:
                # Serve the states in turn, while even rollouts of full length keep the calls within the budget.
                sizes = candidates.sum(1)
                costs = np.where(sizes > 1, sizes * candidate_cost, 0) + plays
                served = simulator.calls + costs.cumsum() <= k * settings.budget
                rolled = served & (sizes > 1)

            values, ends = self._roll_out(simulator, states, options.actions, candidates & rolled[:, None], policy, rng)
            values[~candidates] = -np.inf
            values -= values.max(1, keepdims=True)
            best = np.where(values == 0, rng.random(values.shape), -1).argmax(1)  # ties are broken at random

            if plays:
                moved, _ = simulator.step(states[served], options.actions[served, best[served]])
                rolled[served] &= ~moved["lost"]
                if moved["lost"].any():
                    moved[moved["lost"]] = simulator.new_games(moved["lost"].sum(), rng)
                states = np.concatenate([states[~served], moved])
            elif rolled.any() or served.all():
                states = _highest(np.concatenate([ends[~ends["lost"]], simulator.new_games(count, rng)]), count, rng)

            if rolled.any():
                chosen = np.arange(values.shape[1]) == best[:, None]
                odds = np.exp(values / settings.temperature) if settings.temperature else chosen
                kept = (safe if settings.whole_sets else candidates) & rolled[:, None]
                shares = odds / odds.sum(1, keepdims=True)
                data.append(Choices(directed[kept], shares[kept], kept.sum(1)[rolled], chosen[kept]))
                if self.write_choices:
                    _append_rows(run.tables["choices"], data[-1], signs)

            if learns and (k <= settings.refit_until or k % settings.refit_every == 0):
                batch = list(data)[-(k // 2 + 2) :] if settings.forget else list(data)
                if sum(len(choices.sizes) for choices in batch) > 1:
                    policy = LinearPolicy(signs * self._fit(batch), names, run.rules)
            yield policy, simulator.calls

    def _roll_out(
        self,
        simulator: Simulator,
        states: States,
        actions: NDArray[np.int64],
        candidates: Mask,
        policy: LinearPolicy,
        rng: np.random.Generator,
    ) -> tuple[Floats, States]:
        """Algorithm 2: the value of each candidate among the (N, K) actions, and the states where its rollouts end."""
        settings, rolled = self.settings, candidates.any(1)
        pairs = np.nonzero(candidates[rolled])[0], actions[candidates]
        mask = np.zeros((rolled.sum(), simulator.rules.actions), bool)
        mask[pairs] = True
        rollouts = simulator.rollouts(
            states[rolled],
            policy.weights,
            settings.rollout_length,
            settings.rollouts,
            discount=settings.discount,
            candidates=mask,
            seed=rng,
        )
        ends = rollouts.states[pairs]
        # Only the ratios of the weights matter to the policy, so utility is measured with a mean weight of 1.
        utility = (rollouts.features[pairs] * policy.weights).sum(-1) / (abs(policy.weights).mean() or 1)
        returns = rollouts.returns[pairs] - settings.loss_penalty * ends["lost"] + settings.bootstrap * utility
        values = np.zeros(actions.shape)
        values[candidates] = returns.mean(1)
        return values, ends.ravel()

    def _fit(self, batch: list[Choices]) -> Floats:
        """The weights of the directed features."""
        directed, shares, sizes, _ = map(np.concatenate, zip(*batch, strict=True))
        sets, alpha = ChoiceSets(directed, shares, sizes), self.settings.alpha
        if self.penalty != "stew" and self.penalty != "ridge":
            return sets.fit(penalty="none", nonnegative=self.penalty == "nonnegative")
        if isinstance(alpha, str):
            return sets.cross_validate(ALPHAS, penalty=self.penalty, scoring=alpha).coef
        return sets.fit(alpha, penalty=self.penalty)

    def _shortlist(self, rules: Rules) -> int:
        return min(self.settings.shortlist or rules.actions, rules.actions)

    @property
    def settings(self) -> Settings:
        """The preset, with the settings that were given in the place of its own."""
        given = {name: getattr(self, name) for name in Settings._fields}
        return PRESETS[self.preset]._replace(**{name: value for name, value in given.items() if value is not None})

    def resolved(self) -> Self:
        return replace(self, **self.settings._asdict())

    @property
    def told(self) -> str:
        return f"{self.features} features, directions" + ", order" * (self.settings.filter == "cumulative")

    def checkpoints(self) -> list[int]:
        """The supplement's, and tenths of a longer run."""
        later = (k for k in super().checkpoints() if k > 300)
        return sorted({min(k, self.iterations) for k in (3, 5, 10, 20, 50, 100, 200, 300, *later)})

    def nominal_calls(self, rules: Rules) -> int:
        return self.settings.budget or rules.actions * self.settings.rollouts * self.settings.rollout_length

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)
        settings = self.settings
        rows = self._shortlist(rules) * (1 + settings.budget // (2 * settings.rollouts * settings.rollout_length))
        if self.write_choices and rows * self.iterations > MAX_TABLE_ROWS:
            raise Refusal(
                f"write_choices holds at most {MAX_TABLE_ROWS:,} rows: ask for at most {MAX_TABLE_ROWS // rows:,} "
                "iterations"
            )

    def __post_init__(self) -> None:
        super().__post_init__()
        _one_of("penalty", self.penalty, get_args(Penalty))
        _one_of("preset", self.preset, get_args(Preset))
        settings = self.settings
        for name, kind in (("filter", Filter), ("starts", Starts), ("first_weights", FirstWeights)):
            _one_of(name, getattr(settings, name), get_args(kind))
        for name in ("write_choices", "whole_sets", "forget"):
            _one_of(name, getattr(self, name) or False, (True, False))
        for name, least in (("shortlist", 0), ("budget", 0), ("batch", 2), ("refit_until", 0), ("refit_every", 1)):
            whole_number(name, getattr(settings, name), least, MAX_BUDGET)
        length = whole_number("rollout_length", settings.rollout_length, 1, MAX_ROLLOUT_PIECES)
        whole_number("rollouts", settings.rollouts, 1, MAX_ROLLOUT_PIECES // length)
        limits = {"discount": 1, "loss_penalty": 1e6, "bootstrap": 1e6, "temperature": 1e6, "alpha": 1e12}
        for name, most in limits.items():
            value, losses = getattr(settings, name), get_args(Scoring) if name == "alpha" else ()
            if value not in losses and not (isinstance(value, int | float) and 0 <= value <= most):
                raise Refusal(f"{name} must be {' or '.join((*losses, 'a number'))} from 0 to {most:g}, not {value!r}")
        if settings.shortlist == 1:
            raise Refusal("a shortlist of 1 leaves nothing to choose: give at least 2, or 0 for all placements")
        if 0 < settings.budget <= 2 * settings.rollouts * length:
            raise Refusal(f"budget must be 0, or above the {2 * settings.rollouts * length:,} calls of two candidates")


def _one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise Refusal(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def _highest(states: States, count: int, rng: np.random.Generator) -> States:
    """A random choice of the high boards, and then of the next highest. They are paid for: rollouts ended there."""
    empty_rows = (states["rows"] == 0).sum(1)
    return states[np.argsort(np.maximum(empty_rows, HEADROOM) + rng.random(len(states)), kind="stable")[:count]]


def _append_rows(table: list[list[Any]], choices: Choices, signs: Floats) -> None:
    """Extend the supplement's Table 2, whose features are undirected. Only soft targets have a column of shares."""
    first = table[-1][0] + 1 if len(table) > 1 else 0
    ids = first + np.repeat(np.arange(len(choices.sizes)), choices.sizes)
    columns = ids, choices.chosen.astype(int), *(choices.directed * signs).T, choices.shares
    table.extend(map(list, zip(*(column.tolist() for column in columns[: len(table[0])]), strict=True)))
