"""M-learning: Algorithms 1 and 2 of the supplement to Lichtenberg and Şimşek (ICML 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from agents.learner import Learner, Run
from agents.learners.m_learning.choices import ChoiceData
from agents.learners.m_learning.directions import Directions, Votes, named_directions, told_directions
from agents.learners.m_learning.dominance import Filter
from agents.learners.m_learning.search import Search
from agents.learners.m_learning.starts import HighBoards, OwnGames
from agents.learners.m_learning.units import feature_units
from agents.policies.linear import LinearPolicy
from agents.settings import Share, Within, check_settings, describe_features
from regression.choice_fit import Scoring
from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.features import Features, column_names, feature_list
from tetris_gym.simulator import MAX_ROLLOUT_PIECES

MAX_COUNT, MAX_STATES, MAX_TABLE_ROWS = 100_000, 2_000, 5_000_000
FROM_PRESET: Any = None
FROM_DIRECTIONS: Any = None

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
        "rollouts": 3,
        "rollout_length": 4,
        "discount": 1.0,
        "loss_penalty": 10.0,
        "bootstrap": 0.13,
        "budget": 2_380,
        "starts": "high",
        "temperature": 1.0,
        "whole_sets": False,
        "first_weights": "equal",
        "alpha": 6.0,
        "batch": 100,
        "forget": False,
        "refit_until": 20,
        "refit_every": 10,
    },
}
# In the place of a preset's values. The filters rest on Table 1, and voting ends at equal weights.
WHILE_LEARNING_DIRECTIONS: dict[str, Any] = {"filter": "none", "first_weights": "equal"}


@dataclass(frozen=True, kw_only=True)
class MLearning(Learner):
    """M-learning: fit a conditional logit to the placements that rollouts prefer.

    Attributes:
        iterations: Rounds of rollouts. Under the paper preset each gives one choice set.
        penalty: What regularizes the weights. With equal-weights nothing is fitted.
        preset: Gives each setting from `filter` on its default. It is paper, or efficient if a direction is learned.
        features: A feature set, or feature names separated by commas.
        directions: Whether more of each feature is better: known, as of the built-in ones; learned, by votes; or by
            name, as in mine=-,other=+,third=learned.
        significance: The level of the binomial test that fixes a learned direction.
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

    Examples:
        >>> from agents import train
        >>> learner = MLearning(iterations=5, penalty="stew")
        >>> train(learner, games=5, max_pieces=100, jobs=1).policies[0].weights.shape
        (8,)
    """

    iterations: int = 300
    penalty: Literal["stew", "ridge", "nonnegative", "none", "equal-weights"] = "stew"
    preset: Literal["paper", "efficient"] = FROM_DIRECTIONS
    features: Features = "bcts"
    directions: Directions = "known"
    significance: Share = 0.001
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

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        """Algorithm 1, on an array of states. Under the paper preset there is one."""
        self.check(run.rules)
        settings, simulator, rng = self.resolved(), run.simulator(self.features), run.rng("m-learning")
        features, names = simulator.features, simulator.feature_names
        units = feature_units(simulator, run.rng("units"))
        search = Search(settings, simulator, units, rng)
        votes = Votes(told_directions(self.directions, features, names), settings.significance, rng)

        # β is random or equal weights, D is empty, and s is a new game.
        is_random = settings.first_weights == "random" and settings.penalty != "equal-weights"
        weights = rng.normal(0, 0.1, len(names)) if is_random else votes.directions
        policy = LinearPolicy(weights / units, features, run.rules)
        data, voted_until = ChoiceData(settings, names), 0
        starts = (OwnGames if settings.starts == "game" else HighBoards)(simulator, settings.state_count, rng)
        if settings.write_choices:
            run.tables["choices"] = data.table

        for k in range(1, settings.iterations + 1):
            # A bootstrap would let the first directions, right or wrong, sway the votes on the others.
            weights = votes.rollout_weights() / units if votes.undecided else policy.weights
            bootstrap = 0.0 if votes.undecided else settings.bootstrap

            # Roll out each action that passes the filter, in the states that the budget allows.
            placements = search.placements(starts.states, weights, votes.directions)
            turns = search.turns(placements, k, starts.calls_to_move)
            candidates = placements.candidates & turns.compared[:, None]
            values, ends = search.roll_out(starts.states, placements.actions, candidates, weights, bootstrap)

            # Take the best action.
            best, advantages = search.best(placements, values)
            chosen = np.arange(len(best)), best
            recorded = starts.move_on(turns, placements.actions[chosen], ends)

            if votes.undecided:
                # The choices vote on the directions, which serve as β.
                worse = candidates & (advantages < 0)
                votes.cast(placements.features[chosen][recorded], placements.features[recorded], worse[recorded])
                policy = LinearPolicy(votes.directions / units, features, run.rules)
                run.tables["directions"], run.figures["voting_calls"] = votes.table(names), simulator.calls
                run.log(undecided_directions=votes.undecided)
                if not votes.undecided:
                    starts.begin_again()  # the boards that blind play left are unlike any that a good policy meets
                voted_until = k
            else:
                # Append the choice sets to D, and update β by multinomial logistic regression on the newest.
                data.append(placements, advantages, best, recorded)
                is_due = settings.refits_after(k, voted_until)
                if is_due and (fit := data.fit(k - voted_until, votes.directions / units)):
                    policy = LinearPolicy(fit.weights, features, run.rules)
                    run.log(alpha=fit.alpha, loss=fit.loss)
            yield policy, simulator.calls

    def resolved(self) -> Self:
        preset = PRESETS[self.preset] | (WHILE_LEARNING_DIRECTIONS if self.learns_directions else {})
        from_preset = {name: value for name, value in preset.items() if getattr(self, name) is None}
        return replace(self, **from_preset) if from_preset else self

    @property
    def learns_directions(self) -> bool:
        """Whether the direction of any feature is to be learned."""
        return 0 in named_directions(self.directions).values() or self.directions == "learned"

    # What follows from resolved settings.

    @property
    def calls_per_candidate(self) -> int:
        """The calls that rolling out one candidate may take. This and the next three need `resolved` settings."""
        return self.rollouts * self.rollout_length

    @property
    def state_count(self) -> int:
        """The states to keep, which are enough to use the budget up."""
        return min(max(2 * self.budget // self.calls_per_candidate, 1), MAX_STATES)

    def shortlist_size(self, rules: Rules) -> int:
        """Count the placements that are kept before filtering.

        Args:
            rules: The rules of the run.

        Returns:
            `shortlist`, or all the actions if that is 0 or more than there are.
        """
        return min(self.shortlist or rules.actions, rules.actions)

    def refits_after(self, iteration: int, voted_until: int) -> bool:
        """Say whether the weights are fitted again after an iteration.

        Args:
            iteration: The iteration, from 1.
            voted_until: The last iteration that voted on directions, or 0.

        Returns:
            Whether they are.
        """
        is_due = iteration - voted_until <= self.refit_until or iteration % self.refit_every == 0
        return is_due and self.penalty != "equal-weights"

    # What `train` asks of every learner.

    @property
    def revision(self) -> int:
        """The first release's folders name a preset without its values, and those of `efficient` have changed."""
        return 2 if self.preset == "efficient" else 1

    @property
    def told(self) -> str:
        order = ", order" if self.resolved().filter == "cumulative" else ""
        learned = ",".join(name for name, sign in named_directions(self.directions).items() if sign == 0)
        exception = f" except for {learned}" if learned else ""
        directions = "" if self.directions == "learned" else f", directions{exception}"
        return f"{describe_features(self.features)} features{directions}{order}"

    def checkpoints(self) -> list[int]:
        """The supplement's, and tenths of a longer run."""
        later = (k for k in super().checkpoints() if k > 300)
        return sorted({min(k, self.iterations) for k in (3, 5, 10, 20, 50, 100, 200, 300, *later)})

    def nominal_calls(self, rules: Rules) -> int:
        settings = self.resolved()
        return settings.budget or rules.actions * settings.calls_per_candidate

    def check(self, rules: Rules) -> None:
        features = feature_list(self.features, rules.width)
        told_directions(self.directions, features, column_names(features))
        settings = self.resolved()
        most_sets = 1 + settings.budget // (2 * settings.calls_per_candidate)
        most_iterations = MAX_TABLE_ROWS // (most_sets * settings.shortlist_size(rules))
        if self.write_choices and self.iterations > most_iterations:
            raise Refusal(
                f"write_choices holds at most {MAX_TABLE_ROWS:,} rows: ask for at most {most_iterations:,} iterations"
            )

    def __post_init__(self) -> None:
        super().__post_init__()
        learns_directions = self.learns_directions  # refuses what is no direction
        if self.preset is None:
            object.__setattr__(self, "preset", "efficient" if learns_directions else "paper")
        if self.preset in tuple(PRESETS) and self.resolved() is not self:
            return  # making the resolved copy has checked every setting
        check_settings(self)
        if self.calls_per_candidate > MAX_ROLLOUT_PIECES:
            raise Refusal(f"rollouts times rollout_length must be at most {MAX_ROLLOUT_PIECES:,}")
        if learns_directions and self.first_weights == "random":
            raise Refusal("learned directions are the first weights, so first_weights cannot be random")
        if self.shortlist == 1:
            raise Refusal("a shortlist of 1 leaves nothing to choose: give at least 2, or 0 for all placements")
        if 0 < self.budget <= 2 * self.calls_per_candidate:
            raise Refusal(f"budget must be 0, or above the {2 * self.calls_per_candidate:,} calls of two candidates")
