"""M-learning: Algorithms 1 and 2 of the supplement to Lichtenberg and Şimşek (ICML 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from agents.learner import Learner, Run
from agents.learners.m_learning.choices import ChoiceData
from agents.learners.m_learning.dominance import Filter
from agents.learners.m_learning.search import Search
from agents.learners.m_learning.starts import HighBoards, OwnGames
from agents.policies.linear import LinearPolicy
from agents.settings import Share, Within, check_settings
from regression.choice_fit import Scoring
from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.features import feature_names
from tetris_gym.simulator import MAX_ROLLOUT_PIECES

MAX_COUNT, MAX_STATES, MAX_TABLE_ROWS = 100_000, 2_000, 5_000_000
FROM_PRESET: Any = None

Count = Annotated[int, Within(0, MAX_COUNT)]
Lines = Annotated[float, Within(0, 1e6)]

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "filter": "cumulative",
        "shortlist": 0,
        "rollouts": 7,
        "rollout_length": 10,
        "discount": 0.995,
        "loss_penalty": 0.0,
        "bootstrap": 0.0,
        "budget": 0,
        "starts": "game",
        "temperature": 0.0,
        "whole_sets": True,
        "first_weights": "random",
        "alpha": "error",
        "batch": 50,
        "forget": True,
        "refit_until": 50,
        "refit_every": 100,
    },
    "efficient": {
        "filter": "none",
        "shortlist": 4,
        "rollouts": 4,
        "rollout_length": 5,
        "discount": 1.0,
        "loss_penalty": 10.0,
        "bootstrap": 0.1,
        "budget": 2_380,
        "starts": "high",
        "temperature": 1.0,
        "whole_sets": False,
        "first_weights": "equal",
        "alpha": 30.0,
        "batch": 300,
        "forget": False,
        "refit_until": 5,
        "refit_every": 10,
    },
}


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
    penalty: Literal["stew", "ridge", "nonnegative", "none", "equal-weights"] = "stew"
    preset: Literal["paper", "efficient"] = "paper"
    features: str = "bcts"
    write_choices: bool = False
    filter: Filter = FROM_PRESET
    shortlist: Count = FROM_PRESET
    rollouts: Annotated[int, Within(1, MAX_ROLLOUT_PIECES)] = FROM_PRESET
    rollout_length: Annotated[int, Within(1, MAX_ROLLOUT_PIECES)] = FROM_PRESET
    discount: Share = FROM_PRESET
    loss_penalty: Lines = FROM_PRESET
    bootstrap: Lines = FROM_PRESET
    budget: Count = FROM_PRESET
    starts: Literal["game", "high"] = FROM_PRESET
    temperature: Lines = FROM_PRESET
    whole_sets: bool = FROM_PRESET
    first_weights: Literal["random", "equal"] = FROM_PRESET
    alpha: Annotated[float, Within(0, 1e12)] | Scoring = FROM_PRESET
    batch: Annotated[int, Within(2, MAX_COUNT)] = FROM_PRESET
    forget: bool = FROM_PRESET
    refit_until: Count = FROM_PRESET
    refit_every: Annotated[int, Within(1, MAX_COUNT)] = FROM_PRESET

    name: ClassVar[str] = "m-learning"
    revision: ClassVar[int] = 1

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        """Algorithm 1, on an array of states. Under the paper preset there is one."""
        self.check(run.rules)
        settings, simulator, rng = self.resolved(), run.simulator(self.features), run.rng("m-learning")
        features = simulator.feature_names
        search = Search(settings, simulator, rng)

        # β is random or equal weights, D is empty, and s is a new game.
        is_random = settings.first_weights == "random" and settings.penalty != "equal-weights"
        policy = LinearPolicy(
            rng.normal(0, 0.1, len(features)) if is_random else search.directions, features, run.rules
        )
        data = ChoiceData(settings, features, search.directions)
        starts = (OwnGames if settings.starts == "game" else HighBoards)(simulator, settings.state_count, rng)
        if settings.write_choices:
            run.tables["choices"] = data.table

        for k in range(1, settings.iterations + 1):
            # Roll out each action that passes the filter, in the states that the budget allows.
            placements = search.placements(starts.states, policy)
            turns = search.turns(placements, k, starts.calls_to_move)
            candidates = placements.candidates & turns.compared[:, None]
            values, ends = search.roll_out(starts.states, placements.actions, candidates, policy)

            # Take the best action, and append the choice set to D.
            best, advantages = search.best(placements, values)
            recorded = starts.move_on(turns, placements.actions[np.arange(len(best)), best], ends)
            data.append(placements, advantages, best, recorded)

            # Update β by multinomial logistic regression on the newest choice sets.
            if settings.refits_after(k) and (batch := data.batch(k)) is not None:
                policy = LinearPolicy(data.fit(batch), features, run.rules)
            yield policy, simulator.calls

    def resolved(self) -> Self:
        from_preset = {name: value for name, value in PRESETS[self.preset].items() if getattr(self, name) is None}
        return replace(self, **from_preset) if from_preset else self

    # What follows from resolved settings.

    @property
    def calls_per_candidate(self) -> int:
        return self.rollouts * self.rollout_length

    @property
    def state_count(self) -> int:
        """Enough states to use the budget up."""
        return min(max(2 * self.budget // self.calls_per_candidate, 1), MAX_STATES)

    def shortlist_size(self, rules: Rules) -> int:
        return min(self.shortlist or rules.actions, rules.actions)

    def refits_after(self, iteration: int) -> bool:
        return self.penalty != "equal-weights" and (iteration <= self.refit_until or iteration % self.refit_every == 0)

    # What `train` asks of every learner.

    @property
    def told(self) -> str:
        order = ", order" if self.resolved().filter == "cumulative" else ""
        return f"{self.features} features, directions{order}"

    def checkpoints(self) -> list[int]:
        """The supplement's, and tenths of a longer run."""
        later = (k for k in super().checkpoints() if k > 300)
        return sorted({min(k, self.iterations) for k in (3, 5, 10, 20, 50, 100, 200, 300, *later)})

    def nominal_calls(self, rules: Rules) -> int:
        settings = self.resolved()
        return settings.budget or rules.actions * settings.calls_per_candidate

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)
        settings = self.resolved()
        most_sets = 1 + settings.budget // (2 * settings.calls_per_candidate)
        most_iterations = MAX_TABLE_ROWS // (most_sets * settings.shortlist_size(rules))
        if self.write_choices and self.iterations > most_iterations:
            raise Refusal(
                f"write_choices holds at most {MAX_TABLE_ROWS:,} rows: ask for at most {most_iterations:,} iterations"
            )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preset in tuple(PRESETS) and self.resolved() is not self:
            return  # making the resolved copy has checked every setting
        check_settings(self)
        if self.calls_per_candidate > MAX_ROLLOUT_PIECES:
            raise Refusal(f"rollouts times rollout_length must be at most {MAX_ROLLOUT_PIECES:,}")
        if self.shortlist == 1:
            raise Refusal("a shortlist of 1 leaves nothing to choose: give at least 2, or 0 for all placements")
        if 0 < self.budget <= 2 * self.calls_per_candidate:
            raise Refusal(f"budget must be 0, or above the {2 * self.calls_per_candidate:,} calls of two candidates")
