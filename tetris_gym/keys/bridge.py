"""Plays a placement policy by keys."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.errors import Refusal
from tetris_gym.features import Features
from tetris_gym.keys import routes
from tetris_gym.keys.episodes import observation_parts
from tetris_gym.keys.game import KeyEngine
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules
from tetris_gym.players import Player, PolicyFunction, ask, name_of, remembers
from tetris_gym.rules import Rules
from tetris_gym.simulator import Simulator
from tetris_gym.states import States


class Bridge:
    """A function from the flat observations of `StewTetrisKeys-v0` to keys, which makes a policy's placements.

    The policy is asked once for each piece, and again if garbage rises. Each key is the first of a shortest way from
    where the piece now is, so someone else may press keys in between. Where there is no way, the piece goes to the
    lowest place that it can reach.

    Args:
        policy: Any `agents.Policy`, or a function from a batch of `StewTetris-v0`'s observations and masks to actions.
        rules: Those of the game that it will play.
        key_rules: Those of the game that it will play.
        features: Those that a function observes.
        observation: Which of `StewTetris-v0`'s observations a function gets.

    Examples:
        >>> from agents import load_policy
        >>> from tetris_gym.keys import Bridge, KeysEnv
        >>> env, teacher = KeysEnv(), Bridge(load_policy("bcts"))
        >>> observation, info = env.reset(seed=0)
        >>> while info["lines"] == 0:
        ...     observation, reward, terminated, truncated, info = env.step(teacher(observation))
        >>> reward
        100.0
    """

    def __init__(
        self,
        policy: Player | PolicyFunction,
        rules: Rules = DEFAULT_RULES,
        key_rules: KeyRules = KeyRules(),  # noqa: B008
        *,
        features: Features = "bcts",
        observation: str = "features",
    ) -> None:
        self._is_player = isinstance(policy, Player)
        if isinstance(policy, type) or not (self._is_player or callable(policy)):
            raise Refusal(f"the bridge takes a Policy, or a function of observations and masks, not {policy!r:.80}")
        self._engine = KeyEngine(rules, key_rules)
        self.policy, self.rules, self.key_rules, self._observation = policy, rules, key_rules, observation
        self._name, self._policy_remembers = name_of(policy), remembers(policy)
        self._shape = observation_parts(self._engine, "flat")["flat"][0]
        self._simulator = policy.simulator(rules, 1) if isinstance(policy, Player) else Simulator(rules, features, 1)
        if self._simulator.rules != rules:
            raise Refusal(f"the policy's simulator has other rules ({self._simulator.rules}), not {rules}")
        self._forget(0)

    def __call__(self, observations: ArrayLike, games: Any = None) -> Any:
        """Choose the next keys.

        Args:
            observations: One flat observation, or a batch of them.
            games: An `agents.GameRows` that says which game each row is. Without it, row i is game i.

        Returns:
            The key, or a key for each row.
        """
        given = np.asarray(observations)
        if given.ndim not in (1, 2) or given.shape[-1:] != self._shape or given.dtype.kind not in "iuf":
            raise Refusal(
                f"the bridge takes flat observations, which have {self._shape[0]} numbers under its rules"
                f" ({self.rules}, {self.key_rules}); not shape {given.shape} of {given.dtype}"
            )
        if games is None and self._policy_remembers:
            raise Refusal(f"the policy {self._name!r} remembers its games, so its bridge must be given `games` too")
        batch = np.ascontiguousarray(np.atleast_2d(given), np.uint8)
        ids, total = (np.arange(len(batch)), len(batch)) if games is None else (games.ids, games.total)
        if total != len(self._actions):
            self._forget(total)

        situations = routes.situations(self._engine, batch)
        planned = (self._situations[ids] == situations[:, :1]).any(1)
        new = np.flatnonzero(~planned if games is None else ~planned | games.restarted)
        if len(new):
            self._plan(batch, situations, ids, new, games)
        keys = routes.next_keys(self._engine, batch, self._actions[ids])
        return keys if given.ndim == 2 else int(keys[0])

    def _forget(self, total: int) -> None:
        """Each game's plan is an action of the placement game, and the two situations in which that holds."""
        self._actions, self._situations = np.full(total, -1, np.int64), np.zeros((total, 2), np.uint64)

    def _plan(
        self,
        batch: NDArray[np.uint8],
        situations: NDArray[np.uint64],
        ids: NDArray[np.intp],
        new: NDArray[np.intp],
        games: Any,
    ) -> None:
        """Choose the placements of the `new` rows."""
        now, after_hold = situations[new].T
        states = routes.placement_states(self._engine, batch[new])
        states["generator"] = now  # a made-up future, which depends on no other game
        actions = np.full(len(new), -1, np.int64)
        safe = np.flatnonzero(~states["lost"])
        if len(safe):
            rows = None
            if self._policy_remembers:
                rows = games._replace(ids=ids[new[safe]], restarted=games.restarted[new[safe]])
            actions[safe] = self._ask(states.take(safe), rows)
        swaps = actions >= self.rules.most_placements
        self._actions[ids[new]] = actions
        self._situations[ids[new], 0] = now
        self._situations[ids[new], 1] = np.where(swaps, after_hold, now)

    def _ask(self, states: States, games: Any) -> NDArray[np.int64]:
        policy: Any = self.policy
        shown: tuple[Any, Any]
        if self._is_player:
            choose, shown = policy.actions, (self._simulator, states)
        else:
            choose, shown = policy, self._simulator.observe(states, self._observation)
        return ask(self._name, choose, shown, len(states), self.rules.actions, games)
