"""A user's function of observations and masks, as a policy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.policies.base import GameRows, Policy
from regression.errors import Refusal
from tetris_gym import Rules, Simulator
from tetris_gym.engine.placements import OBSERVATIONS
from tetris_gym.features import Features, feature_list
from tetris_gym.players import remembers
from tetris_gym.states import States

PolicyFunction = Callable[..., ArrayLike]


class FunctionPolicy(Policy):
    """A `Policy` made of a function from a batch of N observations, and their (N, A) masks, to N actions.

    `evaluate` takes such a function as it is. Wrap it to give it rules, features or an observation of its own.

    Args:
        function: If it has a parameter named `games`, that gets the batch's `GameRows`.
        rules: The defaults for scoring it.
        features: Those in its observations.
        observation: Which of the environment's observations it gets.

    Examples:
        >>> import numpy as np
        >>> from agents import FunctionPolicy, evaluate
        >>> def lowest(features, masks):
        ...     return np.where(masks, features[:, :, 0], np.inf).argmin(1)
        >>> evaluate(FunctionPolicy(lowest, features=["landing_height"]), games=10).games
        10
    """

    def __init__(
        self,
        function: PolicyFunction,
        rules: Rules | None = None,
        features: Features = "bcts",
        observation: str = "features",
    ) -> None:
        check_function(function)
        if rules is not None and not isinstance(rules, Rules):
            raise Refusal(f"rules must be a tetris_gym.Rules, not {rules!r:.60}: give the other arguments by name")
        if observation not in OBSERVATIONS:
            raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {observation!r}")
        self.function, self.observation = function, observation
        self.rules = Rules() if rules is None else rules
        self.features = feature_list(features, self.rules.width)
        self.remembers = remembers(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def actions(self, simulator: Simulator, states: States, **asked: GameRows) -> NDArray[np.integer]:
        return self.function(*simulator.observe(states, self.observation), **asked)  # type: ignore[return-value]


def as_policy(policy: Policy | PolicyFunction, rules: Rules | None, features: Features, observation: str) -> Policy:
    """A `Policy` as it is, or a function as one that gets these observations."""
    return policy if isinstance(policy, Policy) else FunctionPolicy(policy, rules, features, observation)


def check_function(function: object) -> None:
    if not callable(function) or isinstance(function, type):
        raise Refusal(
            f"a policy must come from load_policy, be a Policy, or be a function of observations, not {function!r:.80}"
        )
