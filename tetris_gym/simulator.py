"""The batch generative model: afterstates, steps, rollouts and whole games for arrays of states."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.engine import batch, own_features
from tetris_gym.engine.game import Engine
from tetris_gym.engine.placements import PlacementEpisodes, observation_parts
from tetris_gym.errors import Refusal
from tetris_gym.features import Feature, Features, one_policy, scoring_weights
from tetris_gym.players import Player, PolicyFunction
from tetris_gym.rollouts import Rollouts, chooser, roll_out
from tetris_gym.rules import MAX_SEED, NO_CAP, Rules, piece_index, whole_number
from tetris_gym.states import (
    MAX_GAMES,
    GameState,
    States,
    VectorState,
    as_bytes,
    as_states,
    blank_states,
    pack_boards,
    pieces_in_hand,
    points,
)
from tetris_gym.threads import job_count, run_on_rows

Seed = int | np.random.SeedSequence | np.random.Generator | None
Pieces = ArrayLike | None
Games = States | GameState | VectorState

MAX_RESULT_BYTES = 8 << 30
MAX_ROLLOUT_PIECES = 100_000  # for one action: repeats times length
_SLICE = 2_000  # scans in one call to the engine: enough to hide Python's share, few enough to spread over the cores
_ROUND = 250_000  # scans in one slice of `play`
_LEAST_ROUND = 4_000  # scans that each game may have before `play` deals out the slices again
_counting = threading.Lock()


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
        self.engine = Engine(Rules() if rules is None else rules, features)
        self.rules = self.engine.rules
        self.feature_names = self.engine.feature_names
        self.jobs = job_count(jobs)
        self.calls = 0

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
        states = self.copy(states)
        states["rows"] = 0
        self._run(batch.begin, 8 * _SLICE, (as_bytes(states), _pieces(None, len(states))))
        return states

    def deal_again(self, states: Games) -> States:
        """Put back the piece that each game showed last, and deal another.

        That is the game's own piece, or with a preview the last in the queue.

        Args:
            states: The games.

        Returns:
            The new states. Whether each is lost is decided anew.
        """
        states = _copy(self._checked(states))
        self._run(batch.deal_again, 8 * _SLICE, (as_bytes(states),))
        return states

    def copy(self, states: Games) -> States:
        """Copy states, and check that these rules can have produced them.

        Args:
            states: The games.

        Returns:
            A contiguous state array.
        """
        states = _copy(self._checked(states))
        self._run(batch.check, 8 * _SLICE, (as_bytes(states),))
        return states

    def count_calls(self, calls: int) -> None:
        """Add to `calls`, for work done outside the simulator. Threads may do so at once.

        Args:
            calls: How many to add.
        """
        with _counting:
            self.calls += calls

    def reseed(self, states: Games, seed: Seed = None) -> States:
        """Give games fresh futures. Under the randomizer `sequence` there is no other future.

        Args:
            states: The games.
            seed: Decides the pieces that are not yet shown.

        Returns:
            States with the same boards, shown pieces and bags.
        """
        states = self.copy(states)
        states["generator"] = _generators(seed, len(states))
        return states

    def boards(self, states: Games) -> NDArray[np.uint8]:
        """Unpack the boards.

        Args:
            states: The games.

        Returns:
            (N, H, W) boards of 0 and 1, row 0 on top.
        """
        states = self._checked(states)
        boards = _result((len(states), self.rules.height, self.rules.width), np.uint8)
        self._run(batch.unpack, 8 * _SLICE, (as_bytes(states), boards))
        return boards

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
        return pieces_in_hand(self.copy(states), self.rules)

    def observe(self, states: Games, observation: str = "features") -> tuple[Any, NDArray[np.bool_]]:
        """Show states as a vector environment would.

        Args:
            states: The games.
            observation: `"features"`, `"board"`, `"afterstates"` or `"image"`, as in `TetrisEnv`.

        Returns:
            The observations, and the (N, A) masks of the safe actions.
        """
        states = self._checked(states)
        shape, dtype = observation_parts(self.engine, observation)[observation]
        _check_size((len(states), *shape), dtype)
        episodes = PlacementEpisodes(len(states), 0, self.jobs, self.engine, observation)
        episodes.restore(as_bytes(states).tobytes(), None, None)
        facts, parts = episodes.shown()
        return parts if len(parts) > 1 else parts[observation], facts["action_mask"].view(np.bool_)

    def afterstates(self, states: Games, pieces: Pieces = None, *, boards: bool = True) -> Afterstates:
        """Look at what each action leads to, without playing it.

        Args:
            states: The games.
            pieces: In the place of the states' own: one for all or one for each, as letters or indexes of `"IOTSZJL"`.
            boards: With False the boards have no cells, which is quicker.

        Returns:
            The board, features and lines of each action in each game, and the masks.
        """
        states = self._checked(states)
        shape = (len(states), self.rules.actions)
        after = Afterstates(
            _result((*shape, self.rules.height if boards else 0, self.rules.width), np.uint8, np.empty),
            _result((*shape, len(self.feature_names)), np.float32, np.empty),
            _result(shape, np.int64, np.empty),
            _result(shape, np.bool_, np.empty),
        )
        arrays = (as_bytes(states), _pieces(pieces, len(states)), *after[:3], after.mask.view(np.uint8))
        self._run(batch.afterstates, _SLICE // 2, arrays)
        if self.engine.own_features:
            own_features.fill(self.engine, *arrays[:2], after.features, None)
        if pieces is not None:
            self.count_calls(len(states))
        return after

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
        states = self._checked(states)
        shape = (len(states), whole_number("size", size, 1, self.rules.actions))
        best = Shortlist(
            _result(shape, np.int64) - 1,
            _result((*shape, self.rules.height), np.uint16),
            _result((*shape, len(self.feature_names)), np.float32),
            _result(shape, np.int64),
        )
        arrays = (as_bytes(states), _pieces(pieces, len(states)), *best)
        policy = one_policy(weights, self.feature_names)
        if self.engine.own_features:
            self.count_calls(batch.shortlist(self.engine, *arrays, policy, look_ahead))
            own_features.fill(self.engine, *arrays[:2], best.features, best.actions)
        else:
            self._run(batch.shortlist, max(1, _SLICE // 2 // self._scans(look_ahead)), arrays, policy, look_ahead)
        if pieces is not None:
            self.count_calls(len(states))
        return best

    def step(self, states: Games, actions: ArrayLike) -> tuple[States, NDArray[np.int64]]:
        """Place one piece in each game. An unsafe action loses, and a lost game stays as it is.

        Args:
            states: The games.
            actions: One for each game, or one for all.

        Returns:
            The next states, and the (N,) lines that the pieces cleared.
        """
        states = _copy(self._checked(states))
        moves = _indices("actions", actions, len(states), self.rules.actions)
        lines = np.zeros(len(states), np.int64)
        live = len(states) - np.count_nonzero(states["lost"])
        self._run(batch.step, _SLICE, (as_bytes(states), moves, lines))
        self.count_calls(int(live))
        return states, lines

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
        states = self.copy(states)
        policies = np.atleast_2d(scoring_weights(weights, self.feature_names))
        if len(policies) not in (1, len(states)):
            raise Refusal(f"weights must have one row, or one for each of {len(states)} games, not {len(policies)}")
        left = NO_CAP if max_pieces is None else whole_number("max_pieces", max_pieces, 0, NO_CAP)
        placed, scans = np.zeros(len(states), np.int64), self._scans(look_ahead)
        while left:
            live = np.flatnonzero(~states["lost"])
            if len(live) == 0:
                break
            pieces = min(left, max(_ROUND * self.jobs // len(live), _LEAST_ROUND) // scans)
            games = states.take(live)
            weights_by_game = policies.take(live, 0, mode="clip")  # clipping repeats a single row
            counts = np.zeros(len(live), np.int64)
            size = self._games_in_a_slice(len(live), pieces * scans)
            self._run(batch.play, size, (as_bytes(games), weights_by_game, counts), pieces, look_ahead)
            as_bytes(states)[live] = as_bytes(games)
            placed[live] += counts
            self.count_calls(int(counts.sum()))
            left -= pieces
        return states, placed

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
        states = self._checked(states)
        length = whole_number("length", length, 1, MAX_ROLLOUT_PIECES)
        repeats = whole_number("repeats", repeats, 1, MAX_ROLLOUT_PIECES // length)
        if not 0 <= discount <= 1:
            raise Refusal(f"discount must be from 0 to 1, not {discount!r}")
        shape = (len(states), self.rules.actions, repeats)
        chosen = np.ones(shape[:2], bool) if candidates is None else np.asarray(candidates)
        if chosen.shape != shape[:2] or chosen.dtype.kind not in "biu":
            raise Refusal(f"candidates must be a mask of shape {shape[:2]}, not {chosen.shape} of {chosen.dtype}")
        chosen = chosen.astype(bool, order="C")
        features = _result((*shape, len(self.feature_names)), np.float32)
        ends, returns, pieces = (_result(shape, dtype) for dtype in (states.dtype, np.float64, np.int64))
        generators = _generators(seed, len(states) * repeats).reshape(-1, repeats)
        results = Rollouts(returns, pieces, ends, features, self.rules.width)
        observation_parts(self.engine, observation)
        if callable(weights) or (not isinstance(weights, np.ndarray) and isinstance(weights, Player)):
            choose = chooser(self, weights, observation, generators.tobytes())
        elif self.engine.own_features:
            choose = partial(self._best_actions, one_policy(weights, self.feature_names), look_ahead)
        else:
            arrays = (as_bytes(states), chosen.view(np.uint8), generators, returns, pieces, as_bytes(ends), features)
            size = max(1, _SLICE // (4 * repeats * length * self._scans(look_ahead)))
            self._run(
                batch.rollouts, size, arrays, one_policy(weights, self.feature_names), length, discount, look_ahead
            )
            self.count_calls(int(pieces.sum()))
            return results
        roll_out(self, choose, states, chosen, generators, length, discount, results)
        return results

    def _best_actions(self, policy: NDArray[np.float32], look_ahead: bool, states: States) -> NDArray[np.int64]:
        actions = np.full((len(states), 1), -1, np.int64)
        pieces = _pieces(None, len(states))
        self.count_calls(batch.order(self.engine, as_bytes(states), pieces, actions, policy, look_ahead))
        return actions[:, 0]

    def _scans(self, look_ahead: bool) -> int:
        """About how many scans a linear policy needs for a move."""
        hands = 1 + self.rules.hold
        return hands * self.rules.actions if look_ahead and self.rules.preview else hands

    def _run(self, loop: Callable[..., Any], size: int, arrays: tuple[NDArray[Any], ...], *shared: object) -> None:
        """Run one of the engine's loops over arrays whose first axis is the states."""
        run_on_rows(partial(self._counting_looks, loop), arrays, shared, size, self.jobs)

    def _counting_looks(self, loop: Callable[..., int | None], *arguments: object) -> None:
        if looks := loop(self.engine, *arguments):
            self.count_calls(looks)

    def _games_in_a_slice(self, games: int, scans: int) -> int:
        """Equal slices, as many for each thread, and large enough to keep the engine's eight seats full."""
        if games * scans <= _SLICE or self.engine.own_features:  # one slice is played in the calling thread
            return games
        slices_per_thread = math.ceil(games * min(scans, _LEAST_ROUND) / (self.jobs * _ROUND))
        return math.ceil(games / (self.jobs * slices_per_thread))

    def _begin(self, states: States, pieces: Pieces, seed: Seed) -> States:
        states["generator"] = _generators(seed, len(states))
        first = _pieces(pieces, len(states))
        if pieces is not None:
            for piece in np.unique(first):
                self.rules.dealt_piece(piece)
        self._run(batch.begin, 8 * _SLICE, (as_bytes(states), first))
        return states

    def _checked(self, states: Games) -> States:
        dtype = self.engine.state_dtype
        if type(states) is np.ndarray and states.dtype is dtype and states.strides == (dtype.itemsize,):
            return states
        return as_states(states, self.rules)


