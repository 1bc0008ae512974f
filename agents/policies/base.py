"""What evaluation, `watch` and the policy files ask of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regression.errors import Refusal
from tetris_gym import PIECES, Rules, Simulator
from tetris_gym.features import Feature, feature_list
from tetris_gym.players import remembers
from tetris_gym.states import States

_COMPILED = ("agents.policies.linear.LinearPolicy", "agents.policies.value.ValuePolicy")


class GameRows(NamedTuple):
    """Which game each of the N rows of a batch is. A policy with a memory asks for this by a parameter named `games`.

    Attributes:
        ids: (N,) numbers below `total`. A game keeps its id until it ends.
        restarted: (N,), true at a game's first move: forget all that was kept under its id.
        total: The number of ids.
    """

    ids: NDArray[np.intp]
    restarted: NDArray[np.bool_]
    total: int


class Default:
    """An attribute of instances alone, so that a dataclass among the subclasses does not take it for a default."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            raise AttributeError
        return self.value


class Policy(ABC):
    """The base class of players that choose placements from a simulator's states.

    A subclass needs only `actions`. With `to_json` and `from_json` it can also be saved. Its choice in a game must not
    depend on the rest of the batch.

    Attributes:
        rules: Those it was made for, which are the defaults for scoring it.
        features: Of the simulator that it is given; by default `bcts`.

    Examples:
        >>> from agents import Policy, evaluate
        >>> class FirstSafe(Policy):
        ...     def actions(self, simulator, states):
        ...         return simulator.afterstates(states).mask.argmax(1)
        >>> evaluate(FirstSafe(), games=10).masked_games
        0
    """

    kind: ClassVar[str]  # of one of ours: its name in a policy file, and in `files.KINDS`
    rules: Rules = Default(Rules())  # type: ignore[assignment]
    features: Sequence[Feature] = Default(feature_list("bcts", Rules().width))  # type: ignore[assignment]

    @abstractmethod
    def actions(self, simulator: Simulator, states: States) -> NDArray[np.integer]:
        """Choose a placement in each game. A third parameter named `games` would get their `GameRows`.

        Args:
            simulator: From this policy's `simulator` method.
            states: N games, none of which is lost. In scoring, their unshown pieces are not the true ones.

        Returns:
            (N,) actions.
        """

    def play(self, simulator: Simulator, states: States, max_pieces: int) -> tuple[States, NDArray[np.int64]]:
        """Play until each game is lost or has placed `max_pieces`.

        Args:
            simulator: From this policy's `simulator` method.
            states: N games.
            max_pieces: The most to place in each.

        Returns:
            The last states, and the (N,) pieces placed.
        """
        states, placed = states.copy(), np.zeros(len(states), np.int64)
        has_memory = remembers(self)
        for move in range(max_pieces):
            live = np.flatnonzero(~states["lost"])
            if not len(live):
                break
            games = states.take(live)
            asked = {"games": GameRows(live, np.full(len(live), move == 0), len(states))} if has_memory else {}
            states.put(live, simulator.step(games, self.actions(simulator, games, **asked))[0])
            placed[live] += 1
        return states, placed

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        """Make the simulator that this policy plays with.

        Args:
            rules: Those to play by.
            jobs: Threads for large batches; None means all cores.

        Returns:
            A simulator with the policy's features.

        Raises:
            ValueError: The policy cannot play by these rules.
        """
        return Simulator(rules, self.features, jobs)

    def to_json(self) -> dict[str, Any]:
        """Describe the policy for `save_policy`.

        Returns:
            What its file is to hold: numbers, text, lists, dicts, and arrays or tensors, which come back as lists.
        """
        raise Refusal(f"a {type(self).__name__} cannot be saved")

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        """Rebuild a policy for `load_policy`. A damaged file may raise `ValueError`, `KeyError` or `TypeError`.

        Args:
            stored: What `to_json` returned.
            rules: Those that the policy was saved with.

        Returns:
            The policy.
        """
        raise Refusal(f"a {cls.__name__} cannot be loaded: it has `to_json` but no `from_json`")


def actions_on_boards(policy: Policy, observations: Any) -> Any:
    """A policy's action for one of the environment's `"board"` observations, or its actions for a batch."""
    if not isinstance(observations, Mapping) or not {"board", "piece"} <= observations.keys():
        raise Refusal('this policy reads the board itself: make the environment with observation="board"')
    boards = np.asarray(observations["board"])
    if boards.ndim not in (2, 3):
        raise Refusal(f"the observation must hold one board or a batch of them, not shape {boards.shape}")
    height, width = boards.shape[-2:]
    preview = np.shape(observations["queue"])[-1] if "queue" in observations else 0
    pieces = "".join(set(policy.rules.tetrominoes))
    rules = Rules(
        width, height, overflow=policy.rules.overflow, preview=preview, hold="held" in observations, tetrominoes=pieces
    )
    simulator = policy.simulator(rules, 1)
    states = simulator.from_boards(boards.reshape(-1, height, width), observations["piece"], seed=0)
    if rules.preview:
        states["queue"] = observations["queue"]
    if rules.hold:
        states["held"] = np.where(np.less(observations["held"], len(PIECES)), observations["held"], -1)
    return policy.actions(simulator, states).clip(0).reshape(boards.shape[:-2])[()]  # a lost game has none


def feature_table(observations: Any) -> Any:
    """The array of a `"features"` observation, which under a preview is in a dict."""
    if not isinstance(observations, Mapping):
        return observations
    if "features" not in observations:
        raise Refusal('this policy reads features: make the environment with observation="features"')
    return observations["features"]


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
