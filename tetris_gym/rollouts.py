"""The results of rollouts, and rollouts of a policy that the engine cannot play by itself."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import Refusal
from tetris_gym.players import Calling, Player, PolicyFunction, ask, name_of, refuse_memory
from tetris_gym.states import States, unpack_rows
from tetris_gym.threads import run_in_slices

if TYPE_CHECKING:
    from tetris_gym.simulator import Simulator

Chooser = Callable[[States], NDArray[np.int64]]

_ASKED_AT_ONCE = 4_096  # rollouts for which a policy chooses in one call


class Rollouts(NamedTuple):
    """What `Simulator.rollouts` found, for N states, A first actions and R repeats.

    An action that is unsafe, or no candidate, has zeros.

    Attributes:
        returns: (N, A, R) discounted sums of rewards: lines, or the points of the rules' scoring.
        pieces: (N, A, R) pieces placed, the first action included.
        states: (N, A, R) states in which the rollouts ended.
        features: (N, A, R, F) features of the last afterstate.
        width: The board's.
    """

    returns: NDArray[np.float64]
    pieces: NDArray[np.int64]
    states: States
    features: NDArray[np.float32]
    width: int

    @property
    def mask(self) -> NDArray[np.bool_]:
        """(N, A): the actions that were rolled out."""
        return self.pieces[:, :, 0] > 0

    @property
    def lost(self) -> NDArray[np.bool_]:
        """(N, A, R): whether no action is safe after the last placement."""
        return self.states["lost"]

    @property
    def boards(self) -> NDArray[np.uint8]:
        """(N, A, R, H, W): the boards on which the rollouts ended, row 0 on top."""
        return unpack_rows(self.states["rows"], self.width)


def chooser(simulator: "Simulator", policy: Player | PolicyFunction, observation: str, secret: bytes) -> Chooser:
    """Asks a user's policy for actions. The states that it sees have decoys for generators, from which the `secret`
    that seeds them cannot be told."""
    refuse_memory(policy, "rollouts")
    name, rules = name_of(policy), simulator.rules

    if not isinstance(policy, Player):

        def ask_function(states: States) -> NDArray[np.int64]:
            return ask(name, policy, simulator.observe(states, observation), len(states), rules.actions)

        return ask_function

    with Calling("policy", name):
        own = policy.simulator(rules, simulator.jobs)
    if own.rules != rules:
        raise Refusal(f"the simulator of the policy {name!r} has other rules ({own.rules}), not {rules}")
    decoys = np.random.default_rng(int.from_bytes(hashlib.sha256(secret).digest()))

    def ask_player(states: States) -> NDArray[np.int64]:
        calls = own.calls
        actions = ask(name, policy.actions, (own, simulator.reseed(states, decoys)), len(states), rules.actions)
        if own is not simulator:
            simulator.count_calls(own.calls - calls)
        return actions

    return ask_player


def roll_out(
    simulator: "Simulator",
    choose: Chooser,
    states: States,
    candidates: NDArray[np.bool_],
    generators: NDArray[np.uint64],
    length: int,
    discount: float,
    results: Rollouts,
) -> None:
    """Fill in `results` as the engine's own loop does. Many rollouts advance together, a piece at a time."""
    rolled = np.flatnonzero((candidates & simulator.observe(states, "board")[1]).repeat(generators.shape[1]))

    def work(part: slice) -> None:
        at = state, action, repeat = np.unravel_index(rolled[part], results.pieces.shape)
        starts = states.take(state)
        starts["generator"] = generators[state, repeat]
        played = _play_out(simulator, choose, starts, action, length, discount)
        results.returns[at], results.pieces[at], results.states[at], results.features[at] = played

    run_in_slices(work, len(rolled), _ASKED_AT_ONCE, jobs=1)


def _play_out(
    simulator: "Simulator", choose: Chooser, states: States, actions: NDArray[np.int64], length: int, discount: float
) -> tuple[NDArray[np.float64], NDArray[np.int64], States, NDArray[np.float32]]:
    """Play these safe actions, and then those chosen. Returns the first four fields of `Rollouts`, flat."""
    returns, placed = np.zeros(len(states)), np.zeros(len(states), np.int64)
    ends, last_states, last_actions = simulator.copy(states), simulator.copy(states), actions.copy()
    rewards = np.array(simulator.rules.rewards, np.float64)
    live, worth = np.arange(len(states)), 1.0  # worth = discount^t
    for piece in range(1, length + 1):
        following, lines = simulator.step(states, actions)
        ends.put(live, following)
        returns[live] += worth * rewards[lines]
        worth *= discount
        safe = np.flatnonzero(following["generator"] != states["generator"])  # a masked action deals no piece
        moved = live[safe]
        placed[moved], last_actions[moved] = piece, actions[safe]
        last_states.put(moved, states.take(safe))
        going = np.flatnonzero(~following["lost"])
        if piece == length or not len(going):
            break
        live, states = live[going], following.take(going)
        actions = choose(states)
    features = simulator.afterstates(last_states, boards=False).features[np.arange(len(ends)), last_actions]
    return returns, placed, ends, features
