"""The batch generative model: afterstates, steps, rollouts and whole games for arrays of states."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.adapters import calls
from tetris_gym.adapters.calls import count_calls
from tetris_gym.engine import batch
from tetris_gym.engine.game import bare_engine, shared_engine
from tetris_gym.engine.placements import Observer
from tetris_gym.engine.weights import one_policy
from tetris_gym.errors import Refusal
from tetris_gym.features import Feature, Features
from tetris_gym.players import Player, PolicyFunction
from tetris_gym.rollouts import Rollouts, chooser, roll_out
from tetris_gym.rules import Rules, scans_for_a_move, whole_number
from tetris_gym.states import MAX_GAMES, GameState, States, VectorState, as_bytes, blank_states, pack_boards, points
from tetris_gym.threads import job_count

Seed = int | np.random.SeedSequence | np.random.Generator | None
Pieces = ArrayLike | None
Games = States | GameState | VectorState

MAX_ROLLOUT_PIECES = 100_000  # for one action: repeats times length
_named = tuple.__new__  # makes a NamedTuple from a tuple, twice as quickly as its class does


class Afterstates(NamedTuple):
    """What each of A actions leads to: the board once the piece has landed and full rows have gone.

    All is zero where `mask` is false. Those of a simulator or a vector environment have a first axis of games.

    Attributes:
        boards: (A, H, W) boards of 0 and 1, row 0 on top.
        features: (A, F) features, in the order of `feature_names`.
        lines: (A,) lines that each action clears.
        mask: (A,), true for the safe placements.
    """

    boards: NDArray[np.uint8]
    features: NDArray[np.float32]
    lines: NDArray[np.int64]
    mask: NDArray[np.bool_]


class Shortlist(NamedTuple):
    """The K best safe placements in each of N states, best first. Past the last safe one, action -1 and zeros.

    Attributes:
        actions: (N, K) actions.
        rows: (N, K, H) afterstates, as in a state's `rows`: from the floor up, with a bit for each cell.
        features: (N, K, F) features of the afterstates.
        lines: (N, K) lines that each action clears.
    """

    actions: NDArray[np.int64]
    rows: NDArray[np.uint16]
    features: NDArray[np.float32]
    lines: NDArray[np.int64]


class Simulator:
    """Plays many games at once from any states, for planning and learning, and counts the calls made to it.

    A *state array* is a one-dimensional NumPy array with a record for each of N games, whose fields include `piece`,
    `lines` and `lost`. Index, concatenate and save it like any other array. Wherever a method takes `states`, one
    record or an environment's `clone_state()` will also do. Methods return new arrays, and never change the ones
    they are given. A state carries its piece generator, so `step` and `play` continue its own future until `reseed`
    gives it another.

    A *linear policy* is a weight for each feature, and plays the safe placement whose afterstate has the greatest
    weighted sum. It uses the hold, and with a preview it *looks ahead*: it plays the first of the two placements
    whose sums are greatest together.

    Args:
        rules: The board and the rules; by default those of `StewTetris-v0`.
        features: A feature set, or a list of sets, names and functions. A function runs only in the calling thread.
        jobs: Threads for large batches; None means all cores. Results do not depend on it.

    Attributes:
        rules: The board's size and the other rules.
        feature_names: The name of each feature, in order.
        calls: Grows by one for each piece placed, and for each look at a piece other than the state's own.

    Examples:
        >>> from tetris_gym import Simulator
        >>> simulator = Simulator()
        >>> states = simulator.new_games(100, seed=0)
        >>> after = simulator.afterstates(states)
        >>> after.features.shape
        (100, 34, 8)
        >>> states, lines = simulator.step(states, after.mask.argmax(1))
        >>> simulator.calls
        100
    """

    def __init__(self, rules: Rules | None = None, features: Features = "bcts", jobs: int | None = None):
        self.engine = shared_engine(Rules() if rules is None else rules, features)
        self.rules = self.engine.rules
        self.feature_names = self.engine.feature_names
        self.jobs = job_count(jobs)
        self.calls = 0
        self._bare_engine = bare_engine(self.rules)
        self._observers: dict[str, Observer] = {}

    @property
    def features(self) -> tuple[Feature, ...]:
        """The built-in name or the function of each column."""
        return self.engine.features

    def new_games(self, count: int, seed: Seed = None) -> States:
        """Begin games on empty boards.

        Args:
            count: The number of games.
            seed: Decides the pieces. For one seed, game i is the same whatever the count.

        Returns:
            The states, each with its first piece.
        """
        return self._begin(blank_states(self.rules, whole_number("count", count, 0, MAX_GAMES)), None, seed)

    def from_boards(self, boards: ArrayLike, pieces: Pieces = None, seed: Seed = None) -> States:
        """Begin games on given boards.

        Args:
            boards: (N, H, W) boards of 0 and 1, row 0 on top, with no full row.
            pieces: The first piece of all games or of each, as letters or indexes of `"IOTSZJL"`; by default random.
            seed: Decides the other pieces.

        Returns:
            The states. One whose piece has no safe placement is lost.
        """
        return self._begin(pack_boards(boards, self.rules), pieces, seed)

    def restart(self, states: Games) -> States:
        """Begin new games on empty boards, whose pieces go on from each state's own generator.

        Args:
            states: The games to replace.

        Returns:
            The new states.
        """
        return calls.begin(self, states, None, True)

    def deal_again(self, states: Games) -> States:
        """Put back the piece that each game showed last, and deal another.

        That is the game's own piece, or with a preview the last in the queue.

        Args:
            states: The games.

        Returns:
            The new states. Whether each is lost is decided anew.
        """
        return calls.deal_again(self, states)

    def copy(self, states: Games) -> States:
        """Copy states, and check that these rules can have produced them.

        Args:
            states: The games.

        Returns:
            A contiguous state array.
        """
        return calls.copy(self, states)

    def count_calls(self, calls: int) -> None:
        """Add to `calls`, for work done outside the simulator. Threads may do so at once.

        Args:
            calls: How many to add.
        """
        count_calls(self, calls)

    def reseed(self, states: Games, seed: Seed = None) -> States:
        """Give games fresh futures. Under the randomizer `sequence` there is no other future.

        Args:
            states: The games.
            seed: Decides the pieces that are not yet shown.

        Returns:
            States with the same boards, shown pieces and bags.
        """
        states = self.copy(states)
        states["generator"] = calls.generators(seed, len(states))
        return states

    def boards(self, states: Games) -> NDArray[np.uint8]:
        """Unpack the boards.

        Args:
            states: The games.

        Returns:
            (N, H, W) boards of 0 and 1, row 0 on top.
        """
        return calls.boards(self, states)

    def points(self, states: Games) -> NDArray[np.float64]:
        """Read the rewards that each game has earned so far.

        Args:
            states: The games.

        Returns:
            (N,) lines, or their points under the rules' scoring.
        """
        return points(self.copy(states))

    def pieces_in_hand(self, states: Games) -> NDArray[np.int64]:
        """Read the pieces that each game may place now.

        Args:
            states: The games.

        Returns:
            (N, 1) pieces, or with a hold (N, 2). Action a plays the piece in column `a // rules.most_placements`.
        """
        return calls.pieces_in_hand(self, states)

    def observe(self, states: Games, observation: str = "features") -> tuple[Any, NDArray[np.bool_]]:
        """Show states as a vector environment would.

        Args:
            states: The games.
            observation: `"features"`, `"board"`, `"afterstates"` or `"image"`, as in `TetrisEnv`.

        Returns:
            The observations, and the (N, A) masks of the safe actions.
        """
        return calls.observe(self, states, self._observer(observation))

    def afterstates(self, states: Games, pieces: Pieces = None, *, boards: bool = True) -> Afterstates:
        """Look at what each action leads to, without playing it.

        Args:
            states: The games.
            pieces: In the place of the states' own: one for all or one for each, as letters or indexes of `"IOTSZJL"`.
            boards: With False the boards have no cells, which is quicker.

        Returns:
            The board, features and lines of each action in each game, and the masks.
        """
        return _named(Afterstates, calls.afterstates(self, states, pieces, boards))

    def shortlist(
        self, states: Games, weights: ArrayLike, size: int, pieces: Pieces = None, *, look_ahead: bool = True
    ) -> Shortlist:
        """Find a linear policy's best actions.

        Args:
            states: The games.
            weights: One for each feature.
            size: How many actions to list for each game.
            pieces: In the place of the states' own, as in `afterstates`.
            look_ahead: With False, weigh the first placement alone even where there is a preview.

        Returns:
            The actions, best first, and their afterstates.
        """
        return _named(Shortlist, calls.shortlist(self, states, weights, size, pieces, look_ahead))

    def step(self, states: Games, actions: ArrayLike) -> tuple[States, NDArray[np.int64]]:
        """Place one piece in each game. An unsafe action loses, and a lost game stays as it is.

        Args:
            states: The games.
            actions: One for each game, or one for all.

        Returns:
            The next states, and the (N,) lines that the pieces cleared.
        """
        return calls.step(self, self._bare_engine, states, actions)

    def play(
        self, states: Games, weights: ArrayLike, max_pieces: int | None = None, *, look_ahead: bool = True
    ) -> tuple[States, NDArray[np.int64]]:
        """Play a linear policy until each game is lost or has placed `max_pieces`.

        Args:
            states: The games.
            weights: One for each feature, or a row of them for each game.
            max_pieces: The most to place in each game; None for no limit.
            look_ahead: With False, weigh the first placement alone even where there is a preview.

        Returns:
            The last states, and the (N,) pieces placed.
        """
        return calls.play(self, states, weights, max_pieces, look_ahead)

    def rollouts(
        self,
        states: Games,
        weights: ArrayLike | Player | PolicyFunction,
        length: int,
        repeats: int = 1,
        *,
        discount: float = 1.0,
        candidates: ArrayLike | None = None,
        seed: Seed = None,
        observation: str = "features",
        look_ahead: bool = True,
    ) -> Rollouts:
        """Try each safe action of each state, and let a policy play on from there.

        After the shown pieces come those of `seed`, never the state's own future. All actions of a state meet the
        same sequences.

        Args:
            states: The games.
            weights: Those of a linear policy. In their place may be any `agents.Policy`, or a function from a batch of
                observations and their masks to actions. A masked action loses its rollout.
            length: The pieces in a rollout, the first action included.
            repeats: The rollouts for each action.
            discount: What a reward is worth for each piece that it comes later, from 0 to 1.
            candidates: An (N, A) mask of the actions to try; by default all.
            seed: Decides the pieces.
            observation: Which of the environment's observations a function gets.
            look_ahead: With False, a linear policy weighs the first placement alone even where there is a preview.

        Returns:
            The return and the end of each rollout.
        """
        states = self.copy(states)
        length = whole_number("length", length, 1, MAX_ROLLOUT_PIECES)
        repeats = whole_number("repeats", repeats, 1, MAX_ROLLOUT_PIECES // length)
        if not 0 <= discount <= 1:
            raise Refusal(f"discount must be from 0 to 1, not {discount!r}")
        shape = (len(states), self.rules.actions, repeats)
        chosen = np.ones(shape[:2], bool) if candidates is None else np.asarray(candidates)
        if chosen.shape != shape[:2] or chosen.dtype.kind not in "biu":
            raise Refusal(f"candidates must be a mask of shape {shape[:2]}, not {chosen.shape} of {chosen.dtype}")
        chosen = chosen.astype(bool, order="C")
        features = calls.zeros((*shape, len(self.feature_names)), np.float32)
        ends, returns, pieces = (calls.zeros(shape, dtype) for dtype in (states.dtype, np.float64, np.int64))
        generators = calls.generators(seed, len(states) * repeats).reshape(-1, repeats)
        results = Rollouts(returns, pieces, ends, features, self.rules.width)
        self._observer(observation)  # which refuses an unknown one
        if callable(weights) or (not isinstance(weights, np.ndarray) and isinstance(weights, Player)):
            choose = chooser(self, weights, observation, generators.tobytes())
        elif self.engine.own_features:
            choose = partial(self._best_actions, one_policy(weights, self.feature_names), look_ahead)
        else:
            arrays = (as_bytes(states), chosen.view(np.uint8), generators, returns, pieces, as_bytes(ends), features)
            size = max(1, calls.SLICE // (4 * repeats * length * scans_for_a_move(self.rules, look_ahead)))
            policy = one_policy(weights, self.feature_names)
            calls.run(self, batch.rollouts, size, (self.engine, *arrays, policy, length, discount, look_ahead), 7)
            self.count_calls(int(pieces.sum()))
            return results
        roll_out(self, choose, states, chosen, generators, length, discount, results)
        return results

    def _best_actions(self, policy: NDArray[np.float32], look_ahead: bool, states: States) -> NDArray[np.int64]:
        actions = np.full((len(states), 1), -1, np.int64)
        rows, pieces = calls.own_states(self.engine, states), calls.own_pieces(None, len(states))
        self.count_calls(batch.order(self.engine, rows, pieces, actions, policy, look_ahead))
        return actions[:, 0]

    def _observer(self, observation: str) -> Observer:
        if not isinstance(observation, str) or observation not in self._observers:
            self._observers[observation] = Observer(self.engine, observation)
        return self._observers[observation]

    def _begin(self, states: States, pieces: Pieces, seed: Seed) -> States:
        states["generator"] = calls.generators(seed, len(states))
        if pieces is not None:
            for piece in np.bincount(calls.own_pieces(pieces, len(states))).nonzero()[0].tolist():
                self.rules.dealt_piece(piece)
        return calls.begin(self, states, pieces, False)
