"""Which placements M-learning compares in each state, and what their rollouts are worth."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.learners.m_learning import dominance
from tetris_gym import Simulator
from tetris_gym.states import States

if TYPE_CHECKING:
    from agents.learners.m_learning import MLearning

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Placements(NamedTuple):
    """K placements for each of N states, in falling order of the policy's utility."""

    actions: NDArray[np.int64]  # (N, K); -1 past the last safe one
    features: NDArray[np.float32]  # (N, K, F)
    candidates: Mask  # (N, K): those that pass the filter


class Turns(NamedTuple):
    """Which of the N states an iteration pays for."""

    taken: Mask  # the others wait for the next iteration
    compared: Mask  # those of them whose candidates are rolled out


class Search:
    """The rollouts of one run. `settings` are resolved.

    The policy makes no use of a preview here: its looks at the next piece would be calls, dozens for each move.
    """

    def __init__(self, settings: "MLearning", simulator: Simulator, units: Floats, rng: np.random.Generator) -> None:
        self.settings, self.simulator, self.units, self.rng = settings, simulator, units, rng
        self._order = dominance.importance(simulator.features)
        # The settings are in lines, so points are measured by the most that the scoring pays for a line.
        self._points_per_line = max(abs(simulator.rules.rewards[lines]) / lines for lines in (1, 2, 3, 4)) or 1

    def placements(self, states: States, weights: Floats, directions: Floats) -> Placements:
        """While a direction is still 0, neither the policy nor a filter can rule a placement out."""
        rules, may_rule_out = self.simulator.rules, directions.all()
        size = self.settings.shortlist_size(rules) if may_rule_out else rules.actions
        shortlist = self.simulator.shortlist(states, weights, size, look_ahead=False)
        candidates = shortlist.actions >= 0
        if may_rule_out:
            directed = shortlist.features * directions / self.units
            candidates = dominance.undominated(directed, candidates, self.settings.filter, self._order)
        return Placements(shortlist.actions, shortlist.features, candidates)

    def turns(self, placements: Placements, iteration: int, calls_to_move: int) -> Turns:
        """The states take turns while even rollouts of full length keep the calls within the budget."""
        sizes = placements.candidates.sum(1)
        if not self.settings.budget:
            return Turns(np.ones(len(sizes), bool), np.ones(len(sizes), bool))
        has_choice = sizes > 1
        costs = has_choice * sizes * self.settings.calls_per_candidate + calls_to_move
        taken = self.simulator.calls + costs.cumsum() <= iteration * self.settings.budget
        return Turns(taken, taken & has_choice)

    def roll_out(
        self, states: States, actions: NDArray[np.int64], candidates: Mask, weights: Floats, bootstrap: float
    ) -> tuple[Floats, States]:
        """Algorithm 2: the value of each candidate among the (N, K) actions, and the states where its rollouts end."""
        settings, has_candidates = self.settings, candidates.any(1)
        state_and_action = np.nonzero(candidates[has_candidates])[0], actions[candidates]
        mask = np.zeros((has_candidates.sum(), self.simulator.rules.actions), bool)
        mask[state_and_action] = True
        rollouts = self.simulator.rollouts(
            states[has_candidates],
            weights,
            settings.rollout_length,
            settings.rollouts,
            discount=settings.discount,
            candidates=mask,
            seed=self.rng,
            look_ahead=False,
        )
        ends = rollouts.states[state_and_action]
        # Only the ratios of the weights matter to the policy, so utility is measured with a mean weight of 1.
        mean_weight = abs(weights * self.units).mean() or 1
        utility = (rollouts.features[state_and_action] * weights).sum(-1) / mean_weight
        # value = mean over rollouts of (discounted lines - loss_penalty [lost] + bootstrap × last utility)
        lines = rollouts.returns[state_and_action] / self._points_per_line
        returns = lines - settings.loss_penalty * ends["lost"] + bootstrap * utility
        values = np.zeros(actions.shape)
        values[candidates] = returns.mean(1)
        return values, ends.ravel()

    def best(self, placements: Placements, values: Floats) -> tuple[NDArray[np.intp], Floats]:
        """Each state's best candidate, with ties broken at random, and the values less that one's."""
        values = np.where(placements.candidates, values, -np.inf)
        advantages = values - values.max(1, keepdims=True)
        return np.where(advantages == 0, self.rng.random(values.shape), -1).argmax(1), advantages
