"""What evaluation, `watch` and the policy files ask of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regression.errors import Refusal
from tetris_gym import Rules, Simulator
from tetris_gym.engine.placements import OBSERVATIONS
from tetris_gym.features import feature_names
from tetris_gym.states import States, as_bytes

PolicyFunction = Callable[[Any, NDArray[np.bool_]], ArrayLike]

_COMPILED = ("agents.policies.linear.LinearPolicy", "agents.policies.value.ValuePolicy")


class Policy(ABC):
    """Chooses placements. It must be picklable, and its choice in a game must not depend on the rest of the batch."""

    kind: ClassVar[str]  # its name in a policy file, and in `files.KINDS`
    rules: Rules  # those it was made for, which are the defaults for scoring it
    features: tuple[str, ...]  # of the simulator that it is given

    @abstractmethod
    def actions(self, simulator: Simulator, states: States) -> NDArray[np.integer]:
        """An action for each of these games, none of which is lost. When it is scored, their futures are decoys."""

    def play(self, simulator: Simulator, states: States, max_pieces: int) -> tuple[States, NDArray[np.int64]]:
        """Play until each game is lost or has placed `max_pieces`. Returns the new states and the pieces placed."""
        states, placed = states.copy(), np.zeros(len(states), np.int64)
        for _ in range(max_pieces):
            live = np.flatnonzero(~states["lost"])
            if not len(live):
                break
            games = states.take(live)
            as_bytes(states)[live] = as_bytes(simulator.step(games, self.actions(simulator, games))[0])
            placed[live] += 1
        return states, placed

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        """A simulator for playing under `rules`. Raises ValueError if the policy cannot play by them."""
        return Simulator(rules, self.features, jobs)

    def to_json(self) -> dict[str, Any]:
        """The fields of its file, besides the kind and the rules."""
        raise Refusal(f"a {type(self).__name__} cannot be saved")

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        """The inverse of `to_json`. Damage may raise ValueError, KeyError or TypeError."""
        raise Refusal(f"a {cls.__name__} cannot be loaded")


@dataclass(frozen=True)
class FunctionPolicy(Policy):
    """A user's function from a batch of the environment's observations, and their masks, to actions."""

    function: PolicyFunction
    rules: Rules
    features: tuple[str, ...]
    observation: str = "features"

    def __post_init__(self) -> None:
        if self.observation not in OBSERVATIONS:
            raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {self.observation!r}")

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.integer]:
        after = simulator.afterstates(states, boards=self.observation == "afterstates")
        observations: Any = after.boards if self.observation == "afterstates" else after.features
        if self.observation == "board":
            observations = {"board": simulator.boards(states), "piece": states["piece"].astype(np.int64)}
        return np.asarray(self.function(observations, after.mask))


def as_policy(
    policy: Policy | PolicyFunction, rules: Rules | None, features: str | Sequence[str], observation: str
) -> Policy:
    """A `Policy` as it is, or a function as one that gets these observations."""
    if isinstance(policy, Policy):
        return policy
    if not callable(policy):
        raise Refusal(f"policy must come from load_policy, or be a function of observations and masks: {policy!r}")
    rules = Rules() if rules is None else rules
    return FunctionPolicy(policy, rules, feature_names(features, rules.width), observation)


def best_safe(scores: NDArray[np.floating], masks: ArrayLike) -> Any:
    """The first of the best actions that the mask allows, for (A,) scores or a batch of them."""
    safe = np.asarray(masks)
    if safe.shape != scores.shape or safe.dtype.kind not in "biuf":
        given = "None" if masks is None else f"shape {safe.shape} of {safe.dtype}"
        raise Refusal(f'the policy needs the mask, of shape {scores.shape}, as in info["action_mask"]; got {given}')
    return np.where(safe, scores, -np.inf).argmax(-1)


def plays_compiled(policy: Policy) -> bool:
    """Whether it is exactly one of our types whose `play` is a compiled loop. Any other is asked for `actions`."""
    kind = type(policy)
    return f"{kind.__module__}.{kind.__qualname__}" in _COMPILED and not changed_methods(policy, kind)


def changed_methods(policy: Policy, kind: type[Policy]) -> list[str]:
    """The methods by which `kind` plays that the policy replaces, in its class or on the object."""
    return [
        name
        for name in ("actions", "choose", "play", "simulator", "__call__")
        if name in vars(policy) or (name in dir(kind) and getattr(type(policy), name) is not getattr(kind, name))
    ]