def _copy(states: States) -> States:
    return np.frombuffer(as_bytes(states).copy(), states.dtype)


def _check_size(shape: tuple[int, ...], dtype: Any) -> None:
    if math.prod(shape) * np.dtype(dtype).itemsize > MAX_RESULT_BYTES:
        raise Refusal(f"a result of shape {shape} is past the limit of 8 GiB: pass fewer states at a time")


def _result(shape: tuple[int, ...], dtype: Any, allocate: Callable[..., NDArray[Any]] = np.zeros) -> NDArray[Any]:
    _check_size(shape, dtype)
    return allocate(shape, dtype)


def _generators(seed: Seed, count: int) -> NDArray[np.uint64]:
    if not isinstance(seed, np.random.SeedSequence | np.random.Generator | None):
        seed = whole_number("seed", seed, 0, MAX_SEED)
    return np.random.default_rng(seed).integers(1 << 64, size=count, dtype=np.uint64)


def _indices(name: str, values: ArrayLike, count: int, stop: int) -> NDArray[np.int64]:
    """A private copy of one index, or of one for each state."""
    given = np.asarray(values)
    if (given.dtype.kind not in "iu" and given.size) or given.shape not in ((), (count,)):
        raise Refusal(f"{name} must be {count} whole numbers, not shape {given.shape} of {given.dtype}")
    indices = np.empty(count, np.int64)
    indices[:] = given
    if count and indices.view(np.uint64).max() >= stop:  # without a sign, a negative index is huge
        raise Refusal(f"{name} must be from 0 to {stop - 1}, not {given[(given < 0) | (given >= stop)][0]}")
    return indices


def _pieces(pieces: Pieces, count: int) -> NDArray[np.int64]:
    if pieces is None:
        own = np.empty(count, np.int64)
        own.fill(-1)  # several times as quick as np.full, for few states
        return own
    given = np.asarray(pieces)
    if given.dtype.kind == "U":
        given = np.vectorize(piece_index, otypes=[np.int64])(given)
    return _indices("pieces", given, count, 7)
